"""What each column of a table is, and the numbers that it becomes."""

from skuq.preprocessing.tables.columns import find_counters
from skuq.preprocessing.tables.encoder import TableEncoder, needs_encoding
from skuq.preprocessing.tables.frames import as_frame, is_frame

__all__ = ["TableEncoder", "as_frame", "find_counters", "is_frame", "needs_encoding"]
