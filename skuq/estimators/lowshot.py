"""Committees of skuq's own members, which calibrate themselves."""

from collections.abc import Mapping, Sequence
from itertools import product
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skuq._utils.constraints import COUNT, RATE, one_of
from skuq._utils.network_settings import NetworkSettings
from skuq._utils.parameters import check_parameters, estimator, parameter, same_as, with_default
from skuq._utils.sklearn_private import Composition, HasMethods, Interval
from skuq.committee.crossfit import NETWORKS, PROCESSES, Recipe, cross_fit
from skuq.committee.members.names import name_vectors
from skuq.committee.recipes import lowshot_recipe
from skuq.committee.regression_recipes import lowshot_regression_recipe
from skuq.estimators.base import CommitteeEstimator
from skuq.estimators.classifier import CommitteeClassifier
from skuq.estimators.photo_reading import PhotoReader, try_patches
from skuq.estimators.regressor import CommitteeRegressor
from skuq.heldout.calibration import Stakes, calibrate
from skuq.heldout.intervals import calibrate_intervals
from skuq.heldout.predictor import Predictor
from skuq.sample.preparation import Sample
from skuq.sample.rows import Inputs

# Setting any of these asks for networks. The others only say where and how they would run.
_OF_THE_NETWORKS = (
    *("backbone", "hidden_layer_sizes", "standardize", "max_epochs", "batch_size", "lr"),
    *("weight_decay", "callbacks", "n_members"),
)


@estimator
class LowShotEstimator(CommitteeEstimator, Composition):
    """What the two share: their input, their networks' parameters, and further members."""

    backbone: Any = same_as(NetworkSettings, "backbone")
    hidden_layer_sizes: Any = same_as(NetworkSettings, "hidden_layer_sizes")
    standardize: bool = same_as(NetworkSettings, "standardize")
    max_epochs: Any = parameter(
        default="auto",
        kind='"auto" or int',
        allowed=[one_of("auto"), COUNT],
        doc='Passes over the training rows. "auto" is 100, with two exceptions. The built-in MLP '
        "of a classifier takes 25 on a table. The built-in ConvNet learns fewer than 600 images "
        "in down to 34 passes, with at most 32 rows per step.",
    )
    batch_size: int = same_as(NetworkSettings, "batch_size")
    lr: float = same_as(NetworkSettings, "lr")
    weight_decay: float = same_as(NetworkSettings, "weight_decay")
    device: Any = same_as(NetworkSettings, "device")
    callbacks: Sequence[Any] | None = same_as(NetworkSettings, "callbacks")
    random_state: Any = same_as(NetworkSettings, "random_state")
    verbose: int = same_as(NetworkSettings, "verbose")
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
    estimators: Sequence[tuple[str, Any]] | None = parameter(
        default=None,
        kind="list of (str, estimator)",
        allowed=[list, tuple, None],
        doc="Further members. Each is cloned, learns from the encoded rows, and gets a weight only "
        "if the held-out rows call for it. Their parameters are reached as ``name__parameter``.",
    )
    encoder: Any = parameter(
        default="auto",
        kind='"auto", transformer or None',
        allowed=[one_of("auto"), HasMethods(["fit", "transform"]), None],
        doc="What turns X into numbers, such as a ``TableEncoder`` with your settings, or "
        '``PretrainedFeatures`` for texts or image paths. It is cloned. "auto" is a '
        "``TableEncoder`` for a DataFrame that holds more than plain measurements.",
    )
    missing_label: Any = parameter(
        default=None,
        kind="label",
        allowed=[Real, str, None],
        doc="A value of y, such as -1, that marks a row without a label. None and NaN always do.",
    )

    _attribute_docs = (
        NetworkSettings._attribute_docs.rstrip()
        + """
        n_unlabelled_ : int
            The rows of the pool. In the attributes with an entry for each row, they have NaN or -1.
        encoder_ : transformer or None
            The fitted encoder.
        deciding_column_ : str or None
            A column that alone nearly gives the target, which the scorecard then names.
        folds_ : ndarray of shape (n_samples,)
            Each training row's fold.
        held_out_novelty_ : ndarray of shape (n_samples,)
            Each training row's novelty under its fold's committee.
        """
    )

    @property
    def net_(self) -> Any:
        check_is_fitted(self)
        if len(self._models) > 1:
            raise AttributeError("With several targets, each of estimators_ has its own net_.")
        if NETWORKS not in self.committee_.members:
            raise AttributeError(
                "This committee has no networks, and so no net_. To seat them, set a parameter of "
                "theirs, such as max_epochs."
            )
        return self.committee_.members[NETWORKS].net_

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters.

        Parameters
        ----------
        deep : bool, default=True
            Whether to add those of the encoder and of the further members.

        Returns
        -------
        dict
            The parameters by name.
        """
        # A member may share a parameter's name, as "lr" does. The bare name is the parameter's.
        return self._get_params("estimators", deep) | super().get_params(deep=False)

    def set_params(self, **params: Any) -> Self:
        """Set parameters.

        Parameters
        ----------
        **params : dict
            Any that :meth:`get_params` lists.

        Returns
        -------
        self
            The estimator.
        """
        own = self._get_param_names()
        for name in filter(params.__contains__, own):
            setattr(self, name, params.pop(name))
        members = self.estimators if isinstance(self.estimators, list | tuple) else ()
        for key, (name, member) in product(list(params), members):
            if name in own and key.startswith(f"{name}__"):
                member.set_params(**{key.removeprefix(f"{name}__"): params.pop(key)})
        return self._set_params("estimators", **params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    def _check_parameters(self) -> None:
        check_parameters(self)
        if str(self.device) not in ("auto", "cpu"):
            from skuq.training.devices import resolve_device  # It needs torch.

            resolve_device(self.device)
        for entry in self.estimators or ():
            is_a_pair = isinstance(entry, tuple | list) and len(entry) == 2
            if not (is_a_pair and isinstance(entry[0], str) and hasattr(entry[1], "fit")):
                raise ValueError(
                    f"estimators must hold pairs of a name and an estimator, but holds {entry!r}."
                )
        names = [name for name, _ in self.estimators or ()]
        if len(set(names)) < len(names) or any("__" in name for name in names):
            raise ValueError(f"The names in estimators are not unique, or hold '__': {names}.")

    @property
    def _cv(self) -> int:
        return int(self.n_members)

    def _networks(self, sample: Sample) -> dict[str, Any] | None:
        """Return the networks' settings, if they are to sit."""
        own, usual = self.get_params(deep=False), type(self).__dataclass_fields__
        is_set = (
            not (np.ndim(own[name]) == 0 and own[name] == usual[name].default)
            for name in _OF_THE_NETWORKS
        )
        if sample.X.ndim == 2 and len(sample.references) == len(sample.X) and not any(is_set):
            return None
        return {
            name: own[name]
            for name in (*_OF_THE_NETWORKS, "max_shift", "device", "verbose", "random_state")
        }

    def _further_members(self, seed: int) -> dict[str, Any]:
        """Return clones of the user's estimators. Those without a seed get this one."""
        found = {name: clone(given) for name, given in self.estimators or ()}
        for name, each in found.items():
            if is_regressor(each) if is_classifier(self) else is_classifier(each):
                task = "classifier" if is_classifier(self) else "regressor"
                raise ValueError(f"The member {name!r} in estimators is not a {task}.")
            for key, value in each.get_params().items():
                if key.rpartition("__")[2] == "random_state" and value is None:
                    each.set_params(**{key: seed})
        return found


@estimator
class LowShotClassifier(LowShotEstimator, CommitteeClassifier):
    """Calibrated probabilities and decisions, from a few rows per class.

    It is a committee of discriminants and kernels, each fitted on the same folds.
    The held-out rows set the members' weights, the scale of the ``"novelty"`` measure and the
    label sets, so there is no validation set and nothing to tune. Networks join for images,
    for large tables, and if you set a parameter of theirs. Photos' patches join where they find
    small defects that whole photos hide. :doc:`/lowshot` explains the method and its limits.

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
        "label is the one of least expected cost. Probabilities, sets and rates mean the same. "
        "With several labels for a row, this and ``class_prior`` go by the labels' names.",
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
            The labels, in the order of ``predict_proba``'s columns. With several labels for a
            row, it holds [0, 1] for each.
        estimators_ : list of LowShotClassifier
            Only with several labels: each one's own model, which takes the same X.
        target_names_ : list of str
            Only with several labels: the names of y's columns, or their positions.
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

    _measures = "novelty", "entropy", "max_prob", "expected_entropy", "mutual_information"

    def _recipe(self, sample: Sample) -> Recipe:
        self.name_vectors_ = name_vectors(
            self.classes_, self.class_names, self.class_embeddings, self.encoder_, self.row_shape_
        )
        further = self._further_members(sample.seed)
        return lowshot_recipe(sample, self._networks(sample), further, self.name_vectors_)

    def _with_the_input(self, X: Any, sample: Sample, recipe: Recipe) -> tuple[Sample, Recipe]:
        sample, recipe, self.patches_ = try_patches(self.encoder_, X, sample, recipe)
        return sample, recipe

    def _read(self, X: Any, with_numbers: bool = True) -> Inputs:
        rows = super()._read(X)
        if by_class := getattr(self, "patches_", None):
            return rows._replace(patches=PhotoReader(self.encoder_, None).evidence(X, by_class))
        return rows

    def _for_label(self, names: list[str], place: int) -> Self:
        if self.class_embeddings is not None or isinstance(self.class_names, Mapping):
            raise ValueError("class_names and class_embeddings need one label for each row.")
        return super()._for_label(names, place)

    def _refit(self, sample: Sample) -> Predictor:
        further, stakes = (
            self._further_members(sample.seed),
            Stakes(self.class_prior_, True, self.costs_),
        )
        recipe = lowshot_recipe(sample, None, further, self.name_vectors_)._replace(probed=None)
        committee, out_of_fold = cross_fit(recipe, sample)
        calibration = calibrate(committee, out_of_fold, sample, recipe, stakes)
        return Predictor(committee.without(calibration.dismissed), calibration)


@estimator
class LowShotRegressor(LowShotEstimator, CommitteeRegressor):
    """Predictions of one number or several, with intervals that hold, from a few dozen rows.

    It is a committee of Gaussian processes, each fitted on the same folds. The held-out rows set
    the intervals' width and the scale of the ``"novelty"`` measure, so there is no validation set
    and nothing to tune. Networks join for images, for large tables, and if you set a parameter of
    theirs. :doc:`/lowshot_regressor` explains the method and its limits.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skuq import LowShotRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = LowShotRegressor(random_state=0).fit(X[:50], y[:50])
    >>> low, high = model.predict_interval(X[50:], confidence_level=0.9).T
    >>> bool(((low <= y[50:]) & (y[50:] <= high)).mean() > 0.85)
    True
    >>> model.predict_novel([X[50], X[50] * 10])
    array([False,  True])
    """

    lr: float = with_default(LowShotEstimator, "lr", default=2e-3)

    _attribute_docs = """
        weights_ : dict
            Each member's share of the prediction; of several targets, the mean share.
        estimators_ : list of LowShotRegressor
            Only with several targets: each one's own model, which takes the same X.
        target_names_ : list of str
            Only with several targets: the names of y's columns, or their positions.
        held_out_predictions_ : ndarray of y's shape
            Each training row's prediction by a committee that never saw it.
        held_out_scores_ : ndarray of y's shape
            The chance of an error as large as that prediction's.
        """

    @property
    def weights_(self) -> dict[str, float]:
        check_is_fitted(self)
        if len(self._models) > 1:
            return pd.DataFrame([each.weights_ for each in self._models]).fillna(0).mean().to_dict()
        shares, processes = self.calibration_.forecaster.shares, self.committee_.members[PROCESSES]
        own = {
            name: (1 - sum(shares.values())) * each.weight
            for name, each in processes.members.items()
        }
        return own | shares | dict.fromkeys(self.calibration_.dismissed, 0.0)

    def _recipe(self, sample: Sample) -> Recipe:
        return lowshot_regression_recipe(
            sample, self._networks(sample), self._further_members(sample.seed)
        )

    def _refit(self, sample: Sample) -> Predictor:
        recipe = lowshot_regression_recipe(sample, None, self._further_members(sample.seed))
        committee, out_of_fold = cross_fit(recipe, sample)
        calibration = calibrate_intervals(committee, out_of_fold, sample, recipe)
        return Predictor(committee.without(calibration.dismissed), calibration)
