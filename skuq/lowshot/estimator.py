"""What the two low-shot estimators share: their input, and one network for each fold."""

import math
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.utils import Tags, check_array, check_X_y
from sklearn.utils.validation import validate_data
from torch import Tensor

from skuq._utils.constraints import COUNT, RATE, one_of
from skuq._utils.sklearn_private import Interval
from skuq.base import NetworkEstimator, estimator, parameter
from skuq.base.validation import ARRAY_CHECKS
from skuq.heldout.folds import Folds
from skuq.lowshot import tables
from skuq.lowshot.views import Sketch
from skuq.nn.network import Model
from skuq.training.augmentation import random_shift
from skuq.training.batching import TrainingRows, in_step, to_tensor
from skuq.training.devices import one_blas_thread

_CHECKS = ARRAY_CHECKS | {"ensure_all_finite": "allow-nan"}
# The kernels of this many rows stay in the cache.
_MOST_ROWS_PER_CHUNK = 512
_USUAL_EPOCHS, _EPOCHS_WITHOUT_ROWS = 100, 20
_FEW_IMAGES, _SMALL_BATCH, _FEWEST_STEPS = 480, 32, 100


def _short_schedule(n_images: int, largest_batch: int) -> tuple[int, int]:
    """Return the epochs and the batch size. A few images need fewer passes, in small steps."""
    n_batches = math.ceil(n_images / largest_batch)
    n_epochs = np.interp(n_images, (0, _FEW_IMAGES), (_EPOCHS_WITHOUT_ROWS, _USUAL_EPOCHS))
    return math.ceil(max(n_epochs, _FEWEST_STEPS / n_batches)), math.ceil(n_images / n_batches)


@estimator
class LowShotEstimator(NetworkEstimator):
    """Base of the committees. A table may have empty cells, categories and dates."""

    max_epochs: Any = parameter(
        default="auto",
        kind='"auto" or int',
        allowed=[one_of("auto"), COUNT],
        doc='Passes over the training rows. "auto" is 100, except that the built-in ConvNet learns '
        "fewer than 600 images in down to 34 passes, with at most 32 rows per step.",
    )
    n_members: int = parameter(
        default=5,
        kind="int",
        allowed=[Interval(Integral, 2, None, closed="left")],
        doc="Networks, and so folds.",
    )
    max_shift: float = parameter(
        default=0.08,
        kind="float",
        allowed=[RATE],
        doc="Training images are moved at random by up to this share of their side. Use 0 "
        "where a shift of that size changes the label.",
    )

    # With metadata routing on, groups are never dropped on the way here.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _filled(self, X: np.ndarray) -> np.ndarray:
        self.medians_ = tables.column_medians(X)
        return tables.fill(X, self.medians_)

    def _fold_rows(
        self,
        X: np.ndarray,
        y: np.ndarray,
        folds: Folds,
        sketch: Sketch | None,
        device: torch.device,
    ) -> TrainingRows:
        """Give each network the rows outside its fold, as the sketch shows them."""
        self.sketch_ = sketch
        rows = self._training_rows(
            to_tensor(sketch(X) if sketch else X, device), to_tensor(y, device)
        )
        own_rows = [np.flatnonzero(folds.learned(fold)) for fold in range(folds.n_folds)]
        is_convnet = X.ndim > 2 and self.backbone in ("auto", "convnet")
        self.n_convnet_images_ = max(map(len, own_rows)) if is_convnet else None
        return replace(rows, member_rows=in_step([to_tensor(own, device) for own in own_rows]))

    def _schedule(self) -> tuple[int, int]:
        if self.max_epochs != "auto":
            return super()._schedule()
        if self.n_convnet_images_ is None or self.n_convnet_images_ >= _FEW_IMAGES:
            return _USUAL_EPOCHS, int(self.batch_size)
        return _short_schedule(self.n_convnet_images_, min(self.batch_size, _SMALL_BATCH))

    def _has_own_backbone(self) -> bool:
        return not isinstance(self.backbone, str)

    def _to_arrays(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        self.encoder_, encoded = tables.fit_encoder(X)
        if self.encoder_ is None:
            return validate_data(self, X, y, ensure_min_samples=2, **_CHECKS)
        validate_data(self, X.rename(columns=str), y, skip_check_array=True)
        return check_X_y(np.asarray(encoded), y, ensure_min_samples=2, **_CHECKS)

    def _to_array(self, X: Any) -> np.ndarray:
        if self.encoder_ is not None:
            return check_array(self.encoder_.transform(X), input_name="X")
        return tables.fill(validate_data(self, X, reset=False, **_CHECKS), self.medians_)

    def _predict(self, X: Any, names: Collection[str]) -> dict[str, np.ndarray]:
        with one_blas_thread():
            return super()._predict(X, names)

    def _predicts_side_by_side(self, model: Model) -> bool:
        # NumPy's work runs on one thread, whatever torch's does.
        return not self._has_own_backbone() or super()._predicts_side_by_side(model)

    def _rows_per_chunk(self) -> int:
        return min(super()._rows_per_chunk(), _MOST_ROWS_PER_CHUNK)

    def _n_networks(self) -> int:
        return int(self.n_members)

    def _network_input_shape(self) -> tuple[int, ...]:
        return (self.sketch_.width,) if self.sketch_ else self.row_shape_

    def _training_rows(self, X: Tensor, y: Tensor) -> TrainingRows:
        shift = partial(random_shift, share=self.max_shift) if X.ndim > 2 else None
        return replace(super()._training_rows(X, y), augment=shift)
