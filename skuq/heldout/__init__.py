"""Decisions from held-out scores. Plain NumPy, with no knowledge of networks."""
