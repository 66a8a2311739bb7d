"""Features of images or texts from a pretrained Hugging Face model."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import PIL
import torch
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from skuq._utils.constraints import COUNT, check_argument
from skuq.preprocessing.checkpoints import ModelFiles, find_model, load_checkpoint
from skuq.preprocessing.embedding import Embedder
from skuq.preprocessing.feature_cache import FeatureCache
from skuq.preprocessing.photos import probe_picture
from skuq.training.devices import resolve_device

VISION_MODEL = "facebook/dinov2-small"
TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_PROBE_TEXT = "My card is lost: is 42.50 the rate of the Euro at the Café?"
# As a share of the probe's length. It is the distance of a cosine of 0.999.
_LARGEST_DRIFT = 0.045


class _Probe(NamedTuple):
    """A model's features for one fixed input."""

    features: np.ndarray
    reads_text: bool


class PretrainedFeatures(TransformerMixin, BaseEstimator):
    """Embed images or texts with a frozen Hugging Face model, as that model is meant to be run.

    It learns nothing from your data, so embedding once before cross-validation leaks nothing.
    Once fitted, it holds to the weights that it found then, and so does a saved model.

    Parameters
    ----------
    name_or_folder : str or path, default="facebook/dinov2-small"
        A model on huggingface.co, or a folder written by ``save_pretrained``. Its weights must
        be safetensors. For texts, name a model such as
        ``"sentence-transformers/all-MiniLM-L6-v2"``.
    batch_size : int, default=16
        Inputs per forward pass. On a CPU, each core takes one image at a time.
    device : str, default="auto"
        "cpu", "cuda" or "cuda:N". "auto" takes a CUDA GPU where there is one.
    verbose : bool, default=True
        Show progress once a call has taken two seconds.
    cache : bool, default=True
        Keep images' features on disk, so that no image is embedded twice. See :ref:`cache`.

    Attributes
    ----------
    revision_ : str or None
        The model's commit on huggingface.co; None for a folder.
    checksum_ : str
        Identifies its weights.
    probe_ : ndarray of shape (n_features,)
        Its features for a fixed input, which reveal a change in its other settings.
    """

    # A model file of format 1 took the first token of any output, and decoded images in full.
    format_1_ = False

    def __init__(
        self,
        name_or_folder: str | os.PathLike[str] = VISION_MODEL,
        *,
        batch_size: int = 16,
        device: str = "auto",
        verbose: bool = True,
        cache: bool = True,
    ) -> None:
        self.name_or_folder = name_or_folder
        self.batch_size = batch_size
        self.device = device
        self.verbose = verbose
        self.cache = cache

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Load the model, downloading it on first use, and note which weights it has.

        Parameters
        ----------
        X, y : object
            Ignored.

        Returns
        -------
        self
            The transformer.
        """
        self.format_1_ = False
        name = os.fspath(self.name_or_folder)
        files = find_model(name, None)
        with self._opened(files) as (_, _, probe):
            self.name_, self.revision_, self.checksum_ = name, files.revision, files.checksum
            self.probe_ = probe.features.copy()
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the features. Identical inputs get identical ones.

        Parameters
        ----------
        X : array or sequence
            Texts; or images in any layout that the estimators take (integers to 255, or floats
            to 1), Pillow images, or paths. A sequence may mix sizes.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The features, in float32.
        """
        check_argument("PretrainedFeatures", "batch_size", self.batch_size, COUNT)
        if isinstance(X, pd.DataFrame) and X.shape[1] == 1:
            X = X.iloc[:, 0]
        if isinstance(X, str | os.PathLike | pd.DataFrame) or len(X) == 0:
            raise ValueError("X must be a sequence, or one column, of at least one image or text.")
        with self._opened(self._files()) as (embedder, kept, probe):
            self._check_drift(probe)
            return (
                embedder.texts(self._as_texts(X)) if probe.reads_text else embedder.images(X, kept)
            )

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the output's columns.

        Parameters
        ----------
        input_features : object
            Ignored.

        Returns
        -------
        ndarray of str
            ``pretrainedfeatures0``, ``pretrainedfeatures1`` and so on.
        """
        with self._opened(self._files()) as (_, _, probe):
            names = [f"pretrainedfeatures{each}" for each in range(len(probe.features))]
        return np.array(names, dtype=object)

    def _files(self) -> ModelFiles:
        name = os.fspath(self.name_or_folder)
        if not hasattr(self, "checksum_"):
            return find_model(name, None)
        # Under another name, the same weights may have moved to another folder.
        files = find_model(name, self.revision_ if name == self.name_ else None)
        if files.checksum != self.checksum_:
            raise ValueError(
                f"The weights of {name!r} are not those that this model was fitted with. Restore "
                "them, or fit again."
            )
        return files

    @contextmanager
    def _opened(self, files: ModelFiles) -> Iterator[tuple[Embedder, FeatureCache, _Probe]]:
        device = resolve_device(self.device)
        embedder = Embedder(files, device, self.batch_size, self.verbose, self.format_1_)
        recipe = files.checksum, files.settings, device.type, self.format_1_, _code_version()
        with closing(FeatureCache(repr(recipe).encode(), self.cache)) as kept:
            # The probe of a vision model is kept too, so that known images need no model at all.
            if (features := kept.get(b"probe")) is not None:
                probe = _Probe(features, reads_text=False)
            elif not (probe := _run_probe(files, device, self.format_1_)).reads_text:
                kept.put({b"probe": probe.features})
            yield embedder, kept, probe

    def _check_drift(self, probe: _Probe) -> None:
        fitted = getattr(self, "probe_", probe.features)
        if probe.features.shape != fitted.shape or (
            np.linalg.norm(probe.features - fitted) > _LARGEST_DRIFT * np.linalg.norm(fitted)
        ):
            raise ValueError(
                f"{os.fspath(self.name_or_folder)!r} has the weights that this model was fitted "
                "with, but gives other features. Restore its settings files and the version of "
                "transformers, or fit again."
            )

    def _as_texts(self, X: Any) -> list[str]:
        texts = ["" if pd.isna(each) is True else each for each in X]
        if not all(isinstance(text, str) for text in texts):
            raise ValueError(f"{self.name_or_folder!r} embeds texts, and X holds something else.")
        return texts

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


@lru_cache
def _run_probe(files: ModelFiles, device: torch.device, format_1: bool) -> _Probe:
    embedder = Embedder(files, device, format_1=format_1)
    if load_checkpoint(files, device).pooling is not None:
        return _Probe(embedder.texts([_PROBE_TEXT])[0], reads_text=True)
    nowhere = FeatureCache(b"", enabled=False)
    return _Probe(embedder.images([probe_picture()], nowhere)[0], reads_text=False)


@cache
def _code_version() -> tuple[str, ...]:
    """Identify all the code between a file and its features, skuq's own by its text."""
    import transformers

    package = Path(__file__).parents[1]
    sources = sorted([*package.glob("preprocessing/*.py"), *package.glob("_utils/*.py")])
    own = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return own, PIL.__version__, transformers.__version__, str(torch.__version__)
