"""The parts of `benches/soak`."""
