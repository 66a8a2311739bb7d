"""Save and load fitted estimators in a skops file, without pickle.

In the file, each of skuq's estimators and their parts is a dict of plain values under its name,
so no module path of skuq's is stored. scikit-learn's own objects are left to skops.
"""

import copy
import os
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import skops.io
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from skops.io.exceptions import UntrustedTypesFoundException
from skorch.history import History

import skuq
from skuq import preprocessing
from skuq._utils.parts import PARTS
from skuq.base.backbone import Backbone
from skuq.base.network_estimator import NetworkEstimator
from skuq.io.files import write_atomically
from skuq.lowshot import format1
from skuq.training.devices import resolve_device, seeded

FORMAT_VERSION = 2
_MOST_BYTES_UNPACKED = 2**33
_KIND, _PART = "skuq estimator", "skuq part"
# Holders of plain values, which skops does not list as estimators.
_TRUSTED = (
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.model_selection._split.KFold",
    "sklearn.model_selection._split.StratifiedKFold",
)


def _public_classes() -> dict[str, type]:
    found = {name: getattr(home, name) for home in (skuq, preprocessing) for name in home.__all__}
    return {name: each for name, each in found.items() if isinstance(each, type)}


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
    if (
        isinstance(value, BaseEstimator)
        or f"{type(value).__module__}.{type(value).__name__}" in _TRUSTED
    ):
        value = copy.copy(value)
        vars(value).update(_rebuild(vars(value), replace))
    return value


def _describe(value: Any) -> Any:
    name = type(value).__name__
    if PARTS.get(name) is type(value):
        return {_PART: name, "fields": _rebuild(vars(value), _describe)}
    is_skuqs = type(value) in _public_classes().values()
    if not is_skuqs and not isinstance(value, NetworkEstimator):
        return value
    parameters = value.get_params(deep=False)
    fitted = {key: each for key, each in vars(value).items() if key.endswith("_")}
    record = {_KIND: name, "parameters": parameters}
    if not is_skuqs:
        record["from outside"] = True
    if "device" in parameters:
        parameters["device"] = str(value.device)
    if hasattr(parameters.get("class_prior"), "items"):
        # A Series of shares, or a dict with NumPy's keys, becomes a dict of Python's values.
        pairs = value.class_prior.items()
        parameters["class_prior"] = {np.asarray(key).item(): float(share) for key, share in pairs}
    if "name_or_folder" in parameters:
        parameters["name_or_folder"] = os.fspath(value.name_or_folder)
    if isinstance(value, NetworkEstimator):
        # Both are code, which the file never holds.
        parameters["callbacks"] = None
        parameters["backbone"] = value.backbone if isinstance(value.backbone, str) else None
    if net := fitted.pop("net_", None):
        state = net.module_.state_dict()
        record["weights"] = {key: each.cpu().numpy() for key, each in state.items()}
        record["train_loss"] = list(net.history[:, "train_loss"])
    record["fitted"] = _rebuild(fitted, _describe)
    return record


def _class_of(record: dict[str, Any], classes: Sequence[type]) -> type:
    name = record[_KIND]
    if not record.get("from outside"):
        return _public_classes()[name]
    for each in classes:
        if each.__name__ == name:
            return each
    raise ValueError(
        f"The model is a {name}, which is not one of skuq's, and the file holds no code. Pass "
        f"the class: skuq.load(path, classes=[{name}])."
    )


def _restore(
    record: Any,
    version: int,
    backbone: Backbone | None,
    device: str | None,
    classes: Sequence[type],
) -> Any:
    if not isinstance(record, dict) or not {_KIND, _PART} & set(record):
        return record
    restore = partial(_restore, version=version, backbone=backbone, device=device, classes=classes)
    if _PART in record:
        return PARTS[record[_PART]](**_rebuild(record["fields"], restore))
    parameters = dict(record["parameters"])
    if parameters.get("backbone", "") is None:
        if backbone is None:
            raise ValueError(
                "The model has a backbone of your own, and the file holds no code. Pass the same "
                "module or factory: skuq.load(path, backbone=...)."
            )
        parameters["backbone"] = backbone
    if "device" in parameters:
        parameters["device"] = device or ("cpu" if parameters["device"] == "cpu" else "auto")
    estimator = _class_of(record, classes)(**parameters)
    fitted = _rebuild(record["fitted"], restore)
    if version == 1 and record[_KIND] == "LowShotClassifier":
        fitted = format1.upgrade(fitted, record["weights"])
    vars(estimator).update({name: each for name, each in fitted.items() if name.endswith("_")})
    if "weights" in record:
        _restore_net(estimator, record)
    return estimator


def _restore_net(estimator: NetworkEstimator, record: dict[str, Any]) -> None:
    device = resolve_device(estimator.device)
    with seeded(0, device):
        model = estimator._make_model().eval()
    try:
        model.load_state_dict({key: torch.tensor(each) for key, each in record["weights"].items()})
    except RuntimeError as error:
        raise ValueError(f"The saved weights do not fit this backbone. {error}") from error
    estimator.net_ = estimator._make_net(model, estimator._make_likelihood(), device).initialize()
    estimator.net_.history = History(
        {"epoch": epoch, "train_loss": loss, "batches": []}
        for epoch, loss in enumerate(record["train_loss"], start=1)
    )


def save(estimator: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, or a pipeline around one, to a file that later releases read.

    An existing file is replaced only once the new one is complete.

    Parameters
    ----------
    estimator : fitted estimator
        Its callbacks are left out, and of a backbone of your own only the weights are stored.
    path : path
        The file to write.

    Examples
    --------
    >>> import tempfile
    >>> import skuq
    >>> model = skuq.BaselineClassifier().fit([[0.0], [1.0]], ["low", "high"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     skuq.save(model, f"{folder}/model.skops")
    ...     skuq.load(f"{folder}/model.skops").predict([[0.1]]).tolist()
    ['low']
    """
    check_is_fitted(estimator)
    content = {
        "skuq format": FORMAT_VERSION,
        "skuq version": skuq.__version__,
        "model": _rebuild(estimator, _describe),
    }
    write_atomically(Path(path), skops.io.dumps(content))


def load(
    path: str | os.PathLike[str],
    *,
    backbone: Backbone | None = None,
    device: str | None = None,
    trusted: Sequence[str] = (),
    classes: Sequence[type] = (),
) -> Any:
    """Read a file from :func:`save` or ``skuq fit``, without running code from it.

    Parameters
    ----------
    path : path
        The file.
    backbone : Module or callable, default=None
        The backbone, if the model was fitted with one of your own. Its weights are not used.
    device : str, default=None
        Where to predict. By default a GPU if there is one, unless the model was set to "cpu".
    trusted : sequence of str, default=()
        Further types to accept, such as your own transformer's. The error names them.
    classes : sequence of class, default=()
        The model's class, if it is a method of your own on ``skuq.base``.

    Returns
    -------
    estimator
        What was saved.
    """
    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES_UNPACKED:
                raise ValueError(f"it unpacks to more than {_MOST_BYTES_UNPACKED:,} bytes")
        content = skops.io.load(path, trusted=["numpy.dtype", *_TRUSTED, *trusted])
        version = int(content["skuq format"])
    except UntrustedTypesFoundException as error:
        raise ValueError(
            f"Loading {path} would run code. {error} If you trust these, pass them as trusted=."
        ) from error
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError, zlib.error) as error:
        raise ValueError(
            f"{path} is cut off, damaged, or not a skuq model file ({error})."
        ) from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, from a newer skuq; this one reads up to "
            f"{FORMAT_VERSION}. Upgrade skuq."
        )
    restore = partial(_restore, version=version, backbone=backbone, device=device, classes=classes)
    return _rebuild(content["model"], restore)
