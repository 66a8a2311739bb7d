"""A committee of closed-form models and networks that calibrates itself."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skuq._utils.seeds import draw_seed
from skuq._utils.wild import tame_wild_cells
from skuq.base import Loss, NetworkClassifier, estimator, parameter
from skuq.heldout.copies import drop_copies
from skuq.heldout.decisions import DecisionsMixin
from skuq.heldout.folds import Folds, make_folds
from skuq.heldout.judgement import judge
from skuq.heldout.shares import class_shares
from skuq.lowshot import leaks
from skuq.lowshot.committee import MOST_REFERENCE_ROWS, fit_committee
from skuq.lowshot.estimator import LowShotEstimator
from skuq.lowshot.networks import memorise
from skuq.lowshot.prediction import CommitteePredictor
from skuq.lowshot.recipes import FEATURES, NETWORKS, choose_recipe
from skuq.lowshot.views import fit_sketch
from skuq.nn.losses import BalancedCrossEntropy
from skuq.nn.network import Model
from skuq.training.devices import one_blas_thread, seeded
from skuq.training.net import Net
from skuq.training.prediction import Predictor


@estimator
class LowShotClassifier(DecisionsMixin, LowShotEstimator, NetworkClassifier):
    """Calibrated probabilities and decisions, from a few rows per class.

    It is a committee of discriminants, kernels and networks, each fitted on the same folds.
    The held-out rows set the members' weights, the scale of the ``"novelty"`` measure and the
    label sets, so there is no validation set and nothing to tune. The parameters of training
    concern the networks alone. :doc:`/lowshot` explains the method and its limits.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skuq import LowShotClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = LowShotClassifier(random_state=0).fit(X[::6], y[::6])
    >>> model.predict_set(X[:1], confidence_level=0.9)
    array([[ True, False, False]])
    >>> model.predict_novel([X[0], X[0] * 10])
    array([False,  True])
    """

    class_prior: Mapping[Any, float] | Sequence[float] | None = parameter(
        default=None,
        kind="dict or sequence of float",
        allowed=[Mapping, "array-like", None],
        doc="Each class's share of the rows to be predicted, by label or in the order of "
        "``classes_``. Classes that a dict leaves out divide the rest. By default the shares "
        "are the training rows', not counting copies.",
    )

    _attribute_docs = """
        weights_ : dict
            What each member's scores are multiplied by, before they are added up.
        class_prior_ : ndarray of shape (n_classes,)
            The shares that the probabilities assume.
        class_count_ : ndarray of shape (n_classes,)
            Each class's training rows, not counting copies.
        folds_ : ndarray of shape (n_samples,)
            Each training row's fold.
        held_out_scores_ : ndarray of shape (n_samples,)
            The log probability of each training row's label under its fold's committee, as if
            all classes were equally common. It is NaN where a row could not be held out.
        held_out_novelty_ : ndarray of shape (n_samples,)
            Each training row's novelty under its fold's committee.
        """
    _has_draws = True

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the committee. Copies of a row count once.

        Parameters
        ----------
        X : array-like
            A table, or images of shape (N, H, W), (N, C, H, W) or (N, H, W, C). A table may
            have empty cells, and a DataFrame may have categories and dates too.
        y : array-like of shape (n_samples,)
            The labels.
        groups : array-like of shape (n_samples,), default=None
            The subject of each row, such as a patient or a batch. A subject's rows stay in one
            fold, so that the stated rates hold for new subjects.

        Returns
        -------
        self
            The fitted estimator.
        """
        device = self._start_fit()
        inputs, labels = self._check_training_input(X, y)
        distinct = drop_copies(inputs, labels, groups)
        if len(distinct.rows) < len(labels):
            inputs, labels = inputs[distinct.rows], labels[distinct.rows]
        inputs = tame_wild_cells(self._filled(inputs), labels)
        self.class_count_ = np.bincount(labels)
        self.class_prior_ = class_shares(self.class_prior, self.classes_, self.class_count_)

        seed = draw_seed(self.random_state)
        rng = np.random.RandomState(seed)
        folds = make_folds(labels, distinct.units, self._n_networks(), rng)
        with seeded(seed, device), one_blas_thread():
            net, held_out = self._fit_members(inputs, folds, device, rng)
        self.folds_ = folds.of_row[distinct.stand_in]
        self.held_out_scores_ = held_out[distinct.stand_in]
        self.held_out_novelty_ = self.judgement_.alarm.scores[distinct.stand_in]
        self.net_ = net
        return self

    @property
    def weights_(self) -> dict[str, float]:
        check_is_fitted(self)
        return dict(self.judgement_.pool.weights)

    def _fit_members(
        self, X: np.ndarray, folds: Folds, device: torch.device, rng: np.random.RandomState
    ) -> tuple[Net, np.ndarray]:
        has_own_backbone = self._has_own_backbone()
        references = folds.spread_subset(MOST_REFERENCE_ROWS, rng)
        sample, chunk_size = X[references], self._rows_per_chunk()
        sketch = None if has_own_backbone else fit_sketch(sample, rng)
        rows = self._fold_rows(X, folds.y, folds, sketch, device)
        model = self._make_model()
        may_know_the_rows = leaks.starts_trained(model)
        net = self._train(model, rows)

        recipe = choose_recipe(sample, folds, has_own_backbone, rng)
        seats = recipe.views, recipe.members, recipe.distances
        self.committee_ = fit_committee(sample, folds.take(references), *seats)
        scores, distances = self.committee_.held_out(X, folds, chunk_size)
        self.memory_, scores[NETWORKS], distances[FEATURES] = memorise(
            model, rows.X, folds, references, chunk_size
        )
        if may_know_the_rows:
            leaks.warn_if_too_good(scores, folds)
        self.judgement_, held_out = judge(
            scores, distances, folds, recipe.prior, recipe.signals, self.class_prior_
        )
        return net, held_out

    def _measures(self) -> tuple[str, ...]:
        return "novelty", *super()._measures()

    def _make_loss(self, n_rows: int) -> Loss:
        return BalancedCrossEntropy(torch.tensor(self.class_count_))

    def _make_predictor(self, model: Model, names: Collection[str]) -> Predictor:
        fitted = self.memory_, self.sketch_, self.committee_, self.judgement_
        return CommitteePredictor(model, *fitted, names)
