"""Assemble a study's training, test and OOD rows from what the user named."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skuq._utils.arrays import check_pixel_range, pixel_range
from skuq._utils.cells import cells_of
from skuq._utils.names import fold, listed
from skuq._utils.notes import note
from skuq.io.reading import CLASSIFICATION, REGRESSION, Columns, ReadOptions, Rows
from skuq.io.sources import (
    Layout,
    match_labels,
    read_further,
    read_own_test,
    read_training,
)
from skuq.model_selection.trial import TrialData
from skuq.preprocessing import TableEncoder
from skuq.study.features import NO_FEATURES, choose_features
from skuq.study.methods import settled_table


@dataclass(frozen=True)
class Sources:
    """The data sets of a study, as the command line names them."""

    data: str
    test: str | None = None
    ood: str | None = None
    ood_classes: Sequence[str] = ()


class StudyData(NamedTuple):
    """The data, the pretrained model that is to embed it, and what is to be predicted."""

    data: TrialData
    features: str | None
    task: str
    target: str | None


def load_study_data(
    sources: Sources,
    options: ReadOptions,
    encoder: TableEncoder | None = None,
    features: str | None = NO_FEATURES,
) -> StudyData:
    """Read the sets as the training rows were read. ``keeps_pool`` gives the trials a pool."""
    if options.further_targets:
        raise ValueError(
            f"--target names {listed(options.targets)}, and a study scores one column. Run one for "
            "each, and leave out the others with --drop."
        )
    train = read_training(sources.data, replace(options, as_paths=features != NO_FEATURES))
    if sources.ood_classes and train.task == REGRESSION:
        raise ValueError("A numeric target has no --ood-classes. Name unfamiliar rows with --ood.")
    layout: Layout = train.X.shape[1:]
    is_table, encoder = isinstance(train.X, pd.DataFrame), encoder or TableEncoder()
    if is_table:
        with cells_of(sources.data):
            encoder.set_params(decimal=train.decimal).fit(train.X, train.y)
        layout = Columns(list(encoder.kinds_), list(train.X))
        train.groups = encoder.find_groups(train.X) if train.groups is None else train.groups
    features = choose_features(train.X, features, is_table and "text" in encoder.kinds_.values())
    pool = options.keeps_pool
    options = replace(options.following(train), as_paths=features is not None, keeps_pool=False)
    if sources.test is None:
        test = read_own_test(sources.data, options, layout)
    else:
        test = read_further(sources.test, options, layout, labelled=True)
    ood = None if sources.ood is None else read_further(sources.ood, options, layout, False)
    if is_table:
        for rows, source in (train, sources.data), (test, sources.test), (ood, sources.ood):
            if rows:
                with cells_of(str(source)):
                    encoder.set_params(decimal=rows.decimal)
                    if rows is test:
                        # This refuses test rows whose categories are spelled otherwise.
                        encoder.transform(rows.X)
                    rows.X = settled_table(encoder, rows.X)
    if train.task == CLASSIFICATION:
        if test:
            test.y = match_labels(test.labels, np.unique(train.labels[train.is_labelled]))
        if sources.ood_classes:
            train, test, ood = _hold_out(train, test, sources.ood_classes)
        if test:
            _check_test_classes(train, test)
    if features is None and isinstance(train.X, np.ndarray):
        for rows in filter(None, (test, ood)):
            check_pixel_range(rows.X, pixel_range(train.X))
    X_test, y_test = (test.X, test.y) if test else (None, None)
    data = TrialData(train.X, train.y, X_test, y_test, ood.X if ood else None, train.groups, pool)
    return StudyData(data, features, train.task, next(iter(train.targets), None))


def _check_test_classes(train: Rows, test: Rows) -> None:
    if unknown := set(test.labels.tolist()) - set(train.labels.tolist()):
        if unknown == set(test.labels.tolist()):
            raise ValueError(f"No test label, such as {unknown.pop()!r}, is a training class.")
        note(f"Test classes {sorted(map(str, unknown))} have no training rows.")


def _hold_out(
    train: Rows, test: Rows | None, names: Sequence[str]
) -> tuple[Rows, Rows | None, Rows]:
    """Take classes out of training and testing; their test rows, if any, become the OOD set."""
    labels = {*train.labels.tolist(), *(test.labels.tolist() if test else ())} - {None}
    if unknown := [name for name in names if fold(name) not in set(map(fold, labels))]:
        shown = ", ".join(sorted(map(str, labels))[:20])
        raise ValueError(
            f"--ood-classes: there is no class {unknown[0]!r}. The classes are {shown}."
        )
    held = set(
        match_labels(np.array(names, dtype=object), np.array(list(labels), dtype=object)).tolist()
    )

    def part(rows: Rows, is_held: bool) -> Rows:
        return rows.only(np.array([(label in held) == is_held for label in rows.labels.tolist()]))

    if len(set(train.labels.tolist()) - held - {None}) < 2:
        raise ValueError("--ood-classes must leave at least 2 classes to train on.")
    has_test_rows = test is not None and held & set(test.labels.tolist())
    ood = part(test if test and has_test_rows else train, is_held=True)
    return part(train, False), part(test, False) if test else None, ood


def describe(loaded: StudyData) -> dict[str, Any]:
    """Say what the data is, for the report."""
    data = loaded.data
    target: dict[str, Any]
    if loaded.task == REGRESSION:
        target = {"target": loaded.target, "its range": f"{data.y.min():g} to {data.y.max():g}"}
    else:
        target = {"classes": [str(label) for label in np.unique(data.y)]}
    left = "all rows not drawn" if data.groups is None else "all groups not drawn from"
    left = left.replace("all", "half of the") if data.pool else left
    n_test = left if data.X_test is None else f"{len(data.X_test):,}"
    return target | {
        "rows to draw from": f"{len(data.y):,} of shape {data.X.shape[1:]}",
        "columns": list(getattr(data.X, "columns", ())),
        "test rows": n_test,
        "OOD rows": None if data.X_ood is None else f"{len(data.X_ood):,}",
    }
