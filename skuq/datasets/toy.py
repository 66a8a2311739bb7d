"""The paper's regression problem."""

import numpy as np
from scipy.special import expit


def make_sine(
    n_samples: int = 200, *, random_state: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Sample ``sin(x)`` evenly on [-4, 4], with noise of deviation ``0.15 / (1 + exp(-x))``.

    Parameters
    ----------
    n_samples : int, default=200
        The number of points.
    random_state : int, default=None
        Fixes the noise.

    Returns
    -------
    X : ndarray of shape (n_samples, 1)
        The points.
    y : ndarray of shape (n_samples,)
        The noisy targets.
    """
    x = np.linspace(-4, 4, n_samples)
    return x[:, None], np.sin(x) + np.random.RandomState(random_state).normal(0, 0.15 * expit(x))
