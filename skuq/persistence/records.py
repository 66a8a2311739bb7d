"""Turn skuq's objects into dicts of plain values and back, so that no module path is stored.

scikit-learn's own objects are left to skops.
"""

import copy
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from inspect import isfunction
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import BaseEstimator

import skuq
from skuq import model_selection, preprocessing
from skuq._utils.network_settings import BUILT_IN_BACKBONES, Usual
from skuq.committee.members.wrapped import is_network
from skuq.metrics.scorers import PCCScorer, make_pcc_scorer
from skuq.persistence.assembly import StoredNet, assemble
from skuq.persistence.migrations import restore_part, upgrade
from skuq.persistence.names import (
    ATTRIBUTES,
    ESTIMATORS,
    as_stored,
    as_today,
    find_class,
    stored_part,
)
from skuq.persistence.trusted import FUNCTIONS, HOLDERS, path_of

_ESTIMATOR, _PART, _FUNCTION = "skuq estimator", "skuq part", "skuq function"
_DISTRIBUTION, _TABLE, _PCC_SCORER = "skuq distribution", "skuq table", "skuq pcc scorer"
_JSON, _MOST_ITEMS_UNPACKED = "skuq json", 100
_FILLED, _MOST_BLANKS = "skuq filled", 1000
_FUNCTION_NAMES = {function: name for name, function in FUNCTIONS.items()}


def _stored_class(name: str) -> type | None:
    """Return skuq's class of this name. Only its own module is imported."""
    if name in ESTIMATORS:
        return find_class(ESTIMATORS[name])
    for home in skuq, preprocessing, model_selection:
        if name in home.__all__ and isinstance(found := getattr(home, name), type):
            return found
    return None


def _rebuild(value: Any, replace: Callable[[Any], Any]) -> Any:
    """Copy a tree of containers and scikit-learn objects, passing each node to ``replace``."""
    if (replaced := replace(value)) is not value:
        return replaced
    if type(value) in (list, tuple):
        return type(value)(_rebuild(each, replace) for each in value)
    if isinstance(value, dict):
        rebuilt = copy.copy(value)
        rebuilt.update({key: _rebuild(each, replace) for key, each in value.items()})
        return rebuilt
    if isinstance(value, partial):
        function, arguments, keywords = _rebuild((value.func, value.args, value.keywords), replace)
        return {_FUNCTION: function, "arguments": arguments, "keywords": keywords}
    if isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1:
        rebuilt_array = value.copy()
        for index, each in enumerate(np.asarray(value)):
            np.asarray(rebuilt_array)[index] = _rebuild(each, replace)
        return rebuilt_array
    if isinstance(value, BaseEstimator) or path_of(type(value)) in HOLDERS:
        value = copy.copy(value)
        vars(value).update(_rebuild(vars(value), replace))
    return value


def describe(model: Any) -> Any:
    """Return a copy in which skuq's objects are dicts."""
    return _rebuild(model, _describe)


def _describe(value: Any) -> Any:
    name = type(value).__name__
    if part := stored_part(value):
        return {_PART: part[0], "fields": describe(part[1])}
    if isfunction(value) and value in _FUNCTION_NAMES:
        return {_FUNCTION: _FUNCTION_NAMES[value]}
    if isinstance(value, PCCScorer):
        return {_PCC_SCORER: value._kwargs}
    if isinstance(value, stats.distributions.rv_frozen):
        return {_DISTRIBUTION: value.dist.name, "arguments": value.args, "keywords": value.kwds}
    if is_network(value):
        raise TypeError(
            f"A model file holds no code, and so no {name}. Store this one with joblib."
        )
    if isinstance(value, pd.DataFrame):
        return {_TABLE: {column: value[column].tolist() for column in value}}
    if _is_skuqs(value) or _is_built_on_skuq(value):
        return _describe_estimator(value)
    return _packed(value)


def _packed(value: Any) -> Any:
    """Make one text of many plain values, on each of which skops would spend a kilobyte.

    Of an array that is mostly blank, as the pool's rows leave it, keep the rest.
    """
    if type(value) is np.ndarray and value.dtype.kind in "if" and value.size > _MOST_BLANKS:
        filled = np.flatnonzero(value != -1 if value.dtype.kind == "i" else ~np.isnan(value))
        if len(filled) < value.size / 2:
            return {_FILLED: filled, "values": value.ravel()[filled], "shape": value.shape}
    is_array = type(value) is np.ndarray and value.dtype == object and value.ndim == 1
    if (is_array or type(value) in (dict, list)) and len(value) > _MOST_ITEMS_UNPACKED:
        items = value.tolist() if is_array else value
        with suppress(TypeError, ValueError):
            if json.loads(text := json.dumps(items)) == items:
                return {_JSON: text, "is array": is_array}
    return value


def _is_skuqs(value: Any) -> bool:
    return type(value).__module__.startswith("skuq.") and _stored_class(
        type(value).__name__
    ) is type(value)


def _is_built_on_skuq(value: Any) -> bool:
    bases = type(value).__mro__
    return isinstance(value, BaseEstimator) and any(
        base.__name__ in ("NetworkEstimator", "CommitteeEstimator")
        and base.__module__.startswith("skuq.")
        for base in bases
    )


def _describe_estimator(value: Any) -> dict[str, Any]:
    # A splitter's attributes are its parameters.
    parameters = value.get_params(deep=False) if isinstance(value, BaseEstimator) else vars(value)
    record: dict[str, Any] = {
        _ESTIMATOR: type(value).__name__,
        "parameters": _plain_parameters(parameters),
    }
    if not _is_skuqs(value):
        record["from outside"] = True
    fitted = {key: each for key, each in vars(value).items() if key.endswith("_")}
    if net := fitted.pop("net_", None):
        record["fitted with"] = _plain_parameters(value._fitted_parameters)
        record["weights"] = {
            key: each.cpu().numpy() for key, each in net.module_.state_dict().items()
        }
        record["train_loss"] = list(net.history[:, "train_loss"])
    return record | {
        "fitted": describe(fitted if "from outside" in record else as_stored(fitted, ATTRIBUTES))
    }


def _plain_parameters(given: dict[str, Any]) -> dict[str, Any]:
    parameters = {name: each for name, each in given.items() if not isinstance(each, Usual)}
    if "device" in parameters:
        parameters["device"] = str(parameters["device"])
    if "name_or_folder" in parameters:
        parameters["name_or_folder"] = os.fspath(parameters["name_or_folder"])
    for name in "class_prior", "costs", "class_names", "class_embeddings":
        if hasattr(parameters.get(name), "items"):
            # A Series, or a dict with NumPy's keys, becomes a dict of Python's values.
            pairs = parameters[name].items()
            parameters[name] = {np.asarray(key).item(): np.asarray(x).tolist() for key, x in pairs}
    if "backbone" in parameters:
        # Both are code, which the file never holds.
        parameters["callbacks"] = None
        is_named = isinstance(given["backbone"], str | os.PathLike)
        parameters["backbone"] = os.fspath(given["backbone"]) if is_named else None
    if (optimizer := parameters.pop("optimizer", None)) is not None:
        # So is an optimizer that is not torch's.
        if getattr(optimizer, "__module__", "").startswith("torch.optim"):
            parameters["optimizer"] = optimizer.__name__
        else:
            parameters = {k: v for k, v in parameters.items() if not k.startswith("optimizer__")}
    return describe(parameters)


@dataclass
class Restorer:
    """The file's format version, and what the caller adds to the file."""

    version: int
    backbone: Any
    device: str | None
    classes: Sequence[type]

    def restore(self, model: Any) -> Any:
        """Undo :func:`describe`."""
        return _rebuild(model, self._restore)

    def _restore(self, record: Any) -> Any:
        if isinstance(record, partial):
            return partial(record)
        if not isinstance(record, dict):
            return record
        if _PART in record:
            return restore_part(record[_PART], self.version, self.restore(record["fields"]))
        if _JSON in record:
            items = json.loads(record[_JSON])
            return np.fromiter(items, object, len(items)) if record["is array"] else items
        if _FILLED in record:
            values = record["values"]
            found = np.full(
                record["shape"], -1 if values.dtype.kind == "i" else np.nan, values.dtype
            )
            found.flat[record[_FILLED]] = values
            return found
        if _PCC_SCORER in record:
            return make_pcc_scorer(**record[_PCC_SCORER])
        if _TABLE in record:
            return pd.DataFrame(record[_TABLE])
        if _FUNCTION in record and "arguments" not in record:
            return FUNCTIONS[record[_FUNCTION]]
        if _FUNCTION in record:
            function, arguments, keywords = self.restore(
                [record[key] for key in (_FUNCTION, "arguments", "keywords")]
            )
            return partial(function, *arguments, **keywords)
        if _DISTRIBUTION in record:
            family = getattr(stats, record[_DISTRIBUTION])
            return family.freeze(*record["arguments"], **record["keywords"])
        return self._estimator(record) if _ESTIMATOR in record else record

    def _estimator(self, record: dict[str, Any]) -> Any:
        parameters, fitted = self._parameters(record["parameters"]), self.restore(record["fitted"])
        if "weights" in record:
            fitted_with = self._parameters(record.get("fitted with", record["parameters"]))
            fitted["net_"] = StoredNet(fitted_with, record["weights"], record["train_loss"])
        if record.get("from outside"):
            return assemble(self._own_class(record[_ESTIMATOR]), parameters, fitted)
        fitted = as_today(fitted, ATTRIBUTES)
        name = upgrade(record[_ESTIMATOR], self.version, parameters, fitted)
        if (cls := _stored_class(name)) is None:
            raise KeyError(name)
        return assemble(cls, parameters, fitted)

    def _parameters(self, stored: dict[str, Any]) -> dict[str, Any]:
        parameters = dict(self.restore(stored))
        if parameters.get("backbone", "") is None:
            if self.backbone is None:
                raise ValueError(
                    "The model has a backbone of your own, and the file holds no code. Pass the "
                    "same module or factory: skuq.load(path, backbone=...)."
                )
            parameters["backbone"] = self.backbone
        elif (
            self.backbone is not None
            and parameters.get("backbone", "auto") not in BUILT_IN_BACKBONES
        ):
            # A pretrained model may have moved. Its weights are checked.
            parameters["backbone"] = self.backbone
        if "optimizer" in parameters:
            parameters["optimizer"] = vars(import_module("torch.optim"))[parameters["optimizer"]]
        if "device" in parameters:
            parameters["device"] = self.device or (
                "cpu" if parameters["device"] == "cpu" else "auto"
            )
        return parameters

    def _own_class(self, name: str) -> type:
        for each in self.classes:
            if each.__name__ == name:
                return each
        raise ValueError(
            f"The model is a {name}, which is not one of skuq's, and the file holds no code. Pass "
            f"the class: skuq.load(path, classes=[{name}])."
        )
