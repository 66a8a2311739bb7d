"""The paper's data sets, and the toy problems."""

from skuq.datasets.paper import fetch_images
from skuq.datasets.toy import make_sine

__all__ = ["fetch_images", "make_sine"]
