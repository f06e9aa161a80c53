"""The parts of `benches/control`."""
