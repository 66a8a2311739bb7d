"""The parameters of everything that trains networks."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np

from skuq._utils.constraints import COUNT, NON_NEGATIVE, POSITIVE, one_of
from skuq._utils.parameters import estimator, parameter

BUILT_IN_BACKBONES = "auto", "mlp", "convnet"


class Usual:
    """A default, which unlike the same number from the user gives way to a pretrained model's."""

    def __call__(self) -> Self:
        """scikit-learn allows a default of one's own type only if it can be called."""
        return self


class UsualCount(Usual, int):
    pass


class UsualRate(Usual, float):
    pass


@estimator
class NetworkSettings:
    """Shared by the neural methods and the low-shot estimators. Declaring them needs no torch."""

    backbone: Any = parameter(
        default="auto",
        kind='{"auto", "mlp", "convnet"}, Module or callable',
        allowed=[one_of(*BUILT_IN_BACKBONES), callable],
        doc='What maps an input to features. "auto" is an MLP for tables and the ConvNet for '
        "images. A module is copied with its weights. A factory is called once per network, "
        "with the shape of one input if it takes an argument.",
    )
    hidden_layer_sizes: str | int | Sequence[int] = parameter(
        default="auto",
        kind='"auto" or sequence of int',
        allowed=[one_of("auto"), Integral, "array-like"],
        doc='The dense layers of a built-in backbone. "auto" is (128, 128) for the MLP and '
        "(256,) for the ConvNet.",
    )
    standardize: bool = parameter(
        default=True,
        kind="bool",
        allowed=["boolean"],
        doc="Centre and scale each column or image channel by the training rows. If False, "
        "uint8 images are divided by 255 and other input is left as it is.",
    )
    max_epochs: int = parameter(
        default=100, kind="int", allowed=[COUNT], doc="Passes over the training rows."
    )
    batch_size: int = parameter(default=64, kind="int", allowed=[COUNT], doc="Rows per step.")
    lr: float = parameter(default=1e-3, kind="float", allowed=[POSITIVE], doc="The step size.")
    weight_decay: float = parameter(
        default=0.0,
        kind="float",
        allowed=[NON_NEGATIVE],
        doc="The optimizer's weight decay, which for Adam is an L2 penalty. 0 leaves its default.",
    )
    device: Any = parameter(
        default="auto",
        kind="str or torch.device",
        allowed=[object],
        doc='"cpu", "cuda" or "cuda:N". "auto" takes a CUDA GPU where there is one.',
    )
    callbacks: Sequence[Any] | None = parameter(
        default=None,
        kind="list",
        allowed=[list, tuple, None],
        doc='skorch callbacks. There is no validation split, so monitor "train_loss".',
    )
    random_state: int | np.random.RandomState | None = parameter(
        default=None,
        kind="int or RandomState",
        allowed=["random_state"],
        doc="Fixes the initial weights, the batch order and every draw.",
    )
    verbose: int = parameter(
        default=0, kind="int", allowed=["verbose"], doc="Print the loss after each epoch."
    )

    _attribute_docs = """
        net_ : skorch.NeuralNet
            The trained net. ``net_.history`` holds the losses, ``net_.module_.members``
            the networks.
        measures_ : tuple of str
            What ``predict_uncertainty`` offers. The first is the one that ``"auto"`` means.
        row_shape_ : tuple of int
            The shape of one row of X.
        pixel_range_ : int or None
            255 or 1 if the training images were in that range, to catch input in the other.
        n_features_in_ : int
            The length of X's second axis.
        feature_names_in_ : ndarray of str
            The column names, if X had any.
        """
