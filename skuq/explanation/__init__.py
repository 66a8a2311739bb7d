"""Why a model answers as it does, and whether a batch is like its training rows."""

from skuq.explanation.results import Explanation, Shift

__all__ = ["Explanation", "Shift"]
