"""Several targets at once: the rows are read once, and each target gets a regressor of its own."""

import copy
from collections.abc import Collection
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_consistent_length

from skuq._utils.parts import part
from skuq._utils.seeds import draw_seed
from skuq.committee.estimator import Request
from skuq.committee.fresh_pool import fresh_pool
from skuq.committee.inputs import Inputs
from skuq.committee.regressor import Answer, CommitteeRegressor
from skuq.committee.targets import Targets, read_targets
from skuq.heldout.regression_assessment import TargetsAssessment
from skuq.heldout.regression_pool import pool_alarm
from skuq.novelty.threshold import Alarm


@part
class JointJudgement:
    """What no one target's model can settle."""

    alarm: Alarm


class MultiTargetRegressor(CommitteeRegressor):
    """With one target it is a plain committee. With more, it joins its ``estimators_``."""

    estimators_: list[Any]
    judgement_: Any

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the members, and judge them on held-out rows. Near-copies count once.

        Parameters
        ----------
        X : array-like
            For a low-shot estimator: a table, which may have empty cells, categories and dates;
            images of shape (N, H, W), (N, C, H, W) or (N, H, W, C); or whatever its ``encoder``
            takes. For a post-hoc estimator: whatever its model takes.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets, in their own units. A skewed target needs no logarithm. None, NaN or
            ``missing_label`` marks one that a row lacks. A row that lacks all is part of the pool.
        groups : array-like of shape (n_samples,), default=None
            The subject of each row, such as a patient or a batch. A subject's rows stay in one
            fold, so that the stated rates hold for new subjects. An identifier in X does the same.

        Returns
        -------
        self
            The fitted estimator.
        """
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        shape = np.asarray(y, dtype=object).shape
        if len(shape) != 2 or shape[1] < 2:
            return super().fit(X, y, groups)
        self._check_parameters()
        check_consistent_length(X, y)
        seed = draw_seed(self.random_state)
        targets = read_targets(y, self.missing_label, np.random.RandomState(seed))
        reading = targets.to_read(X)
        inputs = self._read_training(X, reading)[0]
        place = pd.Index(reading.rows_read).get_indexer
        labelled, models = inputs.take(place(targets.labelled)), []
        unfitted = self._unfitted_models(labelled, targets.values[targets.labelled])
        for model, name, split in zip(unfitted, targets.names, targets.splits(), strict=True):
            own = inputs.take(place(split.rows_read))
            try:
                models.append(model._fit_inputs(own, split.y, split, groups, seed))
            except ValueError as error:
                error.add_note(f"This concerns the target {name!r}.")
                raise
        self.target_names_, self.n_unlabelled_ = targets.names, targets.n_unlabelled
        self.is_outdated_, self.targets_ = False, targets.values[targets.labelled]
        self.held_out_predictions_ = np.column_stack([m.held_out_predictions_ for m in models])
        self.held_out_scores_ = np.column_stack([each.held_out_scores_ for each in models])
        alarm = self._joint_alarm(models, targets, labelled)
        whole = targets.split_of_any()
        if pool := fresh_pool(inputs.take(place(whole.rows_read)), whole, groups):
            novelty = np.max([each._answer_read(pool.inputs).novelty for each in models], axis=0)
            alarm = pool_alarm(alarm, novelty, pool.evidence)
        self.estimators_, self.judgement_ = models, JointJudgement(alarm)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def assess(self, confidence_level: float = 0.9) -> Any:
        """Say how good the model is, from its held-out rows. No test set is needed.

        Parameters
        ----------
        confidence_level : float, default=0.9
            The level of the intervals whose width is reported.

        Returns
        -------
        RegressionAssessment or TargetsAssessment
            The errors, the intervals' width and suspect targets; with several targets, those of
            each. It prints as a scorecard.
        """
        if not self._has_several_targets:
            return self._assess(confidence_level)
        found = [each.assess(confidence_level) for each in self.estimators_]
        return TargetsAssessment(dict(zip(self.target_names_, found, strict=True)))

    @property
    def _has_several_targets(self) -> bool:
        return "estimators_" in vars(self)

    def _unfitted_models(self, labelled: Inputs, Y: np.ndarray) -> list[Any]:
        """Return a model for each target. They share this one's encoder."""
        return [copy.copy(self) for _ in Y.T]

    def _joint_alarm(self, models: list[Any], targets: Targets, labelled: Inputs) -> Alarm:
        """A row is as novel as any target's model finds it, so that needs its own threshold."""
        scores = np.column_stack([each.held_out_novelty_[targets.labelled] for each in models])
        evidence = np.ones(len(scores))
        for model, own in zip(models, scores.T, strict=True):
            evidence = np.fmin(evidence, model.held_out_evidence_[targets.labelled])
            if len(unseen := np.flatnonzero(np.isnan(own))):
                own[unseen] = model._answer_read(labelled.take(unseen)).novelty
        self.held_out_novelty_ = np.full(len(targets.values), np.nan)
        self.held_out_novelty_[targets.labelled] = scores.max(axis=1)
        return Alarm(scores.max(axis=1), evidence)

    def _answer(self, X: Any, request: Request = Request()) -> Any:  # noqa: B008
        if not self._has_several_targets:
            return super()._answer(X, request)
        inputs = self._read_for_each(X, self.estimators_, not request.is_plain)
        answers = [
            model._answer_inputs(each, request)
            for model, each in zip(self.estimators_, inputs, strict=True)
        ]
        by_field: list[Any] = [
            None if each[0] is None else np.stack(each, 1) for each in zip(*answers, strict=True)
        ]
        found = Answer(*by_field)
        return found._replace(novelty=found.novelty.max(axis=1)) if request.novelty else found

    def _predict(self, X: Any, names: Collection[str]) -> dict[str, np.ndarray]:
        found = super()._predict(X, names)
        if not self._has_several_targets:
            return found
        spreads = [each.judgement_.target_spread or 1 for each in self.estimators_]
        for name in {"total", "epistemic", "aleatoric"} & set(names):
            found[name] = np.sqrt(np.square(found[name] / spreads).mean(axis=1))
        return found
