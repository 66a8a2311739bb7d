"""Write a study's curves and its self-contained report."""

from base64 import b64encode
from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader

from skuq._utils.notes import note
from skuq.io.files import write_atomically
from skuq.study.figures import curve_panels, forecast_figure, png_bytes
from skuq.study.folder import StudyFolder
from skuq.study.forecast import Forecast, forecast
from skuq.study.ranking import rankings, recommend
from skuq.study.summary import decision_sentences, pcc_sentences, recalls, summary_table

_CURVES = (
    *("accuracy", "test_ece", "auc_test_ood", "nll", "entropy", "max_prob", "train_ece"),
    *("auc_test_ood_entropy", "auc_test_ood_max_prob"),
    *("auc_train_test_entropy", "auc_train_ood_entropy", "brier"),
)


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
        picture = png_bytes(curve_panels(results, _CURVES, legend_side="upper"))
        write_atomically(out / "curves.png", picture)
    versions = defaultdict(set)
    for record in folder.records.values():
        for name, value in record.get("environment", {}).items():
            versions[name].add(value)
    table, sentences = summary_table(results), pcc_sentences(results)
    answers = {} if results.empty else _answers(folder, results)
    templates = Environment(loader=PackageLoader("skuq.study", ""), autoescape=True)
    page = templates.get_template("report.html").render(
        manifest=folder.manifest,
        leaders=rankings(results),
        **answers,
        sentences=sentences,
        failures=folder.failures(),
        picture=b64encode(picture).decode(),
        table=table,
        versions={name: ", ".join(sorted(values)) for name, values in versions.items()},
    )
    write_atomically(out / "report.html", page)
    if results.empty:
        return ""
    if choice := answers.get("choice"):
        sentences = [*sentences, "", " ".join([f"Use {choice.method}.", *choice.reasons])]
    return "\n".join([table.to_string(index=False), *sentences])


def _answers(folder: StudyFolder, results: pd.DataFrame) -> dict[str, Any]:
    """Answer the reader's questions: which method, how good it is, and what more labels buy."""
    if (choice := recommend(results)) is None:
        return {}
    own = results[results["method"] == choice.method]
    details = folder.details().query("samples_per_class == @choice.size")
    ahead = forecast(own)
    picture = png_bytes(forecast_figure(ahead)) if isinstance(ahead, Forecast) else b""
    return {
        "choice": choice,
        "accuracy": own.loc[own["samples_per_class"] == choice.size, "accuracy"],
        "recalls": recalls(
            details[details["method"] == choice.method], folder.manifest["about"]["classes"]
        ),
        "decisions": decision_sentences(details[details["method"] == "lowshot"]),
        "forecast": ahead,
        "forecast_picture": b64encode(picture).decode(),
    }
