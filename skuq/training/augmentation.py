"""Changes to training images that keep their label."""

import torch
from torch import Tensor

from skuq._utils.shapes import channels_are_last


def random_shift(images: Tensor, share: float) -> Tensor:
    """Move each image by up to ``share`` of each side, repeating the pixels at its edges."""
    planes_first = images.ndim == 4 and not channels_are_last(images.shape[1:])
    for axis in (2, 3) if planes_first else (1, 2):
        side = images.shape[axis]
        reach = int(side * share)
        shifts = torch.randint(-reach, reach + 1, (len(images), 1), device=images.device)
        source = (torch.arange(side, device=images.device) + shifts).clamp_(0, side - 1)
        shape = [len(images)] + [1] * (images.ndim - 1)
        shape[axis] = side
        images = images.gather(axis, source.view(shape).expand_as(images))
    return images
