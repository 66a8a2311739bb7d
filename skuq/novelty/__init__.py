"""Distances from the training rows, the score that they make, and its threshold."""
