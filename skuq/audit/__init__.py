"""Prove an error rate on the batch itself, for any classifier, with few answers from a person."""
