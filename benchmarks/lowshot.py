"""LowShotClassifier beside what a user would try instead, on real data.

The folder holds embeddings/*.npz with X and y, and photos/ with one subfolder per class.
"""

import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import skuq
from benchmarks import classifier_tables
from benchmarks.pairs import load_pair, make_parser, publish, spread, trials
from skuq._utils.groups import rank_within
from skuq._utils.sklearn_private import take_rows
from skuq.io.reading import ReadOptions
from skuq.io.sources import read_training
from skuq.metrics import expected_calibration_error, ood_auc_score
from skuq.preprocessing import TableEncoder

MOST_CLASSES, FEWEST_TEST_ROWS_PER_CLASS, MOST_TEST_ROWS = 10, 8, 400


def methods(X, size, seed):
    flatten = FunctionTransformer(lambda rows: rows.reshape(len(rows), -1))
    first = TableEncoder() if isinstance(X, pd.DataFrame) else flatten
    ensemble = skuq.DeepEnsembleClassifier(random_state=seed)
    if size > 1:
        ensemble = CalibratedClassifierCV(ensemble, method="temperature", cv=3, ensemble=False)
    peers = {
        "logistic regression": [StandardScaler(), LogisticRegression(max_iter=500)],
        "random forest": [RandomForestClassifier(random_state=seed)],
    }
    if X.ndim == 2:
        peers["tempered ensemble"] = [ensemble]
    found = {name: make_pipeline(clone(first), *steps) for name, steps in peers.items()}
    return {"lowshot": skuq.LowShotClassifier(random_state=seed)} | found


def scores(model, X, y, unfamiliar):
    proba, truth = model.predict_proba(X), (np.arange(len(y)), np.searchsorted(model.classes_, y))
    found = {
        "accuracy": np.mean(proba.argmax(axis=1) == truth[1]),
        "nll": -np.log(proba[truth].clip(1e-4)).mean(),
        "test_ece": expected_calibration_error(y, proba, labels=model.classes_),
    }
    for name, rows in unfamiliar.items():
        found[name] = ood_auc_score(*(skuq.predict_uncertainty(model, each) for each in (X, rows)))
    if isinstance(model, skuq.LowShotClassifier):
        sets = model.predict_set(X, confidence_level=0.9)
        found["coverage"], found["share_of_labels"] = sets[truth].mean(), sets.mean()
        found["false_alarms"] = model.predict_novel(X).mean()
    return found


def compare(name, X, y, draws, unfamiliar):
    """Yield each method's scores. The classes are equally common in training and in testing."""
    for size, count in draws.items():
        classes, counts = np.unique(y, return_counts=True)
        classes = classes[counts >= size + FEWEST_TEST_ROWS_PER_CLASS][:MOST_CLASSES]
        rows = np.flatnonzero(np.isin(y, classes))
        # scikit-learn's temperature scaling takes whole-number labels for column numbers.
        codes = np.searchsorted(classes, y)
        for keys, train, seed in trials(y[rows], [size], count) if len(classes) > 1 else ():
            rest = np.random.RandomState(seed).permutation(np.delete(rows, train))
            test = rest[
                rank_within(codes[rest])
                < min(np.bincount(codes[rest]).min(), MOST_TEST_ROWS // len(classes))
            ]
            for method, model in methods(X, size, seed).items():
                model.fit(take_rows(X, rows[train]), codes[rows[train]])
                found = scores(model, take_rows(X, test), codes[test], unfamiliar)
                yield {"data": name, "method": method} | keys | found


def tables(args):
    for name, X, y in classifier_tables.tables():
        yield from compare(name, X, y, {1: 3, 5: 3, 10: 3, 50: 1}, {})


def accepting(args):
    """Labels are drawn at random, so the classes have their own shares."""
    for name, X, y in classifier_tables.tables():
        for size, trial in product((50, 150), range(8)) if len(y) >= 300 else ():
            order = np.random.default_rng([size, trial]).permutation(len(y))
            train, test = order[:size], order[size:][:600]
            model = skuq.LowShotClassifier(random_state=trial).fit(X.iloc[train], y[train])
            for rate in 0.05, 0.1, 0.2:
                found = model.predict_decisions(X.iloc[test], error_rate=rate)
                is_lost = found.accept & (found.label != y[test])
                yield {
                    "data": name,
                    "method": f"{size} labels",
                    "samples_per_class": f"{rate:.0%}",
                    "trial": trial,
                    "accepted": found.accept.mean(),
                    "above": float(is_lost.sum() > rate * found.accept.sum()),
                    "worst_class": pd.Series(is_lost).groupby(y[test]).mean().max(),
                }


def embeddings(args):
    """The last quarter of the classes stands for unfamiliar input."""
    for path in sorted(args.folder.glob("embeddings/*.npz")):
        X, y = np.load(path)["X"].astype("f4"), np.load(path)["y"]
        classes = np.unique(y)
        unseen = np.isin(y, classes[-(len(classes) // 4) :])
        yield from compare(
            path.stem, X[~unseen], y[~unseen], {1: 3, 5: 3, 10: 3}, {"auc_test_ood": X[unseen]}
        )


def photos(args):
    rows, others = (
        read_training(str(args.folder / "photos"), ReadOptions()),
        load_pair("cifar10", args),
    )
    unfamiliar = {"auc_cifar10": spread(others.X_test, 300), "auc_svhn": spread(others.X_ood, 300)}
    yield from compare("photos", rows.X, rows.y, {10: 5}, unfamiliar)


if __name__ == "__main__":
    parts = {each.__name__: each for each in (tables, accepting, embeddings, photos)}
    parser = make_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts), help=" ".join(parts))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts:
        publish(f"lowshot/{part}", list(parts[part](arguments)))
