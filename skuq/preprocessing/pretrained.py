"""Features of images or texts from a pretrained Hugging Face model."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from tqdm.auto import tqdm

from skuq._utils.constraints import COUNT, check_argument
from skuq._utils.images import to_rgb
from skuq.preprocessing.checkpoints import Checkpoint, load_checkpoint
from skuq.preprocessing.pooling import embed_images, embed_texts
from skuq.training.devices import resolve_device
from skuq.training.settings import plain_torch

VISION_MODEL = "facebook/dinov2-small"
TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_PROBE_SIDE = 32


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
        Inputs per forward pass.
    device : str, default="auto"
        "cpu", "cuda" or "cuda:N". "auto" takes a CUDA GPU where there is one.
    verbose : bool, default=True
        Show progress once a call has taken two seconds.

    Attributes
    ----------
    revision_ : str or None
        The model's commit on huggingface.co; None for a folder.
    checksum_ : str
        Identifies its weights.
    """

    # A model file of format 1 took the first token of any output, and all 16 bits of an image.
    format_1_ = False

    def __init__(
        self,
        name_or_folder: str | os.PathLike[str] = VISION_MODEL,
        *,
        batch_size: int = 16,
        device: str = "auto",
        verbose: bool = True,
    ) -> None:
        self.name_or_folder = name_or_folder
        self.batch_size = batch_size
        self.device = device
        self.verbose = verbose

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
        self.name_ = os.fspath(self.name_or_folder)
        checkpoint = load_checkpoint(self.name_, None, resolve_device(self.device))
        self.revision_, self.checksum_ = checkpoint.revision, checkpoint.checksum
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
        checkpoint = self._checkpoint()
        with plain_torch(checkpoint.model.device), torch.no_grad():
            if checkpoint.pooling is None:
                return self._embed_images(checkpoint, X)
            return self._embed_texts(checkpoint, X)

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
        checkpoint = self._checkpoint()
        with torch.no_grad():
            if checkpoint.pooling is None:
                probe = self._embed_images(checkpoint, [Image.new("RGB", (_PROBE_SIDE,) * 2)])
            else:
                probe = self._embed_texts(checkpoint, ["a"])
        return np.array(
            [f"pretrainedfeatures{each}" for each in range(probe.shape[1])], dtype=object
        )

    def _checkpoint(self) -> Checkpoint:
        name, device = os.fspath(self.name_or_folder), resolve_device(self.device)
        if not hasattr(self, "checksum_"):
            return load_checkpoint(name, None, device)
        # Under another name, the same weights may have moved to another folder.
        checkpoint = load_checkpoint(name, self.revision_ if name == self.name_ else None, device)
        if checkpoint.checksum != self.checksum_:
            raise ValueError(
                f"The weights of {name!r} are not those that this model was fitted with. Restore "
                "them, or fit again."
            )
        return checkpoint

    def _embed_texts(self, checkpoint: Checkpoint, X: Any) -> np.ndarray:
        texts = ["" if pd.isna(each) is True else each for each in X]
        if not all(isinstance(text, str) for text in texts):
            raise ValueError(f"{self.name_or_folder!r} embeds texts, and X holds something else.")
        # Texts of like length need little padding.
        distinct = sorted(dict.fromkeys(texts), key=len)
        found = [
            embed_texts(checkpoint, batch).cpu().numpy().copy() for batch in self._batches(distinct)
        ]
        return np.concatenate(found)[pd.Index(distinct).get_indexer(texts)]

    def _embed_images(self, checkpoint: Checkpoint, X: Any) -> np.ndarray:
        first_of_its_kind: dict[object, int] = {}
        rows: list[int] = []
        found = []
        for batch in self._batches(X):
            images = [to_rgb(each, stretch=not self.format_1_) for each in batch]
            for image in images:
                key = image.size, hashlib.sha256(image.tobytes()).digest()
                rows.append(first_of_its_kind.setdefault(key, len(rows)))
            # A view would keep every token of every image alive.
            found.append(embed_images(checkpoint, images, self.format_1_).cpu().numpy().copy())
        # Rounding depends on the batch, and would hide that two rows are copies.
        return np.concatenate(found)[rows]

    def _batches(self, inputs: Any) -> Iterator[list[Any]]:
        progress: Iterable[Any] = tqdm(inputs, desc="Embedding", delay=2, disable=not self.verbose)
        remaining = iter(progress)
        while batch := list(islice(remaining, self.batch_size)):
            yield batch

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags
