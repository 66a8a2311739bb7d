"""Photos, texts and names as numbers, from pretrained models."""

from skuq.preprocessing.pretrained.any_language import MULTILINGUAL_MODEL, TextFeatures
from skuq.preprocessing.pretrained.features import TEXT_MODEL, VISION_MODEL, PretrainedFeatures

__all__ = ["MULTILINGUAL_MODEL", "TEXT_MODEL", "VISION_MODEL", "PretrainedFeatures", "TextFeatures"]
