"""Compare the Laplace estimators with laplace-torch, on the same trained networks."""

import importlib
import sys
from unittest import mock

import numpy as np
import torch
from sklearn.datasets import load_diabetes, load_wine
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import skuq

SETTINGS = {"hidden_layer_sizes": (32, 32), "device": "cpu", "random_state": 0}


def theirs(model, X, y, likelihood, **settings):
    """Return laplace-torch's posterior and the scaled rows. It has learned from every sixth."""
    from laplace import Laplace

    module = model.net_.module_
    network = nn.Sequential(module.networks[0].backbone, module.networks[0].head).double()
    inputs = module.scaler(torch.tensor(X))
    found = Laplace(network, likelihood, "last_layer", **settings)
    found.fit(DataLoader(TensorDataset(inputs[::6], torch.tensor(y[::6])), batch_size=len(X)))
    found.optimize_prior_precision(pred_type="glm", method="marglik", n_steps=500)
    print(
        f"  prior precision {model.prior_precision_:.4f}, theirs {found.prior_precision.item():.4f}"
    )
    return found, inputs


def classifier(hessian, structure, link, their_link):
    print(f"LaplaceClassifier(hessian={hessian!r}, link={link!r}) on wine")
    X, y = load_wine(return_X_y=True)
    model = skuq.LaplaceClassifier(hessian=hessian, link=link, n_passes=20_000, **SETTINGS)
    ours = model.fit(X[::6], y[::6]).predict_proba(X)
    found, inputs = theirs(model, X, y, "classification", hessian_structure=structure)
    proba = found(inputs, pred_type="glm", link_approx=their_link, n_samples=20_000).numpy()
    print(f"  largest gap between probabilities {np.abs(ours - proba).max():.4f}")


def regressor():
    print("LaplaceRegressor(loss='mse') on diabetes")
    X, y = load_diabetes(return_X_y=True)
    y = (y - y[::6].mean()) / y[::6].std()
    settings = SETTINGS | {"loss": "mse", "validation_fraction": 0, "widening": 0, "max_epochs": 50}
    noise = skuq.BaselineRegressor(**settings).fit(X[::6], y[::6]).noise_variance_ ** 0.5
    model = skuq.LaplaceRegressor(**settings).fit(X[::6], y[::6])
    ours = model.predict_uncertainty(X, "epistemic")
    found, inputs = theirs(
        model, X, y[:, None], "regression", hessian_structure="full", sigma_noise=noise
    )
    std = found(inputs)[1].flatten().sqrt().numpy()
    print(f"  largest relative gap between deviations {np.abs(ours / std - 1).max():.4f}")


if __name__ == "__main__":
    # laplace-torch's back ends import torchvision for layers that these networks lack. It is
    # mocked after torchmetrics has found it missing.
    importlib.import_module("torchmetrics")
    for name in "torchvision", "torchvision.models", "torchvision.models.resnet":
        sys.modules[name] = mock.Mock()
    torch.manual_seed(0)
    classifier("full", "full", "probit", "probit")
    classifier("full", "full", "sampling", "mc")
    classifier("kronecker", "kron", "probit", "probit")
    regressor()
