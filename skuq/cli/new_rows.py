"""Read the rows that a saved model is to look at, and name them for the output."""

from argparse import Namespace
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from skuq._utils.cells import CellError, UnsettledError, find_columns, texts_of
from skuq._utils.names import fold, listed, tidy
from skuq._utils.notes import note
from skuq.audit.learning import update_in
from skuq.cli.options import as_one_row
from skuq.cli.scores import in_the_models_order
from skuq.io.reading import Columns, ReadOptions, Rows
from skuq.io.sources import Layout, read_to_predict
from skuq.metrics.uncertainty import takes_scores, unwrap
from skuq.preprocessing import TableEncoder
from skuq.preprocessing.tables.columns import naming_columns, read_columns

_FEWEST_DIGITS, _MOST_DIGITS, _STEPS_IN_AN_INTERVAL = 6, 15, 1000
_MOST_FAULTS_SHOWN = 5


class NewRows(NamedTuple):
    """A file's rows as the model takes them, and what names each line in the output."""

    X: Any
    # X's rows, and what is wrong with each that cannot be read, by their labels in ``names``.
    index: pd.Index
    faults: dict[Any, str]
    # This also has the lines that are blank, or hold totals.
    names: pd.DataFrame
    # A table's columns that the model was never given.
    further: pd.DataFrame
    # The file as it was read.
    read: Rows


def read_new_rows(model: Any, args: Namespace) -> NewRows:
    while update := update_in(model):
        model = update.earlier.estimator
    transformers, final = unwrap(model)
    first = transformers[0] if transformers else final
    first = getattr(first, "encoder_", None) or first
    columns = _score_columns(final, args)
    layout = Columns(columns, columns) if columns else _expected_layout(first)
    photo = _photo_column(first, final)
    as_paths = bool(photo or getattr(final, "patches_", None)) or hasattr(first, "name_or_folder")
    is_older = not hasattr(final, "reads_16_bit_colour_")
    options = replace(ReadOptions.of(args), as_paths=as_paths, row_by_row=True, top_8_bits=is_older)
    if photo:
        return _photos_with_columns(first, photo, replace(options, with_columns=True), args)
    rows = read_to_predict(args.data, options, layout)
    if not isinstance(layout, Columns):
        names = array_names(rows)
        further = names[[]] if rows.beside is None else rows.beside.set_axis(names.index)
        return NewRows(rows.X, names.index, {}, names, further, rows)
    X, faults = _readable(rows, first, layout, args)
    further, index = _not_given(rows.X, layout, first), X.index
    if columns:
        own = getattr(final, "feature_names_in_", None)
        X = X.to_numpy() if own is None else X.set_axis(own, axis=1)
    return NewRows(X, index, faults, table_names(rows, layout, further), further, rows)


def _score_columns(final: Any, args: Namespace) -> list[str]:
    given = getattr(args, "scores", None)
    if given and not takes_scores(final):
        raise ValueError(f"{args.model} was not fitted on scores, so leave out --scores.")
    return (
        in_the_models_order(given, final) if given else list(getattr(final, "score_columns_", []))
    )


def _photo_column(first: Any, final: Any) -> str | None:
    """Name the column in which a model takes one photo for each row of a table."""
    names = [name for name, kind in getattr(first, "kinds_", {}).items() if kind == "photo"]
    return names[0] if len(names) == 1 else getattr(final, "photo_column_", None)


def _photos_with_columns(first: Any, photo: str, options: ReadOptions, args: Namespace) -> NewRows:
    images = read_to_predict(args.data, options, ())
    if images.paths is None:
        raise ValueError(f"{args.model} needs image files, and {args.data} holds none.")
    rows, used = as_one_row(images, photo), [*getattr(first, "kinds_", ()), photo]
    layout = Columns(list(dict.fromkeys(used)), list(getattr(first, "feature_names_in_", used)))
    if lacking := [name for name in layout.used if fold(name) not in map(fold, rows.X)]:
        raise ValueError(
            f"{args.model} also needs {listed(lacking)} for each image. Put a table of the files' "
            f"names and those columns into {args.data}, or fit the model again with --drop."
        )
    X, faults = _readable(rows, first, layout, args)
    names, further = array_names(rows).set_axis(rows.X.index), _not_given(rows.X, layout, first)
    return NewRows(X, X.index, faults, names, further, images.only(rows.X.index.isin(X.index)))


def _not_given(cells: pd.DataFrame, layout: Columns, first: Any) -> pd.DataFrame:
    given = set(map(fold, layout.given)) - set(map(fold, getattr(first, "drop", ())))
    return cells[[name for name in cells.columns.tolist() if fold(name) not in given]]


def _expected_layout(first: Any) -> Layout:
    if isinstance(first, TableEncoder):
        return Columns(list(first.kinds_), list(getattr(first, "feature_names_in_", first.kinds_)))
    if hasattr(first, "feature_names_in_"):
        return Columns(list(first.feature_names_in_), list(first.feature_names_in_))
    return tuple(getattr(first, "row_shape_", [getattr(first, "n_features_in_", 0)]))


def _readable(
    rows: Rows, first: Any, layout: Columns, args: Namespace
) -> tuple[pd.DataFrame, dict[int, str]]:
    """Return the rows that can be read, with their numbers as floats, and the others' faults."""
    if isinstance(first, TableEncoder):
        first.set_params(decimal=rows.decimal, dates=args.dates, allow_new=args.allow_new or ())
    # A post-hoc estimator has no encoder, but knows the kinds of its model's columns.
    first = getattr(getattr(first, "summariser_", None), "encoder", None) or first
    usual = "text" if hasattr(first, "name_or_folder") else "number"
    kinds = getattr(first, "kinds_", None) or dict.fromkeys(layout.used, usual)
    kinds = {name: kind for name, kind in kinds.items() if kind in ("number", "date")}
    styles, cells = getattr(first, "styles_", {}), rows.X
    faults = list(rows.uneven.values())
    faulty = dict.fromkeys(rows.uneven, "The line has too many or too few cells.")
    while True:
        if faults and len(faulty) > len(cells):
            # The fault is then the file's, and not a row's.
            raise ValueError(f"{args.data}, {faults[0]}")
        try:
            read = read_columns(cells, kinds, styles, rows.decimal, args.dates)[0]
            break
        except UnsettledError as error:
            raise ValueError(f"{args.data}, {error}") from error
        except CellError as error:
            faults.append(str(error))
            cells = cells.drop(index=error.rows)
            faulty |= dict.fromkeys(error.rows, f"The cell under {error.column!r} cannot be read.")
    for fault in faults[:_MOST_FAULTS_SHOWN]:
        note(f"{args.data}, {fault}")
    if faults:
        note(f"{len(faulty):,} row(s) of {args.data} cannot be read, and are left to a person.")
    if cells.empty:
        raise ValueError(f"{args.data} has no row with a filled cell.")
    numbers = [name for name in kinds if kinds[name] == "number"]
    others = [name for name in layout.used if kinds.get(name) != "number"]
    rest = cells[find_columns(cells, others)].set_axis(others, axis=1)
    return pd.concat([read[numbers].set_axis(cells.index), rest], axis=1)[layout.used], faulty


def array_names(rows: Rows) -> pd.DataFrame:
    """Name images by their files, and an array's rows by their numbers."""
    numbers = {"row": np.arange(1, len(rows.X) + 1)}
    return pd.DataFrame(numbers if rows.files is None else {"file": rows.files})


def table_names(rows: Rows, layout: Columns, further: pd.DataFrame) -> pd.DataFrame:
    """Return the table's identifiers, or else numbers that count from the line under the header."""
    lines = rows.X.index.union(pd.Index([*rows.blanks, *rows.uneven], dtype=int))
    passed_over = {*map(fold, layout.used), *map(fold, further)}
    naming = set(naming_columns(further))
    identifiers = {
        name: rows.X[name].map(tidy, na_action="ignore")
        for name in rows.X.columns.tolist()
        if (name in naming or fold(name) not in passed_over) and texts_of(rows.X[name]).any()
    }
    # A line that could not be split has no identifier.
    numbers = {"row": lines - rows.header_line} if rows.uneven or not identifiers else {}
    return pd.DataFrame(numbers | identifiers, index=lines)


def beside_names(names: pd.DataFrame, found: pd.DataFrame) -> pd.DataFrame:
    """Put the names in front. One that a result's column has too gets the ending _input."""
    return names.rename(columns={name: f"{name}_input" for name in found}).join(found)


def number_columns(final: Any, found: dict[str, np.ndarray]) -> pd.DataFrame:
    """Give each of several targets its own columns, such as low(yield)."""
    if not hasattr(final, "estimators_"):
        return pd.DataFrame(found)
    return pd.DataFrame(
        {
            f"{name}({target})": values[:, place]
            for place, target in enumerate(final.target_names_)
            for name, values in found.items()
        }
    )


def has_several_labels(final: Any) -> bool:
    return is_classifier(final) and hasattr(final, "target_names_")


def class_names_of(classifier: Any) -> np.ndarray:
    """Return a classifier's classes, or the names of its several labels."""
    names = getattr(classifier, "target_names_", None)
    return classifier.classes_ if names is None else np.array(names, dtype=object)


def joined_labels(classifier: Any, marks: np.ndarray) -> list[str]:
    """Write each row's labels as a person would type them."""
    return [";".join(class_names_of(classifier)[row == 1]) or "none" for row in marks]


def float_format(found: pd.DataFrame) -> str:
    """Give predictions six digits, or more where their intervals are narrow for their size."""
    low, high = (found.filter(regex=rf"^{end}(\(|$)").to_numpy(float) for end in ("low", "high"))
    with np.errstate(divide="ignore", invalid="ignore"):
        sizes = np.maximum(abs(low), abs(high)) / ((high - low) / _STEPS_IN_AN_INTERVAL).clip(0, 1)
    digits = np.log10(np.nanmax(sizes, initial=1)) + 1
    return f"%.{np.clip(digits, _FEWEST_DIGITS, _MOST_DIGITS):.0f}g"
