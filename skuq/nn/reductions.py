"""Probabilities and uncertainty measures, as reductions of (draws, rows, outputs)."""

import math
from collections.abc import Callable, Collection
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from skuq.nn.losses import predicted_variance


def _entropy(probabilities: Tensor, dim: int) -> Tensor:
    return torch.special.entr(probabilities).sum(dim)


def summarise_classes(logits: Tensor, names: Collection[str]) -> dict[str, Tensor]:
    """Return those of ``"proba"`` and the measures on logits that are in ``names``."""
    draws = logits.mT.softmax(1)
    mean = draws.mean(0)
    expected_entropy = cache(lambda: _entropy(draws, 1).mean(0))
    reductions: dict[str, Callable[[], Tensor]] = {
        "proba": lambda: mean.T,
        "draws": lambda: draws.permute(2, 0, 1),
        "entropy": lambda: _entropy(mean, 0),
        "max_prob": lambda: 1 - mean.amax(0),
        "expected_entropy": expected_entropy,
        "mutual_information": lambda: (_entropy(mean, 0) - expected_entropy()).clamp(min=0),
        "kernel": lambda: -logits[0].amax(-1).expm1(),
    }
    return {name: reduce() for name, reduce in reductions.items() if name in names}


def probit_logits(mean: Tensor, variance: Tensor) -> Tensor:
    """Return logits whose softmax approximates the mean softmax of Gaussian ones."""
    return mean * (1 + math.pi / 8 * variance).rsqrt()


def summarise_beside_draws(
    logits: Tensor, draw: Callable[[], Tensor], names: Collection[str]
) -> dict[str, Tensor]:
    """Take probabilities from one set of logits, and only the disagreement from the draws."""
    found = summarise_classes(logits[None], {*names, "entropy"})
    if "draws" in names:
        found |= summarise_classes(draw(), ["draws"])
    if {"expected_entropy", "mutual_information"} & set(names):
        (disagreement,) = summarise_classes(draw(), ["mutual_information"]).values()
        found["mutual_information"] = disagreement.minimum(found["entropy"])
        found["expected_entropy"] = found["entropy"] - found["mutual_information"]
    return found


class Moments(NamedTuple):
    """Each row's mean and the two parts of its variance, for the standardised target."""

    mean: Tensor
    epistemic: Tensor
    aleatoric: Tensor


def moments_of_draws(outputs: Tensor) -> Moments:
    """Reduce draws of a mean and, where there is a second output, of the noise."""
    epistemic, mean = torch.var_mean(outputs[..., 0], dim=0, correction=0)
    has_noise = outputs.shape[-1] == 2
    aleatoric = predicted_variance(outputs).mean(0) if has_noise else torch.zeros_like(mean)
    return Moments(mean, epistemic, aleatoric)
