"""How much of a batch a person labels in an audit, beside MAPIE's Learn-then-Test.

Each folder holds tables with a column "target", or *.npz files with embeddings X and labels y.
Those with at least 1,000 rows are used. Both ways allow 5% errors, at 95% confidence.
"""

import argparse
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from mapie.risk_control import BinaryClassificationController
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.pairs import publish
from skuq import Audit, LowShotClassifier
from skuq.preprocessing import TableEncoder

RATE, CONFIDENCE, FEWEST_ROWS = 0.05, 0.95, 1000
# The share of the batch that Learn-then-Test trains on. It tests on as many rows again.
SHARES = 0.1, 0.2


def batches(folders):
    for path in sorted(path for folder in folders for path in folder.iterdir()):
        if path.suffix == ".npz":
            X, y = np.load(path)["X"].astype("f4"), np.load(path)["y"]
        else:
            X = pd.read_csv(path).dropna(subset="target")
            y = X.pop("target").to_numpy()
        if len(y) >= FEWEST_ROWS:
            yield path.name.split(".")[0], X, y.astype(str)


def outcome(accept, labels, y, rounds):
    errors = np.sum(accept & (labels != y)) / max(accept.sum(), 1)
    return {"labelled": 1 - accept.mean(), "rounds": rounds, "errors": errors}


def audited(X, y, seed):
    model, rounds = LowShotClassifier(random_state=seed), 0
    audit = Audit(model, X, error_rate=RATE, confidence_level=CONFIDENCE, random_state=seed)
    while len(rows := audit.ask()):
        audit.tell(rows, y[rows])
        rounds += 1
    return outcome(audit.accept, audit.labels, y, rounds)


def learned_then_tested(model, X, y, share, seed):
    """Control the precision of "this label is right", over ten thresholds of confidence."""
    order, size = np.random.default_rng(seed).permutation(len(y)), int(share * len(y))
    train, test, rest = np.split(order, [size, 2 * size])
    labels, confidence = model.fit(X[train], y[train]).predict(X), model.predict_proba(X).max(1)
    controller = BinaryClassificationController(
        lambda rows: np.c_[1 - confidence[rows], confidence[rows]],
        "precision",
        1 - RATE,
        CONFIDENCE,
        list_predict_params=np.unique(np.quantile(confidence[rest], np.arange(10) / 10)),
    ).calibrate(test, (labels == y)[test].astype(int))
    accept = np.zeros(len(y), dtype=bool)
    if controller.best_predict_param is not None:
        accept[rest] = controller.predict(rest)
    return outcome(accept, labels, y, 3)


def compare(name, X, y, seed):
    """Learn-then-Test gets its best model and sample size in hindsight, which flatters it."""
    found = {"audit": audited(X, y, seed)}
    X = TableEncoder().fit_transform(X) if isinstance(X, pd.DataFrame) else X
    linear = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
    for method, models in {
        "Learn-then-Test on lowshot": [LowShotClassifier(random_state=seed)],
        "Learn-then-Test on linear or forest": [linear, RandomForestClassifier(random_state=seed)],
    }.items():
        tried = (learned_then_tested(m, X, y, share, seed) for m, share in product(models, SHARES))
        found[method] = min(tried, key=lambda each: each["labelled"])
    return [{"data": name, "method": each, "trial": seed} | found[each] for each in found]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="of the file in docs/results/audit")
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--trials", type=int, default=2)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    trials = product(batches(arguments.folders), range(arguments.trials))
    rows = [row for batch, seed in trials for row in compare(*batch, seed)]
    publish(f"audit/{arguments.name}", rows)
