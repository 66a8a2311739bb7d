"""One skorch-trained network for each fold, as a member."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import Tensor

from skuq._utils.constraints import COUNT, RATE, one_of
from skuq._utils.sklearn_private import Interval
from skuq.base import Loss, NetworkClassifier, NetworkEstimator, estimator, parameter
from skuq.base.settings import NetworkSettings
from skuq.committee.crossfit import HeldOut, Member, Opinion, Seen, Training
from skuq.committee.recipes import FEATURES
from skuq.committee.views.tables import Sketch, fit_sketch, sketch_columns
from skuq.heldout.warps import Warp
from skuq.nn.familiarity import Memory, cut_networks, prepare
from skuq.nn.losses import BalancedCrossEntropy, SquaredError
from skuq.nn.network import Model
from skuq.training.augmentation import random_shift
from skuq.training.batching import TrainingRows, in_step, to_tensor
from skuq.training.devices import seeded
from skuq.training.net import RegressorNet
from skuq.training.prediction import work_in_chunks

_USUAL_EPOCHS, _EPOCHS_WITHOUT_ROWS = 100, 20
_FEW_IMAGES, _SMALL_BATCH, _FEWEST_STEPS = 480, 32, 100
# A classifier's networks earn weight only with dozens of rows per class, and hundreds in all.
_ROWS_OF_A_CLASS, _EPOCHS_BY_CLASS = (5, 15, 50), (2, 4, 40)
_ROWS_OF_A_TABLE, _EPOCHS_ON_A_TABLE = (100, 250, 500, 1000, 3000), (6, 40, 40, 12, 25)
# Comparing features with more rows would take most of a prediction's time.
_MOST_ROWS_REMEMBERED = 250
# Longer training makes a regressor more accurate only from several hundred rows on.
_ROWS_OF_A_REGRESSOR, _EPOCHS_OF_A_REGRESSOR = (80, 400, 500, 1000), (25, 12, 12, _USUAL_EPOCHS)


def _short_schedule(n_images: int, largest_batch: int) -> tuple[int, int]:
    """Return the epochs and the batch size. A few images need fewer passes, in small steps."""
    n_batches = math.ceil(n_images / largest_batch)
    n_epochs = np.interp(n_images, (0, _FEW_IMAGES), (_EPOCHS_WITHOUT_ROWS, _USUAL_EPOCHS))
    return math.ceil(max(n_epochs, _FEWEST_STEPS / n_batches)), math.ceil(n_images / n_batches)


@estimator
class FoldSettings(NetworkSettings):
    """The parameters that a low-shot estimator hands to its networks."""

    max_epochs: Any = parameter(
        default="auto",
        kind='"auto" or int',
        allowed=[one_of("auto"), COUNT],
        doc='Passes over the training rows. "auto" is 100, with two exceptions. The built-in MLP '
        "takes fewer on a table: 2 to 40 in a classifier, and down to 12 in a regressor of under "
        "1,000 rows. The built-in ConvNet learns fewer than 600 images in down to 34 passes, with "
        "at most 32 rows per step.",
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

    def _has_own_backbone(self) -> bool:
        return not isinstance(self.backbone, str)


@estimator
class FoldNetworks(FoldSettings, NetworkEstimator):
    """Each network learns the rows outside its fold, and remembers their features."""

    def seat(self, training: Training, seen: Seen) -> tuple[Member, HeldOut]:
        """Train the networks."""
        device, X, folds = self._start_fit(), training.X, training.folds
        self.row_shape_, targets = X.shape[1:], self._encode_target(training.y)
        self.sketch_ = (
            None if self._has_own_backbone() else self._sketch(seen["input"], training.rng)
        )
        own_rows = [np.flatnonzero(folds.learned(fold)) for fold in range(folds.n_folds)]
        is_convnet = X.ndim > 2 and self.backbone in ("auto", "convnet")
        self.n_convnet_images_ = max(map(len, own_rows)) if is_convnet else None
        with seeded(training.seed, device):
            rows = self._training_rows(self._inputs(X, device), to_tensor(targets, device))
            rows = replace(rows, member_rows=in_step([to_tensor(own, device) for own in own_rows]))
            model = self._make_model()
            self.started_trained_ = _starts_trained(model)
            net = self._train(model, rows)
            outputs, distances = self._memorise(model, rows.X, training)
        self.net_, scores = net, self._to_scores(outputs)
        return self, lambda _, rows, fold: Opinion(scores[rows], None, {FEATURES: distances[rows]})

    def opinion(self, seen: Seen, by_fold: bool) -> Opinion:
        """Return the networks' mean. It must be called from :meth:`work`."""
        model = self.net_.module_
        inputs = self._inputs(seen["input"], model.scaler.gain.device)
        outputs, distances = (each.cpu().numpy() for each in prepare(model, self.memory_)(inputs))
        scores = self._to_scores(outputs.mean(axis=0))
        return Opinion(scores, outputs, {FEATURES: distances.mean(axis=0)})

    def work(self, on_rows: Callable[[slice], None], n_rows: int, chunk_size: int) -> None:
        """Call a function on chunks of rows, on all cores and with torch set up to predict."""
        model = self.net_.module_.eval()
        # NumPy's work runs on one thread, whatever torch's does.
        side_by_side = not self._has_own_backbone() or self._predicts_side_by_side(model)
        work_in_chunks(lambda: on_rows, n_rows, chunk_size, model.scaler.gain.device, side_by_side)

    def _sketch(self, X: np.ndarray, rng: np.random.RandomState) -> Sketch | None:
        return fit_sketch(X, rng)

    def _to_scores(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def _inputs(self, X: np.ndarray, device: torch.device) -> Tensor:
        return to_tensor(self.sketch_(X) if self.sketch_ else X, device)

    @torch.no_grad()
    def _memorise(
        self, model: Model, X: Tensor, training: Training
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's outputs and distance under its own fold's network.

        A row that was not held out is not its own neighbour, so its distance is to other classes:
        too large, which errs towards fewer false alarms.
        """

        def chunks(rows: np.ndarray) -> list[np.ndarray]:
            size = self._rows_per_chunk()
            return [rows[part] for part in gen_batches(len(rows), size)] if len(rows) else []

        folds, references = training.folds, training.references
        if len(self.row_shape_) == 1 and not self._has_own_backbone():
            rng = np.random.RandomState(training.seed)
            references = references[
                folds.take(references).spread_subset(_MOST_ROWS_REMEMBERED, rng)
            ]
        self.memory_: list[np.ndarray] = []
        outputs, distances = np.empty((len(X), self._n_outputs())), np.empty(len(X))
        for fold, network in enumerate(cut_networks([each]) for each in model.networks):
            kept = references[folds.learned(fold)[references]]
            known = torch.cat([network.features(model.scaler(X[part]))[0] for part in chunks(kept)])
            memory = Memory([known.float()])
            self.memory_.append(known.float().cpu().numpy())
            for part in chunks(np.flatnonzero(folds.of_row == fold)):
                features = network.features(model.scaler(X[part]))
                same_unit = to_tensor(folds.units[part, None] == folds.units[kept], X.device)
                trust, distance = memory.judge(features, same_unit)
                outputs[part] = (network.outputs(features) * trust)[0].cpu().numpy()
                distances[part] = distance[0].cpu().numpy()
        return outputs, distances

    def _schedule(self) -> tuple[int, int]:
        if self.max_epochs != "auto":
            return super()._schedule()
        if self.n_convnet_images_ is None or self.n_convnet_images_ >= _FEW_IMAGES:
            return _USUAL_EPOCHS, int(self.batch_size)
        return _short_schedule(self.n_convnet_images_, min(self.batch_size, _SMALL_BATCH))

    def _n_networks(self) -> int:
        return int(self.n_members)

    def _network_input_shape(self) -> tuple[int, ...]:
        return (self.sketch_.width,) if self.sketch_ else self.row_shape_

    def _training_rows(self, X: Tensor, y: Tensor) -> TrainingRows:
        shift = partial(random_shift, share=self.max_shift) if X.ndim > 2 else None
        return replace(super()._training_rows(X, y), augment=shift)


@estimator
class FoldClassifiers(FoldNetworks, NetworkClassifier):
    """They score the classes as if all were equally common."""

    def _encode_target(self, y: np.ndarray) -> np.ndarray:
        self.classes_, self.class_count_ = np.unique(y, return_counts=True)
        return y

    def _schedule(self) -> tuple[int, int]:
        if self.max_epochs != "auto" or self._has_own_backbone() or len(self.row_shape_) > 1:
            return super()._schedule()
        n_epochs = min(
            np.interp(self.class_count_.mean(), _ROWS_OF_A_CLASS, _EPOCHS_BY_CLASS),
            np.interp(self.class_count_.sum(), _ROWS_OF_A_TABLE, _EPOCHS_ON_A_TABLE),
        )
        return round(n_epochs), int(self.batch_size)

    def _make_loss(self, n_rows: int) -> Loss:
        return BalancedCrossEntropy(torch.tensor(self.class_count_))


@estimator
class FoldRegressors(FoldNetworks):
    """They learn the standardised target under a warp, and answer in its own units."""

    _net_class = RegressorNet

    def under(self, warp: Warp) -> "FoldRegressors":
        """Set the warp, before the networks are seated."""
        self.warp_ = warp
        return self

    def _sketch(self, X: np.ndarray, rng: np.random.RandomState) -> Sketch | None:
        return None if X.ndim > 2 else sketch_columns(X, rng)

    def _encode_target(self, y: np.ndarray) -> np.ndarray:
        warped, self.n_rows_ = self.warp_(y), len(y)
        self.centre_, self.spread_ = float(warped.mean()), float(warped.std())
        return ((warped - self.centre_) / (self.spread_ or 1)).astype(np.float32)

    def _schedule(self) -> tuple[int, int]:
        if self.max_epochs != "auto" or self._has_own_backbone() or len(self.row_shape_) > 1:
            return super()._schedule()
        n_epochs = np.interp(self.n_rows_, _ROWS_OF_A_REGRESSOR, _EPOCHS_OF_A_REGRESSOR)
        return round(n_epochs), int(self.batch_size)

    def _to_scores(self, outputs: np.ndarray) -> np.ndarray:
        return self.warp_.inverse(self.centre_ + self.spread_ * outputs)

    def _n_outputs(self) -> int:
        return 1

    def _make_likelihood(self) -> Loss:
        return SquaredError()


def _starts_trained(model: Model) -> bool:
    """Tell whether fresh networks share a weight matrix, so that it was given and not drawn."""
    first, second = (network.backbone.parameters() for network in model.networks[:2])
    return any(
        one.ndim > 1 and torch.equal(one, other) for one, other in zip(first, second, strict=False)
    )
