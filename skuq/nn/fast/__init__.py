"""Quicker ways to the same numbers, which a backbone offers through its shortcuts."""
