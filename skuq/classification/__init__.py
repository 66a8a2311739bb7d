"""The classifiers, one method to a file."""
