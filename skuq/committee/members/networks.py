"""One skorch-trained network for each fold, as a member."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import Tensor

from skuq.base import Loss, NetworkClassifier, NetworkEstimator, estimator
from skuq.committee.crossfit import (
    FEATURES,
    NETWORKS,
    PROCESSES,
    Committee,
    Member,
    OutOfFold,
    Output,
    Outputs,
    Views,
)
from skuq.committee.views.tables import Sketch, fit_sketch, sketch_columns
from skuq.committee.warps import Warp
from skuq.nn.familiarity import Memory, cut_networks, prepare
from skuq.nn.losses import BalancedCrossEntropy, SquaredError
from skuq.nn.network import Model
from skuq.sample.preparation import Sample
from skuq.training.augmentation import random_shift
from skuq.training.batching import TrainingRows, in_step, to_tensor
from skuq.training.devices import seeded
from skuq.training.net import RegressorNet
from skuq.training.prediction import work_in_chunks

_USUAL_EPOCHS, _EPOCHS_WITHOUT_ROWS = 100, 20
# With more, a classifier's networks only grow surer of a table's rows.
_EPOCHS_ON_A_TABLE = 25
_FEW_IMAGES, _SMALL_BATCH, _FEWEST_STEPS = 480, 32, 100
# Comparing features with more rows would take most of a prediction's time.
_MOST_ROWS_REMEMBERED = 250
# Held-out errors of networks that have seen the rows, as a share of the best other member's.
_SHARE_OF_ERRORS_LEFT, _FEWEST_ERRORS_TO_COMPARE = 0.25, 3


def _short_schedule(n_images: int, largest_batch: int) -> tuple[int, int]:
    """Return the epochs and the batch size. A few images need fewer passes, in small steps."""
    n_batches = math.ceil(n_images / largest_batch)
    n_epochs = np.interp(n_images, (0, _FEW_IMAGES), (_EPOCHS_WITHOUT_ROWS, _USUAL_EPOCHS))
    return math.ceil(max(n_epochs, _FEWEST_STEPS / n_batches)), math.ceil(n_images / n_batches)


@estimator
class FoldNetworks(NetworkEstimator):
    """Each network learns the rows outside its fold, and remembers their features."""

    # As a low-shot estimator declares and checks them.
    max_epochs: Any = "auto"
    n_members: int = 5
    max_shift: float = 0.08

    def has_own_backbone(self) -> bool:
        return not isinstance(self.backbone, str)

    def learn(self, sample: Sample, views: Views) -> tuple[Member, OutOfFold]:
        """Train the networks."""
        device, X, folds = self._start_fit(), sample.X, sample.folds
        self.row_shape_, targets = X.shape[1:], self._encode_target(sample.y)
        self.sketch_ = None if self.has_own_backbone() else self._sketch(views["input"], sample.rng)
        own_rows = [np.flatnonzero(folds.learned(fold)) for fold in range(folds.n_folds)]
        is_convnet = X.ndim > 2 and self.backbone in ("auto", "convnet")
        self.n_convnet_images_ = max(map(len, own_rows)) if is_convnet else None
        with seeded(sample.seed, device):
            rows = self._training_rows(self._inputs(X, device), to_tensor(targets, device))
            rows = replace(rows, member_rows=in_step([to_tensor(own, device) for own in own_rows]))
            model = self._make_model()
            self.started_trained_ = _starts_trained(model)
            net = self._train(model, rows)
            outputs, distances = self._memorise(model, rows.X, sample)
        self.net_, scores = net, self._to_scores(outputs)
        return self, lambda _, rows, fold: Output(scores[rows], None, {FEATURES: distances[rows]})

    def output(self, views: Views, by_fold: bool) -> Output:
        """Return the networks' mean. It must be called from :meth:`work`."""
        model = self.net_.module_
        inputs = self._inputs(views["input"], model.scaler.gain.device)
        outputs, distances = (each.cpu().numpy() for each in prepare(model, self.memory_)(inputs))
        scores = self._to_scores(outputs.mean(axis=0))
        return Output(scores, outputs, {FEATURES: distances.mean(axis=0)})

    def work(self, on_rows: Callable[[slice], None], n_rows: int, chunk_size: int) -> None:
        """Call a function on chunks of rows, on all cores and with torch set up to predict."""
        model = self.net_.module_.eval()
        # NumPy's work runs on one thread, whatever torch's does.
        side_by_side = not self.has_own_backbone() or self._predicts_side_by_side(model)
        work_in_chunks(lambda: on_rows, n_rows, chunk_size, model.scaler.gain.device, side_by_side)

    def _sketch(self, X: np.ndarray, rng: np.random.RandomState) -> Sketch | None:
        return fit_sketch(X, rng)

    def _to_scores(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def _inputs(self, X: np.ndarray, device: torch.device) -> Tensor:
        return to_tensor(self.sketch_(X) if self.sketch_ else X, device)

    @torch.no_grad()
    def _memorise(self, model: Model, X: Tensor, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's outputs and distance under its own fold's network.

        A row that was not held out is not its own neighbour, so its distance is to other classes:
        too large, which errs towards fewer false alarms.
        """

        def chunks(rows: np.ndarray) -> list[np.ndarray]:
            size = self._rows_per_chunk()
            return [rows[part] for part in gen_batches(len(rows), size)] if len(rows) else []

        folds, references = sample.folds, sample.references
        if len(self.row_shape_) == 1 and not self.has_own_backbone():
            rng = np.random.RandomState(sample.seed)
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
        if self.max_epochs != "auto" or self.has_own_backbone() or len(self.row_shape_) > 1:
            return super()._schedule()
        return _EPOCHS_ON_A_TABLE, int(self.batch_size)

    def _make_loss(self, n_rows: int) -> Loss:
        return BalancedCrossEntropy(torch.tensor(self.class_count_))


@estimator
class FoldRegressors(FoldNetworks):
    """They learn the standardised target under a warp, and answer in its own units."""

    _net_class = RegressorNet

    def under(self, warp: Warp) -> "FoldRegressors":
        """Set the warp, before the networks learn."""
        self.warp_ = warp
        return self

    def _sketch(self, X: np.ndarray, rng: np.random.RandomState) -> Sketch | None:
        return None if X.ndim > 2 else sketch_columns(X, rng)

    def _encode_target(self, y: np.ndarray) -> np.ndarray:
        warped = self.warp_(y)
        self.centre_, self.spread_ = float(warped.mean()), float(warped.std())
        return ((warped - self.centre_) / (self.spread_ or 1)).astype(np.float32)

    def _to_scores(self, outputs: np.ndarray) -> np.ndarray:
        return self.warp_.inverse(self.centre_ + self.spread_ * outputs)

    def _n_outputs(self) -> int:
        return 1

    def _make_likelihood(self) -> Loss:
        return SquaredError()


def warn_of_a_leak(committee: Committee, out_of_fold: Outputs, sample: Sample) -> None:
    """Warn if a given backbone is nearly always right, and no other member comes close."""
    networks, scores, is_held = (
        committee.members[NETWORKS],
        out_of_fold.scores,
        sample.folds.held_out,
    )
    if not networks.started_trained_:
        return
    if isinstance(networks, FoldRegressors):
        centres = networks.warp_(scores[NETWORKS][:, 0]), scores[PROCESSES][:, 0]
        own, other = (np.abs(each - networks.warp_(sample.y)).mean() for each in centres)
        is_leak = own < _SHARE_OF_ERRORS_LEFT * other
    else:
        errors = {
            name: (each.argmax(1) != sample.y)[is_held].sum() for name, each in scores.items()
        }
        own, other = errors.pop(NETWORKS), min(errors.values())
        is_leak = own <= _SHARE_OF_ERRORS_LEFT * other and other >= _FEWEST_ERRORS_TO_COMPARE
    if is_leak:
        warnings.warn(
            f"The networks' held-out errors are {own / other:.0%} of the best other member's. If "
            "the backbone was trained on any of these rows, they are not held out, and the model "
            "will be too sure. Fit on rows that the backbone has never seen, or pass a factory of "
            "untrained backbones.",
            UserWarning,
            stacklevel=5,
        )


def _starts_trained(model: Model) -> bool:
    """Tell whether fresh networks share a weight matrix, so that it was given and not drawn."""
    first, second = (network.backbone.parameters() for network in model.networks[:2])
    return any(
        one.ndim > 1 and torch.equal(one, other) for one, other in zip(first, second, strict=False)
    )
