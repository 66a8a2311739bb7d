"""The low-shot and post-hoc estimators: their parameters, and short methods on fitted parts."""
