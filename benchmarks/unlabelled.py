"""What a pool and the classes' names buy, beside scikit-learn's ways to use a pool.

The folder holds named/*.npz with embeddings X, labels y and the sorted classes' embedded names;
and few-shot/*.csv with a column "target".
"""

import argparse
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

from benchmarks import classifier_tables
from benchmarks.pairs import publish
from skuq import LowShotClassifier
from skuq.preprocessing import TableEncoder

MOST_CLASSES, TESTED_PER_CLASS, MOST_IN_A_POOL, TRIALS = 10, 20, 1500, 5
UNLABELLED = -1


def fitted(X, y, train, twice, pool, names, seed):
    """Yield each method's model. All assume that the classes are equally common."""
    shares = [1 / (y[train].max() + 1)] * (y[train].max() + 1)
    both, marked = np.r_[train, pool], np.r_[y[train], np.full(len(pool), UNLABELLED)]
    given = {"class_prior": shares, "missing_label": UNLABELLED, "random_state": seed}
    if names is not None:
        model = LowShotClassifier(class_embeddings=dict(enumerate(names)), **given)
        yield "lowshot with pool and names", model.fit(X[both], marked)
    yield "lowshot with the pool", LowShotClassifier(**given).fit(X[both], marked)
    yield "lowshot", LowShotClassifier(**given).fit(X[train], y[train])
    linear = LogisticRegression(max_iter=500)
    for name, peer, rows, labels in [
        ("label spreading", LabelSpreading(kernel="knn"), both, marked),
        ("self-training", SelfTrainingClassifier(linear), both, marked),
        ("logistic regression", linear, train, y[train]),
        ("the same with twice the labels", linear, twice, y[twice]),
    ]:
        yield name, make_pipeline(StandardScaler(), peer).fit(X[rows], labels)


def compare(name, X, labels, names=None, sizes=(1, 2, 5, 10), trials=TRIALS):
    """The pool is what is neither labelled nor tested, with any further classes."""
    classes, counts = np.unique(labels, return_counts=True)
    used = np.flatnonzero(counts >= TESTED_PER_CLASS + 2 * max(sizes))[:MOST_CLASSES]
    y = pd.Index(classes[used]).get_indexer(labels)
    for size, trial in product(sizes, range(trials)) if len(used) > 1 else ():
        rng = np.random.default_rng([size, trial])
        shuffled = [rng.permutation(np.flatnonzero(y == code)) for code in range(len(used))]
        test = np.concatenate([rows[-max(TESTED_PER_CLASS, len(rows) // 5) :] for rows in shuffled])
        train, twice = (np.concatenate([rows[:n] for rows in shuffled]) for n in (size, 2 * size))
        pool = rng.permutation(np.setdiff1d(np.arange(len(y)), np.r_[test, train]))[:MOST_IN_A_POOL]
        own_names = None if names is None else names[used]
        for method, model in fitted(X, y, train, twice, pool, own_names, trial):
            accuracy = balanced_accuracy_score(y[test], model.predict(X[test]))
            keys = {"data": name, "method": method, "samples_per_class": size, "trial": trial}
            yield keys | {"accuracy": accuracy}


def named(folder):
    for path in sorted(folder.glob("named/*.npz")):
        arrays = np.load(path)
        X, names = arrays["X"].astype("f4"), arrays["names"].astype("f4")
        yield from compare(path.stem, X, arrays["y"], names)


def tables(folder):
    for name, X, y in classifier_tables.tables():
        yield from compare(name, TableEncoder().fit_transform(X), y)


def few_shot(folder):
    for path in sorted(folder.glob("few-shot/*.csv*")):
        table = pd.read_csv(path)
        y = table.pop("target").to_numpy()
        X = TableEncoder().fit_transform(table)
        yield from compare(path.name.split(".")[0], X, y, sizes=(1, 5), trials=4 * TRIALS)


if __name__ == "__main__":
    parts = {each.__name__: each for each in (named, tables, few_shot)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts), help=" ".join(parts))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts:
        publish(f"unlabelled/{part}", list(parts[part](arguments.folder)))
