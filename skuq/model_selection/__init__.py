"""Draw a few rows per class, and measure estimators as that number grows."""

from skuq.model_selection.curve import low_shot_curve
from skuq.model_selection.subsampler import PerClassSubsampler

__all__ = ["PerClassSubsampler", "low_shot_curve"]
