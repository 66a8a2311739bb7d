"""Build a method's estimator from its name."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

import skuq
from skuq._registry import METHODS, PAPER_METHODS, POOL_YARDSTICKS, YARDSTICKS
from skuq.io.reading import CLASSIFICATION, REGRESSION
from skuq.preprocessing import TableEncoder
from skuq.preprocessing.tables.columns import Settled, read_columns

_DEFAULT_METHODS = (*PAPER_METHODS, "lowshot")
_MOST_ITERATIONS = 1000
_RIDGE_PENALTIES = np.geomspace(1e-3, 1e4, 15)
_KIND_OF_DTYPE = {"category": "category", "string": "text"}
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


def make_method(
    name: str,
    *,
    task: str = CLASSIFICATION,
    paper: bool = False,
    epochs: int | None = None,
    **more: Any,
) -> Any:
    """Return the estimator with its defaults or, for the paper's methods, the paper's protocol."""
    if name in YARDSTICKS:
        return _make_yardstick(name, task)
    if (class_name := _class_name(name, task)) is None:
        others = ", ".join(each for each in METHODS if _class_name(each, task))
        raise ValueError(
            f"The method {name} only classifies. For a numeric target, choose among {others}."
        )
    settings = _PAPER_TRAINING | _PAPER_SETTINGS[name] if paper and name in PAPER_METHODS else {}
    if epochs is not None:
        settings["max_epochs"] = epochs
    return getattr(skuq, class_name)(**settings | more)


def is_neural(name: str) -> bool:
    """Tell whether a method is a network, and so can fine-tune a backbone."""
    return name in METHODS and METHODS[name].module.startswith("methods.")


def default_methods(task: str, pool: bool = False) -> list[str]:
    """Return the methods and yardsticks that a study compares unless it is told otherwise."""
    left_out = () if pool and task == CLASSIFICATION else POOL_YARDSTICKS
    yardsticks = (name for name in YARDSTICKS if name not in left_out)
    return [*(name for name in _DEFAULT_METHODS if _class_name(name, task)), *yardsticks]


def _class_name(name: str, task: str) -> str | None:
    method = METHODS[name]
    return {CLASSIFICATION: method.classifier, REGRESSION: method.regressor}[task]


def _make_yardstick(name: str, task: str) -> Pipeline:
    flatten = FunctionTransformer(_flatten)
    if task == REGRESSION:
        ridge = make_pipeline(StandardScaler(), RidgeCV(_RIDGE_PENALTIES))
        # Neither has intervals of its own, so they get those of their held-out errors.
        regressor = ridge if name == "linear" else RandomForestRegressor()
        return make_pipeline(flatten, skuq.PostHocRegressor(regressor))
    if name == "forest":
        return make_pipeline(flatten, RandomForestClassifier())
    linear = LogisticRegression(max_iter=_MOST_ITERATIONS)
    last = {
        "linear": linear,
        # Its default kernel suits only a few columns.
        "spreading": LabelSpreading("knn", max_iter=_MOST_ITERATIONS),
        "selftraining": SelfTrainingClassifier(linear),
    }
    return make_pipeline(flatten, StandardScaler(), last[name])


def _flatten(X: np.ndarray) -> np.ndarray:
    return X.reshape(len(X), -1)


class TrialEncoder(TableEncoder):
    """Encode a table whose kinds were settled on the whole file; a few rows could not tell them."""

    def _settle(self, X: pd.DataFrame, y: Any) -> Settled:
        kinds = settled_kinds(X)
        table, styles = read_columns(
            X, kinds, {name: {"exact": True} for name in kinds}, None, None
        )
        return Settled(table, kinds, styles, [])

    def _check_new(self, name: str, values: np.ndarray, is_new: np.ndarray) -> None:
        """Most values are new to a few rows."""


def settled_kinds(X: pd.DataFrame) -> dict[Any, str]:
    return {name: _KIND_OF_DTYPE.get(dtype.name, "number") for name, dtype in X.dtypes.items()}


def settled_table(encoder: TableEncoder, cells: pd.DataFrame) -> pd.DataFrame:
    """Read cells as the fitted encoder does, into dtypes that show each column's kind."""
    table = read_columns(cells, encoder.kinds_, encoder.styles_, encoder.decimal, encoder.dates)[0]
    dtypes = {kind: dtype for dtype, kind in _KIND_OF_DTYPE.items()}
    return table.astype(
        {name: dtypes[kind] for name, kind in encoder.kinds_.items() if kind in dtypes}
    )


def with_encoder(estimator: Any, encoder: Any) -> Any:
    """Hand an estimator its encoder, if there is one, or else put that in front of it."""
    if encoder is None:
        return estimator
    if "encoder" in estimator.get_params(deep=False):
        return estimator.set_params(encoder=encoder)
    name = "encoder" if isinstance(encoder, TableEncoder) else type(encoder).__name__.lower()
    return Pipeline([(name, encoder), ("model", estimator)])
