"""The published neural methods, one to a file."""
