"""Long transfers, for which this program is both the client and the backend."""
