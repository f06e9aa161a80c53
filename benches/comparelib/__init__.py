"""The code behind `benches/compare`. Start at `main`, then `rounds`."""
