"""Photos and texts as numbers, from pretrained models."""

from skuq.preprocessing.pretrained.features import TEXT_MODEL, VISION_MODEL, PretrainedFeatures

__all__ = ["TEXT_MODEL", "VISION_MODEL", "PretrainedFeatures"]
