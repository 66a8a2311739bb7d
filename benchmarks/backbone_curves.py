"""The paper's curves on a fine-tuned backbone, and the figure and table of docs/backbones.rst.

BANKING is a CSV file of Banking77's queries, with the columns "text" and "target". FLOWERS has a
folder for each class of TensorFlow's flower photos. With neither, the stored trials are drawn.
"""

import argparse
import shutil
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.pairs import RESULTS
from benchmarks.paper_tables import SIZE, TABLE
from benchmarks.published_methods import as_table
from skuq._registry import PAPER_METHODS
from skuq.cli import main
from skuq.plot import LowShotCurveDisplay
from skuq.study.figures import png_bytes, share_legend

PAGE, TRIALS = RESULTS.parent / "backbones.rst", RESULTS / "backbones"
BACKBONES = {
    "banking": "sentence-transformers/all-MiniLM-L6-v2",
    "flowers": "facebook/dinov2-small",
}
METHODS = *PAPER_METHODS, "linear"
SCORES = {"accuracy": "Accuracy", "test_ece": "ECE", "auc_test_ood": "OOD AUC"}
N_INTENTS, PER_INTENT, PER_OTHER_INTENT = 10, 25, 5


def study(name, folder, *data):
    options = ["--backbone", BACKBONES[name], "--methods", *METHODS, "--spc", 1, 2, 5, 10]
    options += ["--trials", 3]
    if main(list(map(str, ["study", *data, *options, "--n-jobs", 1, "--out", folder / name]))):
        raise SystemExit(1)
    TRIALS.mkdir(exist_ok=True)
    shutil.copyfile(folder / name / "results.csv", TRIALS / f"{name}.csv")


def study_banking(file, folder):
    """Learn the first intents by name. A few queries of each other intent are unfamiliar."""
    table = pd.read_csv(file)
    is_known = table["target"].isin(sorted(set(table["target"]))[:N_INTENTS])
    known, other = folder / "known.csv", folder / "other.csv"
    table[is_known].groupby("target").head(PER_INTENT).to_csv(known, index=False)
    table[~is_known].groupby("target").head(PER_OTHER_INTENT).to_csv(other, index=False)
    study("banking", folder, known, "--target", "target", "--text", "text", "--ood", other)


def read(name):
    return pd.read_csv(TRIALS / f"{name}.csv")


def tables():
    """Return the page's tables, in its order."""
    found = []
    for name in BACKBONES:
        trials = read(name).query(f"{SIZE} in (1, 10)")
        means = trials.groupby(["method", SIZE])[list(SCORES)].mean().unstack(SIZE)
        means = means.rename(columns=SCORES, level=0).rename(columns="at {}".format, level=1)
        found.append(as_table(means.loc[list(METHODS)], header_rows=2))
    return found


def draw():
    figure = Figure(figsize=(11, 6.4), layout="constrained")
    for name, row in zip(BACKBONES, figure.subplots(len(BACKBONES), len(SCORES)), strict=True):
        for score, ax in zip(SCORES, row, strict=True):
            LowShotCurveDisplay.from_results(read(name), metric=score, ax=ax)
            ax.set_title(name.capitalize())
    share_legend(figure, "lower")
    (RESULTS.parent / "figures" / "backbones.png").write_bytes(png_bytes(figure))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--banking", type=Path)
    parser.add_argument("--flowers", type=Path)
    parser.add_argument("--out", type=Path, default="skuq-backbones", help="for the studies")
    args = parser.parse_args()
    if args.flowers:
        study("flowers", args.out, args.flowers, "--ood-classes", "tulips")
    if args.banking:
        args.out.mkdir(exist_ok=True)
        study_banking(args.banking, args.out)
    draw()
    current, page = iter(tables()), PAGE.read_text(encoding="utf-8")
    PAGE.write_text(TABLE.sub(lambda _: next(current), page), encoding="utf-8")
