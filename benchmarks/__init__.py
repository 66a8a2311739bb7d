"""Benchmarks and experiments. Run each from the checkout as ``python -m benchmarks.<name>``."""
