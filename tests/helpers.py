"""The estimators that skuq exports, and small data for them."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.datasets import make_blobs

import skuq
from skuq._registry import METHOD_OF_CLASS

ESTIMATORS = [getattr(skuq, name) for name in METHOD_OF_CLASS]
CLASSIFIERS = [cls for cls in ESTIMATORS if is_classifier(cls())]
REGRESSORS = [cls for cls in ESTIMATORS if cls not in CLASSIFIERS]
SAMPLERS = [cls for cls in ESTIMATORS if "stochastic_layers" in cls().get_params()]


def each(classes):
    return pytest.mark.parametrize("cls", classes, ids=lambda cls: cls.__name__)


def quick(cls, **parameters):
    small = {"max_epochs": 5, "hidden_layer_sizes": (12, 12), "random_state": 0, "device": "cpu"}
    small |= {"SWAG": {"n_passes": 4}, "SNGP": {"n_random_features": 128}}.get(cls.__name__[:4], {})
    return cls(**small | parameters)


def blobs(n_samples=30, n_features=4, seed=0):
    return make_blobs(n_samples, n_features=n_features, centers=3, random_state=seed)


def gaussians(counts, seed, width=4, gap=2):
    """Two classes whose first column differs by ``gap``: the log odds are gap * x, when equal."""
    y = np.repeat([0, 1], counts)
    X = np.random.RandomState(seed).normal(size=(len(y), width))
    X[:, 0] += gap * (y - 0.5)
    return X, y


def stripes(per_class=4, shape=(8, 8), seed=0):
    """Noisy uint8 images: class 0 has horizontal stripes, class 1 vertical ones."""
    rows, columns = np.indices(shape[:2]) // 2 % 2
    y = np.repeat([0, 1], per_class)
    patterns = np.stack([rows, columns])[y].reshape(len(y), *shape[:2], *[1] * (len(shape) - 2))
    noise = np.random.RandomState(seed).randint(0, 100, (len(y), *shape))
    return (patterns * 150 + noise).astype(np.uint8), y


def outputs(model, X):
    """Everything that an estimator predicts, side by side."""
    prediction, found = model.predict_with_uncertainty(X, model.measures_)
    return np.column_stack([prediction, *found.values()])


def results(path="out"):
    return pd.read_csv(Path(path, "results.csv")).drop(columns="fit_time")


def real_data(*parts):
    if "SKUQ_TEST_DATA" not in os.environ:
        pytest.skip("SKUQ_TEST_DATA is not set")
    return Path(os.environ["SKUQ_TEST_DATA"], *parts)
