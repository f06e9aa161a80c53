"""The parts of `benches/count`."""
