"""Laplace and SNGP classifiers from files of format 2, which averaged their draws."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import skuq
from tests.helpers import blobs

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize(
    ("name", "setting"),
    [("LaplaceClassifier", {"link": "sampling"}), ("SNGPClassifier", {"covariance": "per_class"})],
)
def test_an_ordinary_parameter_keeps_their_predictions(name, setting):
    skuq.save(skuq.load(STORED / "models-v2" / f"{name}.skops", device="cpu"), "again")
    model, rows = skuq.load("again"), pd.read_csv(STORED / "pets.csv")
    found = np.column_stack([model.predict_proba(rows), skuq.predict_uncertainty(model, rows)])
    assert_allclose(found, np.load(STORED / "models-v2" / "expected.npz")[name], rtol=1e-5)
    assert setting.items() <= model[-1].get_params().items()
    assert clone(model[-1]).fit(*blobs()).score_variance_ is None
