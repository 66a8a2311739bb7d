"""Probabilities and uncertainty measures, as reductions of (draws, rows, outputs)."""

from collections.abc import Callable, Collection
from functools import cache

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
        "entropy": lambda: _entropy(mean, 0),
        "max_prob": lambda: 1 - mean.amax(0),
        "expected_entropy": expected_entropy,
        "mutual_information": lambda: (_entropy(mean, 0) - expected_entropy()).clamp(min=0),
        "kernel": lambda: -logits[0].amax(-1).expm1(),
    }
    return {name: reduce() for name, reduce in reductions.items() if name in names}


def summarise_regression(outputs: Tensor, noise_variance: float) -> dict[str, Tensor]:
    """Return the mean and the deviations; all rows share ``noise_variance``."""
    epistemic, mean = torch.var_mean(outputs[..., 0], dim=0, correction=0)
    aleatoric = torch.full_like(mean, noise_variance)
    if outputs.shape[-1] == 2:
        aleatoric += predicted_variance(outputs).mean(0)
    return {
        "mean": mean,
        "epistemic": epistemic.sqrt(),
        "aleatoric": aleatoric.sqrt(),
        "total": (epistemic + aleatoric).sqrt(),
    }
