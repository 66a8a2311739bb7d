"""One cross-fitting core, and the low-shot and post-hoc estimators on it."""
