"""Active learning: which rows to label next, and which experiments to try."""
