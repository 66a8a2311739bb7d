"""The kernels' costliest step. Without AVX-512, torch takes it several times as fast as NumPy."""

import numpy as np


def exponential_decay(distances: np.ndarray) -> np.ndarray:
    """Return ``exp(-distances)``."""
    import torch

    return torch.from_numpy(distances).neg().exp_().numpy()


def power_decay(bases: np.ndarray, power: float) -> np.ndarray:
    """Overwrite bases, which only rounding takes below 1, with ``bases ** -power``."""
    import torch

    return torch.from_numpy(bases).clamp_(min=1).log_().mul_(-power).exp_().numpy()
