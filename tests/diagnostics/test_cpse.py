"""cPSE against its published reference value and its invariances."""

import numpy as np
import pytest
import torch
from torch import nn

from skuq.diagnostics import cpse
from tests.helpers import CLASSIFIERS, blobs, each, quick

RNG = np.random.RandomState(0)
UNEVEN = [RNG.normal(size=shape) for shape in [(30, 8), (13, 30), (21, 13), (17, 21), (4, 17)]]


def test_reference_value():
    result = cpse(list(np.random.RandomState(42).normal(size=(10, 64, 64))))
    assert result.value == pytest.approx(-1.4814662381, abs=1e-6)
    expected = [0.715542, 1.017987, 0.087597, 0.004882, 0.013916, 0.008617, 0.005294, 0.007115]
    assert result.distances == pytest.approx(expected, abs=1e-6)


def test_permuting_neurons_changes_nothing():
    permuted = [RNG.permutation(RNG.permutation(matrix).T).T for matrix in UNEVEN]
    assert cpse(permuted).value == pytest.approx(cpse(UNEVEN).value, abs=1e-12)


def test_one_spectrum_for_modules_and_matrices():
    module = nn.Sequential(*(nn.Linear(*matrix.shape[::-1]) for matrix in UNEVEN), nn.Linear(4, 1))
    for layer, matrix in zip(module, UNEVEN, strict=False):
        layer.weight.data = torch.tensor(matrix)
    assert cpse(module).value == cpse(UNEVEN).value
    grams = [matrix @ matrix.T for matrix in UNEVEN]
    assert cpse(module, spectrum="squared").value == pytest.approx(cpse(grams).value)


@each(CLASSIFIERS)
def test_every_layer_of_an_estimator_counts_once(cls):
    model = quick(cls, hidden_layer_sizes=(20, 14, 9))
    if hasattr(model, "stochastic_layers"):
        model.set_params(stochastic_layers="all")
    result = cpse(model.fit(*blobs()))
    members = [
        cpse([p for name, p in member.named_parameters() if name.endswith("weight")]).value
        for member in model.net_.module_.members
    ]
    assert len(result.distances) == 2
    assert result.member_values == pytest.approx(members)
    assert result.value == pytest.approx(np.mean(members))


def test_undefined_cases_are_errors():
    with pytest.raises(ValueError, match=r"at least 3 .* there are 2"):
        cpse(UNEVEN[:2])
    with pytest.raises(ValueError, match="same spectral histogram"):
        cpse([np.eye(4)] * 3)
