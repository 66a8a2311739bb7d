"""Features of images or texts from a pretrained Hugging Face model."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from skuq._utils.constraints import COUNT, check_argument, one_of
from skuq._utils.deep_images import Levels, find_levels
from skuq.preprocessing.pretrained import VISION_MODEL
from skuq.preprocessing.pretrained.batches import embed_all
from skuq.preprocessing.pretrained.blending import keep_layers, keep_layers_in_bfloat16
from skuq.preprocessing.pretrained.cache import FeatureCache, cache_folder
from skuq.preprocessing.pretrained.checkpoints import Checkpoint, find_model
from skuq.preprocessing.pretrained.class_names import as_caption, as_words, checked_names
from skuq.preprocessing.pretrained.inputs import as_images, as_texts
from skuq.preprocessing.pretrained.photos import PhotoEmbedder
from skuq.preprocessing.pretrained.precision import suits_bfloat16
from skuq.preprocessing.pretrained.texts import TextEmbedder, usual_prefix
from skuq.training.devices import resolve_device

# As a share of the probe's length. It is the distance of a cosine of 0.999.
_LARGEST_DRIFT = 0.045
_CONSTRAINTS = {
    "batch_size": [COUNT],
    "blend": ["boolean"],
    "precision": [one_of("auto", "float32")],
    "levels": [one_of("auto"), tuple, list],
}


class PretrainedFeatures(TransformerMixin, BaseEstimator):
    """Embed images or texts with a frozen Hugging Face model, as that model is meant to be run.

    An image is the model's pooled output, or else its class token, or else its mean. A model with
    a text tower gives its unit vector in the space that images share with texts.

    It learns nothing from labels, so embedding once before cross-validation leaks none.
    Once fitted, it holds to the weights that it found then, and so does a saved model.

    Parameters
    ----------
    name_or_folder : str or path, default="google/siglip-base-patch16-224"
        A model on huggingface.co, or a folder written by ``save_pretrained``. Its weights must
        be safetensors. ``"facebook/dinov2-small"`` is the quick choice for photos. For texts, name
        a model such as ``"sentence-transformers/all-MiniLM-L6-v2"``, or let :class:`TextFeatures`
        choose one.
    batch_size : int, default=16
        Inputs per forward pass. On a CPU, each core takes one image at a time.
    device : str, default="auto"
        "cpu", "cuda" or "cuda:N". "auto" takes a CUDA GPU where there is one.
    verbose : bool, default=True
        In a terminal, show progress once a call has taken two seconds.
    cache : bool, default=True
        Keep images' features on disk, so that no image is embedded twice. See :ref:`cache`.
    whole : bool, default=True
        See all of a photo or text. False leaves what the model's processor would crop, or its
        tokenizer cut off.
    levels : "auto" or (int, int), default="auto"
        The values of a 16-bit image that become black and white. "auto" learns one pair for all
        images.
    precision : {"auto", "float32"}, default="auto"
        "auto" runs the default photo model, and the blend of E5's base or small model, in bfloat16
        on a processor that has it.
    blend : bool, default=False
        For texts, add two views from earlier layers to the model's output. They tell tone and form
        better than it does. :class:`TextFeatures` sets it.

    Attributes
    ----------
    revision_ : str or None
        The model's commit on huggingface.co; None for a folder.
    checksum_ : str
        Identifies its weights.
    probe_ : ndarray of shape (n_features,)
        Its features for a fixed input, which reveal a change in its other settings.
    prefix_ : str
        What stands before each text: ``"query: "`` for an E5 model, which is known by its name.
    levels_ : (int, int) or None
        What ``levels="auto"`` learned. It is None if no image had 16 bits; one that comes later is
        then scaled by itself.
    """

    _constraints: ClassVar[dict[str, Any]] = _CONSTRAINTS

    def __init__(
        self,
        name_or_folder: str | os.PathLike[str] = VISION_MODEL,
        *,
        batch_size: int = 16,
        device: str = "auto",
        verbose: bool = True,
        cache: bool = True,
        whole: bool = True,
        levels: str | Levels = "auto",
        precision: str = "auto",
        blend: bool = False,
    ) -> None:
        self.name_or_folder = name_or_folder
        self.batch_size = batch_size
        self.device = device
        self.verbose = verbose
        self.cache = cache
        self.whole = whole
        self.levels = levels
        self.precision = precision
        self.blend = blend

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Load the model, downloading it on first use, and note which weights it has.

        Parameters
        ----------
        X : array or sequence, default=None
            Only the range of 16-bit images is learned from it. Without X, each call to
            ``transform`` finds that of its own images.
        y : object
            Ignored.

        Returns
        -------
        self
            The transformer.
        """
        checkpoint = find_model(os.fspath(self.name_or_folder), None)
        self.probe_ = self._probe(self._embedder(checkpoint)).copy()
        self.name_, self.revision_ = checkpoint.name, checkpoint.revision
        self.checksum_, self.prefix_ = checkpoint.checksum, self._prefix(checkpoint)
        if hasattr(self, "levels_"):
            del self.levels_
        if X is not None and checkpoint.reads_images and self.levels == "auto":
            self.levels_: Levels | None = find_levels(as_images(X))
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
        embedder = self._fitted_embedder()
        if isinstance(embedder, TextEmbedder):
            sources, batch_size = as_texts(X, limited=self.whole), self.batch_size
        else:
            sources = as_images(X)
            # One image fills a core, and its features then depend on no other image.
            batch_size = 1 if embedder.device.type == "cpu" else self.batch_size
            if self.levels == "auto":
                levels = self.levels_ if hasattr(self, "levels_") else find_levels(sources)
                embedder = replace(embedder, levels=levels)
        return _embed(embedder, sources, self._cache_folder(embedder), batch_size, self.verbose)

    def embed_names(self, names: Iterable[Any]) -> np.ndarray | None:
        """Embed classes' names or descriptions in the space of ``transform``'s output.

        Parameters
        ----------
        names : iterable
            A name such as ``card_arrival`` or ``CardArrival`` is split into words. For a photo
            model, one of up to five words becomes "a photo of NAME.".

        Returns
        -------
        ndarray of shape (n_names, n_features), or None
            None if the model cannot embed texts.
        """
        names = checked_names(names)
        embedder = self._fitted_embedder()
        if isinstance(embedder, PhotoEmbedder):
            return embedder.embed_captions([as_caption(name) for name in names])
        return _embed(embedder, [as_words(name) for name in names], None, self.batch_size)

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
        width = len(self._probe(self._fitted_embedder()))
        return np.array([f"pretrainedfeatures{each}" for each in range(width)], dtype=object)

    def _embedder(self, checkpoint: Checkpoint) -> PhotoEmbedder | TextEmbedder:
        for name, constraints in self._constraints.items():
            check_argument("PretrainedFeatures", name, getattr(self, name), *constraints)
        device = resolve_device(self.device)
        bfloat16 = self.precision == "auto" and suits_bfloat16(checkpoint, device)
        if not checkpoint.reads_images:
            if not self.blend:
                return TextEmbedder(checkpoint, device, self.whole)
            adjust = keep_layers_in_bfloat16 if bfloat16 else keep_layers
            return TextEmbedder(checkpoint, device, self.whole, adjust, blend=True)
        levels: Any = None if self.levels == "auto" else self.levels
        if isinstance(levels, tuple | list):
            levels = tuple(levels)
            if len(levels) != 2 or not levels[0] < levels[1]:
                raise ValueError(f"levels must be a black and a higher white, not {levels}.")
        return PhotoEmbedder(checkpoint, device, self.whole, levels, bfloat16)

    def _fitted_embedder(self) -> PhotoEmbedder | TextEmbedder:
        """Return the embedder, having checked that it gives the features that it gave at fit."""
        name = os.fspath(self.name_or_folder)
        if not hasattr(self, "checksum_"):
            checkpoint = find_model(name, None)
            return _with_prefix(self._embedder(checkpoint), self._prefix(checkpoint))
        # Under another name, the same weights may have moved to another folder.
        checkpoint = find_model(name, self.revision_ if name == self.name_ else None)
        if checkpoint.checksum != self.checksum_:
            raise ValueError(
                f"The weights of {name!r} are not those that this model was fitted with. Restore "
                "them, or fit again."
            )
        probe = self._probe(embedder := self._embedder(checkpoint))
        if probe.shape != self.probe_.shape or (
            np.linalg.norm(probe - self.probe_) > _LARGEST_DRIFT * np.linalg.norm(self.probe_)
        ):
            raise ValueError(
                f"{name!r} has the weights that this model was fitted with, but gives other "
                "features. Restore its settings files and the version of transformers, or fit "
                "again."
            )
        # Models from before format 4 have none.
        return _with_prefix(embedder, getattr(self, "prefix_", ""))

    def _prefix(self, checkpoint: Checkpoint) -> str:
        return usual_prefix(checkpoint)

    def _probe(self, embedder: PhotoEmbedder | TextEmbedder) -> np.ndarray:
        return _embed_probe(embedder, self._cache_folder(embedder))

    def _cache_folder(self, embedder: PhotoEmbedder | TextEmbedder) -> Path | None:
        return cache_folder(embedder.checkpoint.reads_images) if self.cache else None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


def _with_prefix(embedder: Any, prefix: str) -> PhotoEmbedder | TextEmbedder:
    return replace(embedder, prefix=prefix) if isinstance(embedder, TextEmbedder) else embedder


def _embed(
    embedder: PhotoEmbedder | TextEmbedder,
    sources: list[Any],
    folder: Path | None,
    batch_size: int = 1,
    verbose: bool = False,
) -> np.ndarray:
    checkpoint, device, *settings = vars(embedder).values()
    settings = [type(embedder).__name__, *(getattr(each, "__name__", each) for each in settings)]
    recipe = checkpoint.checksum, checkpoint.settings, device.type, settings, _code_version()
    with closing(FeatureCache(repr(recipe).encode(), folder)) as kept:
        return embed_all(embedder, sources, kept, batch_size, verbose)


@lru_cache
def _embed_probe(embedder: PhotoEmbedder | TextEmbedder, folder: Path | None) -> np.ndarray:
    """The probe's features are cached like any, so that known images need no model at all."""
    return _embed(embedder, [embedder.probe()], folder)[0]


@cache
def _code_version() -> tuple[str, ...]:
    """Identify all the code between an input and its features, skuq's own by its text."""
    here = Path(__file__).parent
    sources = sorted([*here.glob("*.py"), *here.parents[1].glob("_utils/*.py")])
    own = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return own, *map(version, ["pillow", "sentence-transformers", "torch", "transformers"])
