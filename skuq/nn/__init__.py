"""The torch side of skuq: backbones, layers, heads and losses."""

from skuq.nn.backbones import MLP, ConvNet

__all__ = ["MLP", "ConvNet"]
