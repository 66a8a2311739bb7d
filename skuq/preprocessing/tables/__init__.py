"""What each column of a table is, and the numbers that it becomes."""

from skuq.preprocessing.tables.encoder import TableEncoder, needs_encoding

__all__ = ["TableEncoder", "needs_encoding"]
