"""What the two low-shot estimators share: their input, their networks, and further members."""

import copy
import dataclasses
import os
from collections.abc import Callable, Collection, Sequence
from itertools import product
from numbers import Real
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Tags, check_array, check_X_y, indexable
from sklearn.utils.validation import check_is_fitted, validate_data

from skuq._utils.blas import one_blas_thread
from skuq._utils.constraints import one_of
from skuq._utils.groups import rows_by_pattern
from skuq._utils.parameters import check_parameters, estimator, parameter
from skuq._utils.sklearn_private import Composition, HasMethods, take_rows
from skuq.base.validation import ARRAY_CHECKS, check_pixel_range, check_row_shape, pixel_range
from skuq.committee.any_input import row_keys
from skuq.committee.crossfit import Training
from skuq.committee.estimator import CommitteeEstimator, Request, finite, joined
from skuq.committee.gaps import fit_gaps
from skuq.committee.inputs import Inputs, described
from skuq.committee.members.networks import FoldNetworks, FoldSettings
from skuq.committee.pool import Split
from skuq.committee.recipes import NETWORKS
from skuq.committee.stand_ins import keep_rows
from skuq.heldout.columns import explained_shares
from skuq.preprocessing import TableEncoder
from skuq.preprocessing.tables import is_frame, needs_encoding
from skuq.training.devices import resolve_device
from skuq.training.net import Net

_CHECKS = ARRAY_CHECKS | {"ensure_all_finite": "allow-nan"}
_Networks = TypeVar("_Networks", bound=FoldNetworks)


@estimator
class LowShotEstimator(FoldSettings, CommitteeEstimator, Composition):
    """The core with its default members."""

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

    _attribute_docs = """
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
    # The kernels of this many rows stay in the cache.
    _most_rows_per_chunk = 512

    @property
    def net_(self) -> Net:
        check_is_fitted(self)
        return self._networks().net_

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

    def _n_folds(self) -> int:
        return int(self.n_members)

    def _read_training(self, X: Any, split: Split) -> tuple[Inputs, np.ndarray]:
        if isinstance(self.encoder, str):
            self.encoder_ = TableEncoder() if needs_encoding(X) else None
        else:
            self.encoder_ = None if self.encoder is None else clone(self.encoder)
        if self.encoder_ is None:
            _refuse_texts(X)
        named = X.rename(columns=str) if self.encoder_ and isinstance(X, pd.DataFrame) else X
        validate_data(self, named, split.y, skip_check_array=True)
        if split.has_a_pool:
            X = indexable(X, split.every_y)[0]
        if isinstance(self.encoder_, TableEncoder):
            # The whole table shows best what each column is.
            encoded = self.encoder_.set_params(fill_empty=False).fit_transform(X, split.every_y)
            inputs = described(Inputs(encoded), X, self.encoder_)
            inputs = inputs.take(split.rows_read) if split.has_a_pool else inputs
        else:
            inputs = described(Inputs(self._encoded(X, split)), X, self.encoder_)
        labelled = inputs.numbers[: len(split.labelled)] if split.has_a_pool else inputs.numbers
        y = check_X_y(labelled, split.y, ensure_min_samples=2, estimator=self, **_CHECKS)[1]
        numbers = check_array(inputs.numbers, input_name="X", **_CHECKS)
        self.row_shape_, self.pixel_range_ = check_row_shape(numbers), pixel_range(numbers)
        if self.encoder_ is None:
            self.n_features_in_ = numbers.shape[1]
        keys = self._keys(X)
        keys = keys[split.rows_read] if keys is not None and split.has_a_pool else keys
        return inputs._replace(numbers=numbers, keys=keys), y

    def _keys(self, X: Any) -> np.ndarray | None:
        """Identify texts by themselves. Their embeddings differ a little from batch to batch."""
        if isinstance(self.encoder_, TableEncoder):
            return row_keys(self.encoder_._read(X)) if self.encoder_.text_features_ else None
        return row_keys(X) if self.encoder_ is not None and not is_frame(X) else None

    def _digests(self, X: Any, inputs: Inputs) -> np.ndarray:
        return super()._digests(X, inputs._replace(keys=self._keys(X)))

    def _encoded(self, X: Any, split: Split) -> np.ndarray:
        """An encoder may need labels and be slow, so it only transforms the pool's sample."""
        if self.encoder_ is None:
            rows = take_rows(X, split.rows_read) if split.has_a_pool else X
            return check_array(rows, input_name="X", estimator=self, **_CHECKS)
        if not split.has_a_pool:
            return _dense(self.encoder_.fit_transform(X, split.y))
        labelled = self.encoder_.fit_transform(take_rows(X, split.labelled), split.y)
        pool = self.encoder_.transform(take_rows(X, split.unlabelled))
        return np.concatenate([_dense(labelled), _dense(pool)])

    def _read(self, X: Any, with_numbers: bool) -> Inputs:
        if self.encoder_ is None:
            check_row_shape(X, expected=self.row_shape_, estimator=type(self).__name__)
            numbers = validate_data(self, X, reset=False, **_CHECKS)
        else:
            numbers = check_array(_dense(self.encoder_.transform(X)), input_name="X", **_CHECKS)
        check_pixel_range(numbers, self.pixel_range_)
        return Inputs(numbers)

    def _weigh_columns(self, training: Training, inputs: Inputs) -> None:
        super()._weigh_columns(training, inputs)
        self.kept_rows_: Any = keep_rows(training) if self.gaps_ else None

    def _gaps_of(self, is_empty: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.gaps_ is None:
            return super()._gaps_of(is_empty)
        return self.gaps_.loss(is_empty), np.zeros(len(is_empty), dtype=bool)

    def _completed(self, X: np.ndarray) -> np.ndarray:
        filled = self._filled(X)
        if filled is X or self.gaps_ is None:
            return filled
        return self.kept_rows_.filler(filled, np.isnan(X) & self.gaps_.is_rarely_empty)

    def _answer_inputs(self, inputs: Inputs, request: Request) -> Any:
        """A row that lacks cells that matter goes to a committee which never had those columns."""
        X = inputs.numbers
        if self.gaps_ is None or self._is_a_stand_in or not np.isnan(X.min()):
            return super()._answer_inputs(inputs, request)
        without, answers = self.gaps_.to_do_without(np.isnan(X)), []
        for rows in (patterns := rows_by_pattern(without)):
            if not (columns := without[rows[0]]).any():
                answers.append(self._answer_in_chunks(Inputs(X[rows]), request))
                continue
            other = self.kept_rows_.stand_in(columns, self.medians_, self._fit_stand_in)
            found = other._answer_in_chunks(
                Inputs(np.where(columns, self.medians_, X[rows])), request
            )
            if request.novelty:
                # Its novelty moves to this model's scale, so that one threshold serves all rows.
                own, others = (
                    each.novelty_threshold(request.false_alarm_rate) for each in (self, other)
                )
                found = found._replace(novelty=found.novelty - others + own)
            answers.append(found)
        return finite(joined(answers, np.argsort(np.concatenate(patterns))))

    def _fit_stand_in(self, training: Training) -> Self:
        """Fit a committee without the networks, which would take most of the time."""
        other: Any = copy.copy(self)
        other._is_a_stand_in, other.kept_rows_ = True, keep_rows(training)
        with one_blas_thread():
            other.committee_, other.judgement_ = other._learn(training)
        shares = explained_shares(training.X, training.y)
        other.gaps_ = fit_gaps(shares, other.gaps_.shares_empty)
        return other

    def _work(self, on_rows: Callable[[slice], None], n_rows: int, chunk_size: int) -> None:
        work = super()._work if self._is_a_stand_in else self._networks().work
        with one_blas_thread():
            work(on_rows, n_rows, chunk_size)

    def _networks(self) -> Any:
        return self.committee_.members[NETWORKS]

    def _new_networks(self, kind: type[_Networks]) -> _Networks:
        names = [field.name for field in dataclasses.fields(FoldSettings)]
        return kind(**{name: getattr(self, name) for name in names})

    def _further_members(self, taken: Collection[str], seed: int) -> dict[str, Any]:
        """Return clones of the user's estimators. Those without a seed get this one."""
        found = {}
        for name, given in self.estimators or ():
            if name in taken:
                raise ValueError(f"estimators uses the name {name!r}, which a built-in member has.")
            found[name] = clone(given)
            for key, value in found[name].get_params().items():
                if key.rpartition("__")[2] == "random_state" and value is None:
                    found[name].set_params(**{key: seed})
        return found


def _dense(encoded: Any) -> np.ndarray:
    return encoded.toarray() if sparse.issparse(encoded) else np.asarray(encoded)


def _refuse_texts(X: Any) -> None:
    is_a_column = isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1
    if is_a_column and isinstance(next(iter(X), None), str | os.PathLike):
        raise ValueError(
            "X holds texts or paths. Say what turns them into numbers: "
            "encoder=TextFeatures() for texts, or encoder=PretrainedFeatures() for photos."
        )
