"""Image features from a pretrained Hugging Face model."""

import os
from functools import lru_cache
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, gen_batches
from tqdm.auto import tqdm

from skuq._utils.constraints import COUNT, check_argument
from skuq._utils.extras import import_extra
from skuq._utils.images import open_image, plain_image
from skuq._utils.shapes import as_picture
from skuq.training.devices import exact_kernels, resolve_device, seeded


@lru_cache(maxsize=1)
def _load(name: str, device: torch.device) -> tuple[Any, Any]:
    """Load once for all the clones that a search makes. No code or pickle of the model's runs."""
    transformers = import_extra("transformers", "pretrained")
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        with seeded(0, device):
            model, report = transformers.AutoModel.from_pretrained(
                name,
                use_safetensors=True,
                trust_remote_code=False,
                dtype=torch.float32,
                output_loading_info=True,
            )
    except (OSError, ValueError) as error:
        raise OSError(f"Cannot load the vision model {name!r}: {error}") from error
    # A classifier's checkpoint has no pooler, and a random one would scramble the features.
    if any("pooler" in key for key in report["missing_keys"]):
        model.pooler = None
    return processor, getattr(model, "vision_model", model).to(device).eval()


def _to_rgb(image: Any) -> Image.Image:
    if isinstance(image, str | os.PathLike):
        image = open_image(image)
    elif not isinstance(image, Image.Image):
        pixels = as_picture(np.asarray(image))
        if pixels.dtype != np.uint8:
            full_scale = {"f": 1, "b": 1}.get(pixels.dtype.kind, 255)
            full_scale = 65535 if pixels.dtype == np.uint16 else full_scale
            if not (pixels.min() >= 0 and pixels.max() <= full_scale):
                raise ValueError(
                    f"{pixels.dtype} pixels must lie between 0 and {full_scale}, but they run "
                    f"from {pixels.min():g} to {pixels.max():g}. Scale them, or pass uint8."
                )
            pixels = np.rint(pixels * (255 / full_scale)).astype(np.uint8)
        image = Image.fromarray(pixels)
    return (image if image.mode == "F" else plain_image(image)).convert("RGB")


class PretrainedFeatures(TransformerMixin, BaseEstimator):
    """Embed images with a frozen Hugging Face vision model, after its own preprocessing.

    It learns nothing from your data, so embedding once before cross-validation leaks nothing.
    It needs the ``pretrained`` extra.

    Parameters
    ----------
    name_or_folder : str or path, default="facebook/dinov2-small"
        A model on huggingface.co, or a folder written by ``save_pretrained``. Its weights must
        be safetensors.
    batch_size : int, default=16
        Images per forward pass.
    device : str, default="auto"
        "cpu", "cuda" or "cuda:N". "auto" takes a CUDA GPU where there is one.
    verbose : bool, default=True
        Show progress once a call has taken two seconds.
    """

    def __init__(
        self,
        name_or_folder: str | os.PathLike[str] = "facebook/dinov2-small",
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
        """Load the model, downloading it on first use.

        Parameters
        ----------
        X, y : object
            Ignored.

        Returns
        -------
        self
            The transformer.
        """
        _load(os.fspath(self.name_or_folder), resolve_device(self.device))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the model's pooled output or, if it has none, its first token.

        Parameters
        ----------
        X : array or sequence
            Images in any layout that the estimators take (integers to 255, or floats to 1),
            Pillow images, or paths. A sequence may mix sizes.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The features, in float32.
        """
        check_argument("PretrainedFeatures", "batch_size", self.batch_size, COUNT)
        if len(X) == 0:
            raise ValueError("X holds no images.")
        device = resolve_device(self.device)
        processor, model = _load(os.fspath(self.name_or_folder), device)
        images, features = list(X), []
        progress = tqdm(total=len(X), desc="Embedding", delay=2, disable=not self.verbose)
        with progress, torch.no_grad(), exact_kernels(device):
            for rows in gen_batches(len(images), self.batch_size):
                batch = processor([_to_rgb(image) for image in images[rows]], return_tensors="pt")
                output = model(pixel_values=batch["pixel_values"].to(device))
                pooled = getattr(output, "pooler_output", None)
                found = output.last_hidden_state[:, 0] if pooled is None else pooled
                # A view would keep every token of every image alive.
                features.append(found.flatten(1).cpu().numpy().copy())
                progress.update(len(found))
        return np.concatenate(features)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags
