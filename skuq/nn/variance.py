"""The variance of a last layer's outputs under a Gaussian posterior, in closed form."""

import numpy as np
from torch import Tensor

from skuq._utils.parts import part
from skuq.nn.shortcuts import TensorFunction


@part
class OutputVariance:
    """The prior's variance, less the share of it that the rows explain along each axis."""

    axes: np.ndarray  # (features, axes)
    shares: np.ndarray  # (axes, outputs), or one column for all outputs
    prior_precision: float

    def function(self, like: Tensor) -> TensorFunction:
        """Return a function from features to (rows, outputs), on the device of ``like``."""
        axes, shares = like.new_tensor(self.axes), like.new_tensor(self.shares)

        def variance(features: Tensor) -> Tensor:
            explained = (features @ axes).square() @ shares
            left = features.square().sum(1, keepdim=True) - explained
            return left.clamp(min=0) / self.prior_precision

        return variance
