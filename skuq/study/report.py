"""Write a study's curves and its self-contained report."""

from collections import defaultdict
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from skuq._utils.notes import note
from skuq.io.files import write_atomically
from skuq.io.reading import REGRESSION
from skuq.report.pages import embedded, is_as_written, render
from skuq.study.figures import curve_grid, forecast_figure, png_bytes
from skuq.study.folder import StudyFolder
from skuq.study.forecast import Forecast, forecast
from skuq.study.standings import rankings, recommend
from skuq.study.summary import (
    decision_sentences,
    flag_sentences,
    pcc_sentences,
    recalls,
    summary_table,
)
from skuq.study.tasks import decimals


def write_report(folder: StudyFolder, out: Path) -> str:
    """Write the tables, ``curves.png`` and ``report.html``; return the summary as text."""
    try:
        folder.write_tables(out)
    except PermissionError as error:
        note(
            f"{error.filename} is locked or open elsewhere, and is out of date. Then run: skuq "
            f"report {folder.path}"
        )
    results = folder.results()
    picture = b""
    if not results.empty:
        picture = png_bytes(curve_grid(results, folder.task.curves, legend_side="upper"))
        write_atomically(out / "curves.png", picture)
    versions = defaultdict(set)
    for record in folder.records.values():
        for name, value in record.get("environment", {}).items():
            versions[name].add(value)
    table, sentences = summary_table(results), pcc_sentences(results)
    answers = {} if results.empty else _answers(folder, results)
    page = render(
        "skuq.study",
        f"{folder.task.name}.html",
        task=folder.task,
        manifest=folder.manifest,
        leaders=rankings(results),
        **answers,
        sentences=sentences,
        failures=folder.failures(),
        picture=embedded(picture, "png"),
        table=table,
        versions={name: ", ".join(sorted(values)) for name, values in versions.items()},
    )
    _keep_if_edited(out / "report.html")
    write_atomically(out / "report.html", page)
    if results.empty:
        return ""
    if choice := answers.get("choice"):
        sentences = [*sentences, "", " ".join([f"Use {choice.method}.", *choice.reasons])]
    return "\n".join([table.to_string(index=False), *sentences])


def _keep_if_edited(report: Path) -> None:
    """A page from before format 4 has no checksum, so it may have been edited too."""
    if report.exists() and not is_as_written(report):
        names = (report.with_stem(f"report-earlier-{number}") for number in count(1))
        kept = report.rename(next(name for name in names if not name.exists()))
        note(f"{report} may have been edited, so it is kept as {kept.name}.")


def _answers(folder: StudyFolder, results: pd.DataFrame) -> dict[str, Any]:
    """Answer the reader's questions: which method, how good it is, and what more labels buy."""
    if (choice := recommend(results)) is None:
        return {}
    task, method = folder.task, choice.method
    own = results[results["method"] == method]
    trials, details = own[own[task.size] == choice.size], folder.details()
    details = details[details[task.size] == choice.size]
    own_details = details[details["method"] == method]
    ahead = forecast(own)
    picture = png_bytes(forecast_figure(ahead, task)) if isinstance(ahead, Forecast) else b""
    answers = {
        "choice": choice,
        "trials": trials,
        "forecast": ahead,
        "forecast_picture": embedded(picture, "png"),
    }
    if task.name == REGRESSION:
        return answers | {
            "in_units": f"{{:,.{decimals('rmse', trials['rmse'])}f}}".format,
            "rmse_of_the_mean": own_details["rmse_of_the_mean"].mean(),
            "decisions": flag_sentences(own_details),
        }
    return answers | {
        "recalls": recalls(own_details, folder.manifest["about"]["classes"]),
        "decisions": decision_sentences(details[details["method"] == "lowshot"]),
    }
