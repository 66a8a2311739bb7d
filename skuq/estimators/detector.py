"""Learn from good examples alone, and flag what is unlike them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin
from sklearn.utils import Tags, indexable
from sklearn.utils.validation import check_is_fitted

from skuq._utils.constraints import FRACTION, one_of
from skuq._utils.groups import row_digests
from skuq._utils.notes import note
from skuq._utils.parameters import check_parameters, estimator, parameter
from skuq._utils.sklearn_private import HasMethods, count_rows, take_rows
from skuq._utils.threads import one_blas_thread
from skuq.committee.crossfit import Recipe, cross_fit, look
from skuq.committee.detector_recipes import as_of_one_class, cross_fit_patches, detector_recipe
from skuq.committee.priors import Signals
from skuq.estimators.base import CommitteeEstimator
from skuq.estimators.photo_reading import MOST_PHOTOS, choose_reading
from skuq.explanation.maps import with_the_maps
from skuq.explanation.reasons import Reasons, reasons_for_flags
from skuq.explanation.results import Explanation
from skuq.heldout.decisions import NoveltyDecisions, Request
from skuq.heldout.detecting import DetectorAssessment, assess_detector, calibrate_detector
from skuq.novelty.patches import PATCHES, worst_patches
from skuq.novelty.score import FALSE_ALARM_RATE
from skuq.preprocessing.pretrained import PATCH_MODEL
from skuq.sample.labels import Split
from skuq.sample.preparation import Sample, prepare
from skuq.sample.rows import Inputs

_N_FOLDS = 10


@estimator
class LowShotDetector(OutlierMixin, CommitteeEstimator):
    """Flag rows or photos that are unlike a few good ones, at a stated rate of false alarms.

    A row is compared with the nearest good row, and each patch of a photo with the nearest patch
    of any good photo. Held-out good examples set the threshold. :doc:`/other_jobs` explains the
    method and its limits.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    offset_ : float
        ``decision_function`` is ``score_samples`` less this.
    held_out_novelty_ : ndarray of shape (n_samples,)
        Each training row's novelty, when it and its group are left out.
    held_out_maps_ : ndarray of shape (n_samples, height, width), or None
        The same for each training photo's map.
    patches_ : object or None
        The kept patches, if it compares photos.
    photo_column_ : str or None
        The column of a table that holds the photos' paths.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skuq import LowShotDetector
    >>> X, y = load_wine(return_X_y=True)
    >>> detector = LowShotDetector(random_state=0).fit(X[y == 0][:30])
    >>> detector.predict_novel([X[y == 0][-1], X[y == 2][-1]])
    array([False,  True])
    """

    encoder: Any = parameter(
        default="auto",
        kind='"auto", transformer or None',
        allowed=[one_of("auto"), HasMethods(["fit", "transform"]), None],
        doc='What turns X into numbers, as for :class:`LowShotClassifier`. For photos, "auto" is '
        f'``PretrainedFeatures("{PATCH_MODEL}")``, and such an encoder gives their patches. '
        "With None, an array of images is compared by its pixels.",
    )
    false_alarm_rate: float = parameter(
        default=FALSE_ALARM_RATE,
        kind="float",
        allowed=[FRACTION],
        doc="The share of good rows that may be flagged, on average over training sets.",
    )
    random_state: Any = parameter(
        default=None,
        kind="int or RandomState",
        allowed=["random_state"],
        doc="Fixes the folds.",
    )

    _measures = ("novelty",)

    def fit(self, X: Any, y: Any = None, groups: ArrayLike | None = None) -> Self:
        """Learn what good examples are like. Near-copies count once.

        Parameters
        ----------
        X : array-like
            Only good examples: a table; photos, as an array or as paths; a table with a column of
            such paths; or whatever the ``encoder`` takes.
        y : object
            Ignored.
        groups : array-like of shape (n_samples,), default=None
            The subject of each row, such as a part or a batch, so that the rate holds for new
            subjects. An identifier in X does the same.

        Returns
        -------
        self
            The fitted estimator.
        """
        seed, n_rows = self._start_fit(), count_rows(X)
        if isinstance(X, str) or not n_rows:
            raise ValueError("X must hold the good examples, and it has 0 sample(s).")
        self.photos_, self.encoder_, named = choose_reading(self.encoder, X)
        used, patches = np.arange(n_rows), None
        if self.photos_ and n_rows > MOST_PHOTOS:
            note(f"Of the {n_rows:,} photos, a sample of {MOST_PHOTOS:,} is learned.")
            used = np.sort(np.random.RandomState(seed).permutation(n_rows)[:MOST_PHOTOS])
            X = take_rows(indexable(X)[0], used)
        split = Split(used, used[:0], np.zeros(len(used), dtype=np.int64), None, n_rows)
        rows = Inputs(None, groups=None if named is None else named[used])
        if not self._sees_only_photos:
            rows = self._read_training(X, split)
        if self.photos_:
            means = (patches := self.photos_.patches(X)).mean(axis=(1, 2))
            both = means if rows.numbers is None else np.hstack([rows.with_gaps, means])
            numbers = means if rows.numbers is None else rows.numbers
            rows = rows._replace(numbers=numbers, with_gaps=both, identities=row_digests(both))
        sample = prepare(rows, split.y, split, groups, _N_FOLDS, seed)
        if not sample.folds.held_out.any():
            raise ValueError(
                f"The {n_rows} sample(s) are all copies or of one group, so none can be held out "
                "to set the threshold. At least 2 that differ are needed."
            )
        return self._learn(as_of_one_class(sample), patches)

    @one_blas_thread()
    def _learn(self, sample: Sample, patches: np.ndarray | None) -> Self:
        recipe = Recipe([], {}, None, {}, {}) if self._sees_only_photos else detector_recipe(sample)
        committee, out_of_fold = cross_fit(recipe, sample)
        # The folds only set the threshold. New rows are compared with all the good ones.
        whole, views = sample.part(sample.references), look(recipe.views, sample.reference_X)
        distances = {
            name: each(whole.folds, views, sample.is_time)
            for name, each in recipe.distances.items()
        }
        self.patches_: Any = None
        self.held_out_maps_ = None
        if patches is not None:
            self.patches_, maps = cross_fit_patches(patches, sample)
            out_of_fold.distances[PATCHES] = worst_patches(maps)
            recipe.signals[PATCHES] = Signals.nearest_row
        calibration = calibrate_detector(out_of_fold, sample, recipe)
        if patches is not None:
            edge = calibration.oddest_good_patches(calibration.threshold.at(self.false_alarm_rate))
            self.held_out_maps_ = sample.origin.spread(maps / edge)
        committee = replace(committee, distances=distances)
        return self._keep(sample, committee, calibration, calibration.threshold.scores)

    @property
    def photo_column_(self) -> str | None:
        check_is_fitted(self)
        return self.photos_.column if self.photos_ else None

    @property
    def offset_(self) -> float:
        return -self.novelty_threshold()

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the negated novelty: as in scikit-learn, the lower the odder.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,)
            The scores, in about the deviations of the good rows' own.
        """
        return -self._answer(X, Request(novelty=True)).novelty

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the scores, shifted so that a row below 0 is flagged.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,)
            The shifted scores.
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """Return -1 for a flagged row and 1 for any other, as in scikit-learn.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.

        Returns
        -------
        ndarray of int, of shape (n_samples,)
            The marks.
        """
        return np.where(self.predict_novel(X), -1, 1)

    def predict_decisions(self, X: Any, false_alarm_rate: float | None = None) -> NoveltyDecisions:
        """Return the novelty and the flags, from one pass over X.

        Parameters
        ----------
        X : array-like
            Rows like those given to ``fit``.
        false_alarm_rate : float, default=None
            As in :meth:`predict_novel`.

        Returns
        -------
        NoveltyDecisions
            A named tuple of ``novelty`` and ``novel``.
        """
        threshold, novelty = self.novelty_threshold(false_alarm_rate), -self.score_samples(X)
        return NoveltyDecisions(novelty, novelty > threshold)

    def predict_map(self, X: Any) -> np.ndarray:
        """Show where each photo is unlike the good ones.

        Parameters
        ----------
        X : array-like
            Photos, or rows with a photo, like those given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, height, width)
            A value for each patch, on a grid that spans the whole photo. A few patches above 1
            get the photo flagged.
        """
        check_is_fitted(self)
        if self.photos_ is None:
            raise ValueError(
                "predict_map needs a detector of photos, whose encoder is a PretrainedFeatures."
            )
        return self.photos_.compare(X, self.patches_)[1] / self._edge(None)

    def assess(self, false_alarm_rate: float | None = None) -> DetectorAssessment:
        """Say what the threshold rests on, and which training rows may not be good.

        Parameters
        ----------
        false_alarm_rate : float, default=None
            As in :meth:`predict_novel`.

        Returns
        -------
        DetectorAssessment
            It prints as a scorecard.
        """
        self.novelty_threshold(rate := false_alarm_rate or self.false_alarm_rate)
        return assess_detector(
            self.calibration_.threshold, self.held_out_novelty_, rate, self.remarks_
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    def _check_parameters(self) -> None:
        check_parameters(self)

    @property
    def _sees_only_photos(self) -> bool:
        return self.photos_ is not None and self.encoder_ is None

    def _choose_encoder(self, X: Any) -> Any:
        return self.encoder_

    def _read(self, X: Any, with_numbers: bool = True) -> Inputs:
        if self.photos_ is None:
            return super()._read(X)
        means, maps = self.photos_.compare(X, self.patches_)
        return (Inputs(means) if self._sees_only_photos else super()._read(X))._replace(
            patches=maps
        )

    def _edge(self, false_alarm_rate: float | None) -> float:
        return self.calibration_.oddest_good_patches(self.novelty_threshold(false_alarm_rate))

    def _reasons(self, decisions: Any, rates: dict[str, Any]) -> tuple[Reasons, list[Any]]:
        return partial(reasons_for_flags, decisions.novel), [()]

    def _explain(
        self,
        X: Any,
        steps: Sequence[Any],
        rows: Any,
        decisions: Any,
        rates: dict[str, Any],
        contributions: bool,
        is_filled: Any = None,
    ) -> Explanation:
        """A detector gives no answer for a cell to speak for. A photo's patches speak for it."""
        found = super()._explain(X, steps, rows, decisions, rates, False, is_filled)
        if self.photos_ is None:
            return found
        maps = self.photos_.compare(rows, self.patches_)[1] / self._edge(
            rates.get("false_alarm_rate")
        )
        return with_the_maps(found, maps, decisions.novel, self.photo_column_)
