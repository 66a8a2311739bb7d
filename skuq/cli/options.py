"""What several commands make of the same arguments."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.preprocessing import FunctionTransformer

from skuq._utils.cells import CellError, UnsettledError, find_columns
from skuq._utils.missing import missing_labels
from skuq._utils.names import fold, has_identifiers_name, listed
from skuq._utils.notes import note
from skuq.io.files import output_path
from skuq.io.reading import LABEL, NOVELTY, Rows
from skuq.io.several_labels import as_classes, as_one_cell, yes_or_no
from skuq.io.sources import match_labels
from skuq.metrics.uncertainty import unwrap
from skuq.preprocessing import TableEncoder
from skuq.preprocessing.pretrained import PATCH_MODEL, ModelUnavailableError
from skuq.study.features import NO_FEATURES, choose_features, lasting_name, make_features

# The options that say how rows become numbers.
FOR_READING = "features", "drop", "keep", "categorical", "text", "image_size"
_PHOTO = "photo"


def refuse(args: Namespace, reason: str, *names: str) -> None:
    if given := [name for name in names if getattr(args, name, None)]:
        raise ValueError(f"{reason}, so leave out --{given[0].replace('_', '-')}.")


def refuse_training_options(args: Namespace) -> None:
    refuse(args, f"{args.model} reads its rows as it was fitted", *FOR_READING, "group", "task")


def target_columns(estimator: Any) -> list[str]:
    """Name the columns that held a model's labels in its files."""
    if hasattr(estimator, "target_name_"):
        return [estimator.target_name_]
    return list(getattr(estimator, "target_columns_", getattr(estimator, "target_names_", [LABEL])))


def known_labels(further: pd.DataFrame, model: Any, args: Namespace) -> pd.Series:
    """Return the target's cells among columns that the model does not read. Empty ones are None."""
    target, *others = targets = target_columns(final := unwrap(model)[1])
    names = [name for name in further if fold(name) in map(fold, targets)]
    if getattr(args, "target", None):
        names = find_columns(further, [args.target], args.data)
    elif others:
        marks = None if hasattr(final, "target_names_") else yes_or_no(further[names])
        classes = as_classes(marks) if names and marks is not None else None
        further, names, target = pd.DataFrame({LABEL: classes}, further.index), [LABEL], LABEL
    if not names:
        return pd.Series([None] * len(further), further.index, object, target)
    cells = pd.Series(map(as_one_cell, further[names[0]]), further.index, object, names[0])
    return cells.mask(missing_labels(cells), None)


def make_encoder(args: Namespace) -> TableEncoder:
    """Return the encoder that the options for reading a table describe."""
    return TableEncoder(
        args.text or (),
        categorical=args.categorical or (),
        keep=args.keep or (),
        drop=args.drop or (),
        dates=args.dates,
        allow_new=args.allow_new or (),
    )


def asked_features(args: Namespace) -> str | None:
    """Return ``--features``. An image size, or the paper's protocol, asks for pixels."""
    if args.features is None and (args.image_size or getattr(args, "protocol", "") == "paper"):
        return NO_FEATURES
    return args.features


def as_one_row(rows: Rows, photo: str = _PHOTO) -> Rows:
    """Make a table of the images' paths and the cells beside them, indexed by their files."""
    beside = pd.DataFrame(index=rows.files) if rows.beside is None else rows.beside
    table = beside.rename(columns=lambda name: name + "_input" * (fold(name) == fold(photo)))
    table = table.set_axis(pd.Index(rows.files, dtype=object, name="file"))
    return replace(rows, X=table.assign(**{photo: list(map(str, rows.paths or ()))}))


def encoder_for(rows: Rows, args: Namespace) -> tuple[Rows, Any, TableEncoder | None]:
    """Return the rows as a model takes them, what makes numbers of them, and a table's columns."""
    table, asked = None, asked_features(args)
    if isinstance((rows := _with_their_columns(rows, args)).X, pd.DataFrame):
        # Only fitting tells whether the table has free text for a pretrained model.
        table = make_encoder(args).set_params(sort=True, decimal=rows.decimal)
        table.set_params(photo_features=FunctionTransformer() if rows.paths else None)
        table.fit(rows.X, rows.y)
    if rows.paths and table is not None and len(table.kinds_) == 1:
        groups = table.find_groups(rows.X) if rows.groups is None else rows.groups
        rows, table = replace(rows, X=np.array(rows.paths), groups=groups), None
    if getattr(args, "backbone", None):
        return rows, None, table

    def features(name: str | None) -> Any:
        if name is not None:
            print(f"Pretrained features: {name}")
        return name and make_features(lasting_name(name), args.device)

    photos = None
    if rows.paths and asked != NO_FEATURES:
        usual = PATCH_MODEL if rows.task == NOVELTY else None
        photos, asked = features(choose_features(np.array(rows.paths), asked or usual, False)), None
    if table is None:
        return rows, photos or features(choose_features(rows.X, asked, False)), None
    texts = features(choose_features(rows.X, asked, "text" in table.kinds_.values()))
    return rows, clone(table).set_params(text_features=texts, photo_features=photos), table


def _with_their_columns(rows: Rows, args: Namespace) -> Rows:
    if rows.beside is None or rows.beside.empty or isinstance(rows.X, pd.DataFrame):
        return rows
    if asked_features(args) != NO_FEATURES and not getattr(args, "backbone", None):
        return as_one_row(rows)
    if names := [name for name in rows.beside if not has_identifiers_name(name)]:
        note(f"Without pretrained features, the images alone are used, and not {listed(names)}.")
    return rows


def readable_rows(rows: Rows, args: Namespace) -> tuple[Rows, Any, TableEncoder | None]:
    """Like :func:`encoder_for`, but a faulty cell in a row without a label costs only that row."""
    rows, n_rows = _with_their_columns(rows, args), len(rows.X)
    while True:
        try:
            return encoder_for(rows, args)
        except UnsettledError:
            raise
        except CellError as error:
            is_faulty = rows.X.index.isin(error.rows)
            is_needed = rows.task == NOVELTY or rows.is_labelled[is_faulty].any()
            if is_needed or (~is_faulty).sum() < n_rows / 2:
                raise
            note(f"{is_faulty.sum():,} row(s) without a label are left out, as for {error}")
            rows = rows.only(~is_faulty)


def by_class(option: str, pairs: Sequence[tuple[str, Any]], classes: np.ndarray) -> dict[Any, Any]:
    """Return an option's LABEL=VALUE pairs under the classes as the model holds them."""
    names, values = zip(*pairs, strict=True)
    labels = match_labels(np.array(names), classes).tolist()
    if unknown := [label for label in labels if label not in classes.tolist()]:
        raise ValueError(
            f"{option} names {unknown[0]!r}, but the classes are {listed(classes, 10)}."
        )
    if len(set(labels)) < len(labels):
        raise ValueError(f"{option} names a class twice.")
    return dict(zip(labels, values, strict=True))


def report_path(args: Namespace, out: Path, *inputs: str) -> Path:
    from skuq.report import is_report

    if Path(args.report).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--report {args.report}: it is a web page, so end its name in .html.")
    kind = "a report as skuq wrote it"
    path = output_path(args.report, is_report, kind, *inputs, option="--report")
    if path.resolve() == out.resolve():
        raise ValueError("--report and --out name the same file.")
    return path


@contextmanager
def naming_the_way_out() -> Iterator[None]:
    """Say how to train without a pretrained model that cannot be had."""
    try:
        yield
    except ModelUnavailableError as error:
        raise OSError(
            f"{error} To train from the pixels or words, pass --features none."
        ) from error
