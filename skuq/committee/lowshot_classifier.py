"""A committee of closed-form models and networks that calibrates itself."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_regressor

from skuq._utils.constraints import one_of
from skuq._utils.filled import count_empty, unless_filled
from skuq._utils.parameters import estimator, parameter
from skuq.committee import leaks
from skuq.committee.classifier import Answer, CommitteeClassifier, ErrorRate
from skuq.committee.crossfit import Committee, Seen, Training, look
from skuq.committee.estimator import Request
from skuq.committee.inputs import Inputs
from skuq.committee.lowshot import LowShotEstimator
from skuq.committee.members.names import name_vectors
from skuq.committee.members.networks import FoldClassifiers
from skuq.committee.members.wrapped import wrap_classifier
from skuq.committee.recipes import FEATURES, NETWORKS, Recipe, choose_recipe
from skuq.committee.unlabelled import NAMES, POOL, with_the_names, with_the_pool
from skuq.heldout.folds import Folds
from skuq.heldout.growth import share_of_errors_to_gain
from skuq.heldout.judgement import Arrays, Opinions
from skuq.heldout.weights import Challenger, WeightPrior
from skuq.preprocessing import TableEncoder

_FURTHER_MEMBER = Challenger(WeightPrior(0.7, spread=1.2), shares_left=(1, 0.1), log_odds=-2)
# One sure mistake of a further member must not outweigh all that it gets right.
_SMALLEST_PROBABILITY = 0.01


@estimator
class LowShotClassifier(CommitteeClassifier, LowShotEstimator):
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
        "are estimated from the pool or, without one, are the training rows'.",
    )
    costs: Mapping[Any, float] | None = parameter(
        default=None,
        kind="dict",
        allowed=[Mapping, None],
        doc="What it costs to miss a case of each class; those left out cost 1. The predicted "
        "label is the one of least expected cost. Probabilities, sets and rates mean the same.",
    )
    class_names: Mapping[Any, str] | str | None = parameter(
        default="auto",
        kind='"auto", dict or None',
        allowed=[one_of("auto"), Mapping, None],
        doc="With an encoder that can embed texts, the labels' own words are a member. A dict "
        "gives better descriptions of some or all labels, and None leaves the names out.",
    )
    class_embeddings: Mapping[Any, ArrayLike] | None = parameter(
        default=None,
        kind="dict",
        allowed=[Mapping, None],
        doc="A vector for each label, in the space of the encoded rows, in place of its name.",
    )

    _attribute_docs = """
        classes_ : ndarray of shape (n_classes,)
            The labels, in the order of ``predict_proba``'s columns.
        weights_ : dict
            What each member's scores are multiplied by, before they are added up.
        class_prior_ : ndarray of shape (n_classes,)
            The shares that the probabilities assume.
        class_count_ : ndarray of shape (n_classes,)
            Each class's training rows, not counting copies.
        held_out_scores_ : ndarray of shape (n_samples,)
            The log probability of each training row's label under its fold's committee, as if
            all classes were equally common. It is NaN where a row could not be held out.
        """

    def _encode_target(self, inputs: Inputs, y: np.ndarray) -> np.ndarray:
        codes = super()._encode_target(inputs, y)
        self.name_vectors_ = name_vectors(
            self.classes_, self.class_names, self.class_embeddings, self.encoder_, self.row_shape_
        )
        return codes

    def _recipe(self, training: Training) -> tuple[Training, Recipe]:
        recipe = choose_recipe(training, self._has_own_backbone())
        recipe = with_the_names(with_the_pool(recipe, training), training, self.name_vectors_)
        members = dict(recipe.members)
        if not self._is_a_stand_in:
            members[NETWORKS] = self._new_networks(FoldClassifiers).seat
        else:
            del recipe.prior.weights[NETWORKS], recipe.signals[FEATURES]
        further = self._further_members([*members, *recipe.signals, POOL, NAMES], training.seed)
        for name, each in further.items():
            if is_regressor(each):
                raise ValueError(f"The member {name!r} in estimators is not a classifier.")
            members[name] = wrap_classifier(each, False, training, _SMALLEST_PROBABILITY)
        challengers = {**recipe.prior.challengers, **dict.fromkeys(further, _FURTHER_MEMBER)}
        prior = recipe.prior._replace(challengers=challengers)
        return training, recipe._replace(members=members, prior=prior)

    def _share_to_gain(self, training: Training, recipe: Recipe, held_out: Arrays) -> float:
        """One member speaks for the committee: the kernel, where there is one."""
        name = "kernel" if "kernel" in recipe.members else next(iter(recipe.members))
        seat: Any = recipe.members[name]
        folds = training.folds.take(training.references)
        rows = cache(lambda: look(recipe.views, training.reference_X)[seat.view])

        def probe(learned: np.ndarray, judged: np.ndarray) -> np.ndarray:
            model = seat.fit(rows()[learned], folds.y[learned], np.ones(learned.sum(), dtype=bool))
            return model(rows()[judged]).argmax(axis=1)

        return share_of_errors_to_gain(probe, held_out[name][training.references].argmax(1), folds)

    def _check_held_out(self, committee: Committee, held_out: Opinions, folds: Folds) -> None:
        networks: Any = committee.members.get(NETWORKS)
        if networks and networks.started_trained_:
            leaks.warn_if_too_good(held_out.scores, folds)

    def _decide(self, X: Any, request: Request, error_rate: ErrorRate) -> Answer:
        found = super()._decide(X, request, error_rate)
        if self.encoder_ is None or isinstance(self.encoder_, TableEncoder):
            return found
        if not np.any(n_empty := count_empty(X)):
            return found
        is_filled = n_empty > count_empty(self.encoder_.transform(X))
        return found._replace(accept=found.accept & unless_filled(is_filled))

    def _measures(self) -> tuple[str, ...]:
        return "novelty", "entropy", "max_prob", "expected_entropy", "mutual_information"

    def _positions(self, seen: Seen) -> np.ndarray:
        views = [seen[name] for name in ("direction", "columns", "texture") if name in seen]
        return views[0] if views else super()._positions(seen)
