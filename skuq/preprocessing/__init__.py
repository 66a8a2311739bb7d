"""Transformers to put in front of the estimators."""

from skuq.preprocessing.pretrained import PretrainedFeatures
from skuq.preprocessing.table import TableEncoder

__all__ = ["PretrainedFeatures", "TableEncoder"]
