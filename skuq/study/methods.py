"""Build a method's estimator from its name."""

from typing import Any

import pandas as pd
from sklearn.pipeline import Pipeline

import skuq
from skuq._registry import METHODS, PAPER_METHODS
from skuq.io.tables import column_kinds
from skuq.preprocessing import TableEncoder

# Spelled out, so that a change of the estimators' defaults cannot move the paper's figures.
_PAPER_TRAINING = {
    "backbone": "convnet",
    "hidden_layer_sizes": (256,),
    "standardize": False,
    "max_epochs": 100,
    "batch_size": 64,
    "lr": 1e-3,
    "weight_decay": 0.0,
}
_PAPER_SAMPLING = {"n_passes": 50, "stochastic_layers": "last"}
_PAPER_SETTINGS: dict[str, dict[str, Any]] = {
    "baseline": {},
    "dropout": _PAPER_SAMPLING | {"drop_rate": 0.25},
    "dropconnect": _PAPER_SAMPLING | {"drop_rate": 0.25},
    "ensemble": {"n_members": 5},
    "duq": {"length_scale": 0.1, "centroid_momentum": None, "gradient_penalty": 0.0},
    "flipout": _PAPER_SAMPLING | {"prior_std": None, "initial_std": 0.0486},
    "gradient": {"aggregation": "l1"},
}


def make_method(name: str, *, paper: bool = False, epochs: int | None = None, **more: Any) -> Any:
    """Return the estimator with its defaults or, for the paper's methods, the paper's protocol."""
    settings = _PAPER_TRAINING | _PAPER_SETTINGS[name] if paper and name in PAPER_METHODS else {}
    if epochs is not None:
        settings["max_epochs"] = epochs
    return getattr(skuq, METHODS[name].classifier)(**settings | more)


def with_encoder(estimator: Any, X: Any) -> Any:
    """Put a table's encoding in front of the estimator, so that it learns from the same rows."""
    if not isinstance(X, pd.DataFrame):
        return estimator
    text = [name for name, kind in column_kinds(X).items() if kind == "text"]
    return Pipeline([("encoder", TableEncoder(text_columns=text)), ("model", estimator)])
