"""The regressors, one method to a file."""
