"""``skuq audit``: read a folder's answers, and write the next sheet or the result."""

import hashlib
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from skuq._utils.cells import cells_of, find_columns
from skuq._utils.missing import missing_labels
from skuq._utils.names import near_names, tidy
from skuq._utils.notes import note
from skuq.audit.bound import UNSEEN
from skuq.audit.ledger import Ledger
from skuq.audit.rounds import Audit
from skuq.cli.new_rows import (
    array_names,
    beside_names,
    has_several_labels,
    read_new_rows,
    table_names,
)
from skuq.cli.options import (
    FOR_READING,
    asked_features,
    encoder_for,
    known_labels,
    naming_the_way_out,
    refuse,
    refuse_training_options,
)
from skuq.cli.scores import in_the_models_order, model_of_scores, read_scores
from skuq.io.audit_folder import LABELS, MODEL, REPORT, AuditFolder, open_audit
from skuq.io.files import write_atomically
from skuq.io.reading import LABEL, Columns, ReadOptions, Rows, unify_labels
from skuq.io.results import as_csv, for_excel
from skuq.io.row_keys import content_digests
from skuq.io.several_labels import as_classes, yes_or_no
from skuq.io.sheets import write_sheet
from skuq.io.sources import match_labels, read_further, read_unsettled
from skuq.io.to_label import to_label
from skuq.metrics.uncertainty import takes_scores, unwrap
from skuq.persistence.models import load, save
from skuq.preprocessing import TableEncoder
from skuq.preprocessing.pretrained.cache import kept_in
from skuq.study.features import NO_FEATURES
from skuq.study.fingerprint import fingerprint
from skuq.study.methods import make_method

_CANNOT_TELL = "?"


class Batch(NamedTuple):
    """The rows as a person sees them, with the labels that they came with, and as X."""

    rows: Rows
    X: Any
    # What names each line of the file, and which of those lines are the rows.
    names: pd.DataFrame
    index: pd.Index
    target: str
    model: Any
    labelled: tuple[Any, np.ndarray] | None = None
    # The columns of another system's scores, which would sway the person who checks them.
    hidden: Sequence[str] = ()


def run(args: Namespace) -> None:
    out = Path(args.out).expanduser()
    if Path(args.data).expanduser().resolve() in (out.resolve(), *out.resolve().parents):
        raise ValueError(f"--out {args.out} lies in {args.data}. Choose a folder outside it.")
    with naming_the_way_out(), cells_of(args.data):
        batch = _with_a_model(args) if args.model else _without_a_model(args)
        digests = content_digests(batch.rows)
        settings = {
            "data": fingerprint(digests),
            "--model": args.model and fingerprint([Path(args.model).expanduser()]),
            "--error-rate": args.error_rate,
            "--confidence-level": args.confidence_level,
            "--seed": args.seed,
        }
        settings |= {"--scores": list(batch.hidden)} if batch.hidden else {}
        with open_audit(out, settings) as folder, kept_in(out / ".features"):
            _go_on(folder, batch, digests, args)


def _without_a_model(args: Namespace) -> Batch:
    if args.labelled:
        raise ValueError("--labelled needs --model. Fit one on those rows with skuq fit.")
    as_paths = asked_features(args) != NO_FEATURES
    options = replace(
        ReadOptions.of(args), as_paths=as_paths, keeps_pool=True, may_lack_labels=True
    )
    read = read_unsettled(args.data, options)
    if len(read.targets) > 1:
        marks = yes_or_no(read.target_cells)
        if marks is None or (classes := as_classes(marks)) is None:
            raise ValueError(f"An audit is of one label for each row, and {args.data} has several.")
        read.target_cells = classes.to_frame(LABEL)
    labels: Any = read.labels if read.target_cells is None else read.target_cells.iloc[:, 0]
    known = np.where(missing_labels(labels), np.array(None), labels)
    rows = replace(read, y=known, target_cells=None)
    if args.scores:
        refuse(args, "--scores reads no other column", *FOR_READING)
        X, model = read_scores(rows, args), model_of_scores(args)
        scores = find_columns(rows.X, args.scores)
        names = table_names(rows, Columns(scores, scores), rows.X.drop(columns=scores))
        return Batch(rows, X, names, rows.X.index, args.target or LABEL, model, hidden=scores)
    taken, encoder, table = encoder_for(rows, args)
    model = make_method("lowshot", encoder=encoder, device=args.device, random_state=args.seed)
    if table is None or rows.files is not None:
        index = (names := array_names(rows)).index
    else:
        layout, index = Columns(list(table.kinds_), rows.X.columns.tolist()), rows.X.index
        names = table_names(rows, layout, rows.X[find_columns(rows.X, args.drop or ())])
    return Batch(rows, taken.X, names, index, args.target or LABEL, model)


def _with_a_model(args: Namespace) -> Batch:
    refuse_training_options(args)
    if not is_classifier(model := load(args.model, device=args.device)):
        raise ValueError(f"An audit is of classes, and {args.model} does not predict those.")
    if has_several_labels(final := unwrap(model)[1]):
        raise ValueError(
            f"An audit is of one label for each row, and {args.model} gives several. Fit a model "
            "for the label that is to be proved."
        )
    new, labelled = read_new_rows(model, args), None
    known, rows = known_labels(new.further.loc[new.index], model, args), new.read
    if isinstance(rows.X, pd.DataFrame):
        rows = replace(rows, X=rows.X.loc[new.index, rows.X.columns != known.name])
    if args.labelled:
        labelled = _read_labelled(model, new.X, args)
    for part in model.get_params().values():
        if isinstance(part, TableEncoder):
            # A clone gets only the columns that the model uses, as they were read.
            part.set_params(drop=(), decimal=rows.decimal, dates=args.dates)
    rows = replace(rows, y=known.to_numpy(object))
    scores = args.scores or getattr(final, "score_columns_", getattr(new.X, "columns", ()))
    hidden = find_columns(rows.X, scores) if takes_scores(final) and len(scores) else []
    return Batch(rows, new.X, new.names, new.index, str(known.name), model, labelled, hidden)


def _read_labelled(model: Any, like: Any, args: Namespace) -> tuple[Any, np.ndarray]:
    if isinstance(like, pd.DataFrame):
        args = Namespace(**vars(args) | {"data": args.labelled})
        old = read_new_rows(model, args)
        X, labels = old.X, known_labels(old.further.loc[old.index], model, args).to_numpy()
    else:
        options = replace(ReadOptions.of(args), as_paths=like.dtype == object, keeps_pool=True)
        rows = read_further(args.labelled, options, like.shape[1:], labelled=True, split="train")
        X, labels = rows.X, rows.labels
    if pd.isna(labels).all():
        raise ValueError(f"--labelled {args.labelled} holds no labels. Name them with --target.")
    return X, _spelled(labels, model.classes_.tolist())


def _go_on(folder: AuditFolder, batch: Batch, digests: np.ndarray, args: Namespace) -> None:
    rates = {"error_rate": args.error_rate, "confidence_level": args.confidence_level}
    audit = Audit(batch.model, batch.X, **rates, labelled=batch.labelled, random_state=args.seed)
    if folder.record:
        audit._ledger = Ledger.from_record(folder.record)
    elif batch.rows.is_labelled.all():
        raise ValueError(f"Every row of {args.data} has a label already.")
    ledger, before = audit._ledger, audit._ledger.answers.copy()
    asked = np.flatnonzero(ledger.rounds > 0)
    lines = folder.read_sheets(batch.rows.only(asked), ReadOptions.of(args))
    lines["digest"] = digests[asked[lines["row"]]]
    _tell(audit, batch.rows.labels, lines[lines[LABEL].notna()], digests)
    rows = audit.ask()
    if (ledger.answers != before).any():
        folder.set_results_aside()
    # The draw is on record before anyone can see it, so that it is never made twice.
    folder.save(ledger.record())
    if not len(rows):
        return _finish(folder, audit, batch, args)
    if len(counts := pd.Series(ledger.names_of(ledger.answers)).value_counts()):
        shown = (f"{name} ({count:,})" for name, count in counts.items())
        print(f"Answers so far: {', '.join(shown)}")
    waiting = lines[lines["digest"].isin(digests[rows])].drop_duplicates("digest", keep="last")
    for sheet, count in waiting["sheet"].value_counts(sort=False).items():
        print(f"{count:,} row(s) of {sheet} still lack an answer.")
    is_new = ~np.isin(digests[rows], waiting["digest"]) & ~pd.Index(digests[rows]).duplicated()
    if len(rows := rows[is_new]):
        names = batch.names.loc[batch.index[rows]]
        table = to_label(batch.rows.only(rows), [LABEL], names, names[[]], with_pictures=True)
        table = table.drop(
            columns=[*batch.hidden, *(f"{n}_input" for n in batch.hidden)], errors="ignore"
        )
        choices = {LABEL: [*sorted(map(str, audit._classes())), _CANNOT_TELL]}
        print(f"Wrote {len(rows):,} rows to label: {folder.add_sheet(write_sheet(table, choices))}")
    print(f"Fill in their labels, or {_CANNOT_TELL} if nobody can tell, and run this again.")
    if ledger.has_labels:
        print(
            f"With the model as it is, about {audit.answers_left:,} answers are left, these "
            "included. Each round that it learns from may lower that."
        )


def _spelled(typed: np.ndarray, classes: list[Any]) -> np.ndarray:
    """Spell answers as the classes are spelled. One that names no class becomes None."""
    found = np.full(len(typed), None)
    is_label = ~missing_labels(np.array([*classes, *typed], dtype=object))[len(classes) :]
    found[is_label] = match_labels(unify_labels(typed[is_label].tolist()), np.array(classes))
    if classes and not isinstance(classes[0], str):
        return np.array([int(x) if str(x).isdecimal() else x for x in found], dtype=object)
    return found


def _tell(audit: Audit, given: np.ndarray, lines: pd.DataFrame, digests: np.ndarray) -> None:
    """Enter the labels that came with the data, and the sheets', which hold for copies too."""
    classes, own = audit._classes(), np.flatnonzero(pd.notna(given))
    labels = _spelled(np.append(given[own], lines[LABEL]), classes)
    given, lines = labels[: len(own)], lines.assign(answer=labels[len(own) :])
    distinct = lines.drop_duplicates(["digest", "answer"])
    for _, same in distinct[distinct.duplicated("digest", keep=False)].groupby("digest"):
        first, second = (f"{row.label!r} on {row.line}" for row in same[:2].itertuples())
        raise ValueError(f"One row has the labels {first} and {second}. Correct one of them.")
    for row in distinct.drop_duplicates(LABEL).itertuples():
        if pd.isna(row.answer) and tidy(row.label) != _CANNOT_TELL:
            note(f"{row.label!r}, on {row.line}, counts as {_CANNOT_TELL}. A class needs a name.")
        elif classes and pd.notna(row.answer) and row.answer not in classes:
            near = near_names(str(row.answer), map(str, classes))
            note(f"{row.answer!r}, on {row.line}, is a new class.{near}")
    places = pd.Index(distinct["digest"]).get_indexer(digests)
    for label, place in zip(given, places[own], strict=True):
        if place >= 0 and pd.notna(label) and (row := distinct.iloc[place])["answer"] != label:
            raise ValueError(
                f"The label on {row['line']} is {row[LABEL]!r}, but the data gives that row "
                f"{str(label)!r}. Correct or empty one of them."
            )
    rows = np.setdiff1d(np.flatnonzero(places >= 0), own[audit._ledger.rounds[own] == 0])
    typed = distinct["answer"].to_numpy(object)[places[rows]]
    audit.tell(np.append(own, rows), np.append(given, typed))


def _finish(folder: AuditFolder, audit: Audit, batch: Batch, args: Namespace) -> None:
    """Write the results that are not there yet."""
    from skuq.report.audit import audit_page, verdict

    labels, model, report = (folder.path / name for name in (LABELS, MODEL, REPORT))
    if not labels.exists():
        answers = audit._ledger.answers
        source = np.select([answers >= 0, answers == UNSEEN], ["person", "model"], "unclear")
        found = {LABEL: audit.labels.astype(object), "accept": audit.accept, "source": source}
        table = beside_names(batch.names, pd.DataFrame(found, batch.index, dtype=object))
        write_atomically(labels, for_excel(as_csv(table.assign(accept=table["accept"].eq(True)))))
    if not model.exists() and (latest := audit.model) is not None:
        final = unwrap(latest)[1]
        final.target_name_ = batch.target
        if batch.hidden and takes_scores(final):
            final.score_columns_ = in_the_models_order(batch.hidden, final)
        if batch.rows.paths is not None and batch.X.ndim > 2:
            final.reads_16_bit_colour_ = True
        save(latest, model)
    if not report.exists():
        checksum = hashlib.sha256(labels.read_bytes()).hexdigest()
        about = {"title": Path(args.data).resolve().name, "settings": folder.settings}
        write_atomically(report, audit_page(audit, **about, checksum=checksum))
    print(verdict(audit))
    print(f"Results: {', '.join(str(each) for each in (labels, model, report) if each.exists())}")
