"""The low-shot estimator and its members."""
