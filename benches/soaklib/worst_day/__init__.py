"""Every failure of pods, clients and tenants at once, under a memory limit."""
