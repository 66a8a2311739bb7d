"""What a classifier says of a batch as a whole."""


class Batches:
    """A base of the committee classifiers."""
