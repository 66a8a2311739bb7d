"""Ways to look at images without a network: their local shapes, texture and rough layout."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from skuq._utils.parts import part
from skuq.committee.views.tables import Direction, plain_direction
from skuq.nn.scaling import Scaler, channels_first
from skuq.nn.shortcuts import cache_sized_batches
from skuq.training.batching import to_tensor
from skuq.training.settings import plain_torch

_CPU = torch.device("cpu")
_PIXELS_AT_ONCE = 2**15
_N_TEXTURE_FILTERS, _THUMBNAIL_SIDE = 32, 8
# In units of the standardised pixels. They keep the logarithms of blank images finite.
_SMALLEST_RESPONSE, _SMALLEST_ENERGY = 1e-3, 3e-3

# After Coates, Lee and Ng, "An Analysis of Single-Layer Networks in Unsupervised Feature
# Learning", 2011.
_N_SHAPES = 128
_LARGEST_SIDE, _PATCH_SIDE, _GRID_SIDE = 32, 5, 3
_MOST_VALUES_IN_A_PATCH = 300
_IMAGES_TO_SAMPLE, _PATCHES_TO_SAMPLE = 200, 20_000
_SMALLEST_CONTRAST, _SMALLEST_EIGENVALUE = 0.03, 0.1
_WEAKEST_MATCH = 0.5


@part
class Pixels:
    """Standardised channels."""

    centre: np.ndarray
    gain: np.ndarray

    def batches(self, X: np.ndarray) -> list[Tensor]:
        images = channels_first(to_tensor(X, _CPU))
        centre, gain = torch.tensor(self.centre), torch.tensor(self.gain)
        return [
            (batch.float().contiguous() - centre) * gain
            for batch in cache_sized_batches(images, _PIXELS_AT_ONCE)
        ]


@plain_torch(_CPU)
def fit_pixels(X: np.ndarray) -> Pixels:
    scaler = Scaler(X.shape[1:])
    scaler.fit(to_tensor(X, _CPU), standardize=True)
    return Pixels(scaler.centre.numpy(), scaler.gain.numpy())


@part
class Thumbnail:
    """The mean of each channel in each cell of a coarse grid."""

    pixels: Pixels

    @plain_torch(_CPU)
    def __call__(self, X: np.ndarray) -> dict[str, np.ndarray]:
        cells = [F.adaptive_avg_pool2d(batch, _THUMBNAIL_SIDE) for batch in self.pixels.batches(X)]
        return {"thumbnail": torch.cat(cells).flatten(1).double().numpy()}


@part
class Texture:
    """The logarithms of random 3x3 filters' root-mean-square and mean absolute responses."""

    pixels: Pixels
    filters: np.ndarray

    @plain_torch(_CPU)
    def __call__(self, X: np.ndarray) -> dict[str, np.ndarray]:
        found = []
        for images in self.pixels.batches(X):
            if min(images.shape[2:]) < 3:
                images = F.pad(images, (1, 1, 1, 1), mode="replicate")
            responses = F.conv2d(images, torch.tensor(self.filters)).flatten(2)
            root_mean_square = responses.norm(dim=2) / responses.shape[2] ** 0.5
            found.append(torch.cat([root_mean_square, responses.abs_().mean(2)], dim=1))
        return {"texture": np.log(torch.cat(found).double().numpy() + _SMALLEST_RESPONSE)}


def fit_texture(pixels: Pixels, rng: np.random.RandomState) -> Texture:
    """Draw filters of unit length that ignore flat colour."""
    filters = rng.normal(size=(_N_TEXTURE_FILTERS, len(pixels.gain), 3, 3))
    filters -= filters.mean(axis=(2, 3), keepdims=True)
    filters /= np.sqrt(np.square(filters).sum(axis=(1, 2, 3), keepdims=True))
    return Texture(pixels, filters.astype(np.float32))


@part
class Shapes:
    """How well each place matches some whitened training patches, whatever its contrast."""

    pixels: Pixels
    filters: np.ndarray
    direction: Direction

    @plain_torch(_CPU)
    def __call__(self, X: np.ndarray) -> dict[str, np.ndarray]:
        matches = _match(self.pixels, self.filters, X)
        energy = np.log(matches.mean(axis=3) + _SMALLEST_ENERGY).mean(axis=1)
        return self.direction(_layout(matches)) | {"shapes": energy}


def _layout(matches: np.ndarray) -> np.ndarray:
    return np.sqrt(matches).reshape(len(matches), -1)


def _reduced(images: Tensor) -> Tensor:
    if max(images.shape[2:]) <= _LARGEST_SIDE:
        return images
    height, width = (min(side, _LARGEST_SIDE) for side in images.shape[2:])
    return F.adaptive_avg_pool2d(images, (height, width))


def _match(pixels: Pixels, filters: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Return (images, the two signs, filters, cells of the grid)."""
    weights, side, found = torch.tensor(filters), filters.shape[-1], []
    for batch in pixels.batches(X):
        images = _reduced(batch)
        mean, square = (
            F.avg_pool2d(each.mean(1, keepdim=True), side, 1) for each in (images, images**2)
        )
        contrast = ((square - mean**2).clamp(min=0) + _SMALLEST_CONTRAST).sqrt()
        responses = F.conv2d(images.clone(memory_format=torch.channels_last), weights).div_(
            contrast
        )
        signs = responses - _WEAKEST_MATCH, responses.neg_().sub_(_WEAKEST_MATCH)
        pooled = [F.adaptive_avg_pool2d(each.relu_(), _GRID_SIDE).flatten(2) for each in signs]
        found.append(torch.stack(pooled, dim=1))
    return torch.cat(found).double().numpy()


@plain_torch(_CPU)
def fit_shapes(pixels: Pixels, X: np.ndarray, rng: np.random.RandomState) -> Shapes:
    """Take the filters from the training images; a flat patch is never drawn."""
    sample = X[np.sort(rng.permutation(len(X))[:_IMAGES_TO_SAMPLE])]
    images = torch.cat([_reduced(batch) for batch in pixels.batches(sample)])
    n_channels, shorter = images.shape[1], min(images.shape[2:])
    affordable = math.isqrt(_MOST_VALUES_IN_A_PATCH // n_channels)
    side = max(1, min(_PATCH_SIDE, max(2, shorter // _GRID_SIDE), shorter, affordable))
    windows = images.unfold(2, side, 1).unfold(3, side, 1).permute(0, 2, 3, 1, 4, 5).numpy()
    places = tuple(rng.randint(size, size=_PATCHES_TO_SAMPLE) for size in windows.shape[:3])
    patches = windows[places].reshape(_PATCHES_TO_SAMPLE, -1).astype(np.float64)
    patches -= patches.mean(axis=1, keepdims=True)
    patches /= np.sqrt(patches.var(axis=1, keepdims=True) + _SMALLEST_CONTRAST)

    values, vectors = np.linalg.eigh(patches.T @ patches / len(patches))
    whitening = (vectors / np.sqrt(values + _SMALLEST_EIGENVALUE)) @ vectors.T
    chances = patches.var(axis=1) + 1e-9
    drawn = patches[rng.choice(len(patches), _N_SHAPES, p=chances / chances.sum())] @ whitening
    filters = (drawn / np.linalg.norm(drawn, axis=1, keepdims=True).clip(1e-9)) @ whitening
    filters = filters.reshape(_N_SHAPES, n_channels, side, side).astype(np.float32)
    return Shapes(pixels, filters, plain_direction(_layout(_match(pixels, filters, sample))))
