"""Save and load fitted estimators in a skops file, without pickle."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

from sklearn.utils.validation import check_is_fitted

import skuq
from skuq._utils.sklearn_private import without_array_libraries
from skuq.io.files import remove_leftovers, write_atomically
from skuq.persistence.records import Restorer, describe
from skuq.persistence.trusted import TRUSTED

# On import, skops lists all of scikit-learn's estimators.
with without_array_libraries():
    import skops.io
    from skops.io.exceptions import UntrustedTypesFoundException

FORMAT_VERSION = 4
_MOST_BYTES_UNPACKED = 2**33
_FORMAT = "skuq format"


def is_model_file(path: Path) -> bool:
    """Tell whether :func:`save` wrote a file, even one that has since been cut off."""
    try:
        with ZipFile(path) as archive, archive.open("schema.json") as schema:
            return _FORMAT.encode() in schema.read(2**12)
    except Exception:
        with path.open("rb") as file:
            return path.suffix == ".skops" and file.read(2) == b"PK" and not is_zipfile(path)


def save(estimator: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, or a pipeline around one, to a file that later releases read.

    An existing file is replaced only once the new one is complete.

    Parameters
    ----------
    estimator : fitted estimator
        Its callbacks are left out, and of a backbone of your own only the weights are stored.
        Of a pretrained one, only the layers that were trained are.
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
        _FORMAT: FORMAT_VERSION,
        "skuq version": skuq.__version__,
        "model": describe(estimator),
    }
    remove_leftovers(Path(path))
    write_atomically(Path(path), skops.io.dumps(content))


def load(
    path: str | os.PathLike[str],
    *,
    backbone: Any = None,
    device: str | None = None,
    trusted: Sequence[str] = (),
    classes: Sequence[type] = (),
) -> Any:
    """Read a file from :func:`save` or ``skuq fit``, without running code from it.

    Parameters
    ----------
    path : path
        The file.
    backbone : Module, callable, str or path, default=None
        The backbone, if the model was fitted with one of your own. Its weights are not used,
        except the frozen ones of a Hugging Face model. Or a pretrained backbone's new folder.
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
        content = skops.io.load(path, trusted=[*TRUSTED, *trusted])
        version = int(content[_FORMAT])
    except UntrustedTypesFoundException as error:
        raise ValueError(
            f"Loading {path} would run code. {error} If you trust these, pass them as trusted=."
        ) from error
    except (FileNotFoundError, IsADirectoryError, PermissionError):
        raise
    # One changed byte can fail anywhere in zipfile, json, NumPy or skops, with any error.
    except Exception as error:
        raise ValueError(
            f"{path} is cut off, damaged, or not a skuq model file ({error})."
        ) from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, from a newer skuq; this one reads up to "
            f"{FORMAT_VERSION}. Upgrade skuq."
        )
    try:
        return Restorer(version, backbone, device, classes).restore(content["model"])
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError(
            f"{path} is damaged, or holds a name or field that this skuq does not know "
            f"({type(error).__name__}: {error}). A newer skuq may read it."
        ) from error
