"""Time what a round of labelling waits for, and how that grows."""

import tempfile
from functools import partial

import numpy as np
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.semi_supervised import LabelSpreading

import skuq
from benchmarks.timing import Work, best_times, time_and_memory
from skuq.report import write_report


def table(n_rows: int, n_columns: int = 50) -> tuple[np.ndarray, np.ndarray]:
    return make_classification(n_rows, n_columns, n_informative=10, n_classes=5, random_state=0)


def embeddings(n_rows: int, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Like a model's own, these vary along some directions far more than along others."""
    rng, y = np.random.default_rng(0), np.arange(n_rows) % n_classes
    mixing = rng.normal(size=(384, 384)) / np.arange(1, 385)[:, None] ** 0.5
    rows = 0.7 * rng.normal(size=(n_classes, 384))[y] + rng.normal(size=(n_rows, 384))
    return normalize(rows @ mixing).astype(np.float32), y


def print_ratio(work: str, ours: Work, peer: Work, rounds: int) -> None:
    times = best_times({"ours": ours, "peer": peer}, rounds)
    print(f"  {work}: {times['ours']:.2f} s, {times['ours'] / times['peer']:.2f}", flush=True)


def labelling_round() -> None:
    print("\nLowShotClassifier, and its time over a peer's")
    model, forest = skuq.LowShotClassifier(missing_label=-1), RandomForestClassifier()
    for shape in (100, 50), (1000, 50), (100, 7000):
        fits = (partial(each.fit, *table(*shape)) for each in (model, forest))
        print_ratio(f"fit {shape}, over a forest's", *fits, rounds=5)

    X, y = table(51_000)
    decide = partial(model.fit(X[:1000], y[:1000]).predict_decisions, X[1000:])
    predict = partial(forest.fit(X[:1000], y[:1000]).predict_proba, X[1000:])
    print_ratio("decisions for 50,000 rows, over a forest's probabilities", decide, predict, 3)

    linear = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
    fits = (partial(each.fit, *embeddings(750, 150)) for each in (model, linear))
    print_ratio("fit 150 classes, over logistic regression's", *fits, rounds=5)

    X, y = embeddings(10_050, 10)
    y[50:] = -1
    fits = (partial(each.fit, X, y) for each in (model, LabelSpreading(kernel="knn")))
    print_ratio("fit with a pool of 10,000, over label spreading's", *fits, rounds=3)


def print_amounts(work: str, sizes: tuple[int, int], make: Work) -> None:
    found = [time_and_memory(make(size)) for size in sizes]
    amounts = "; ".join(f"{elapsed:.2f} s, {memory:.0f} MB" for elapsed, memory in found)
    print(f"  {work}, {sizes[0]:,} and {sizes[1]:,}: {amounts}", flush=True)


def growth() -> None:
    print("\nThe whole job in Python, at the usual size and at ten times it")
    fit = skuq.LowShotClassifier(missing_label=-1).fit
    fit(*table(100))

    def with_a_pool(n_rows: int) -> Work:
        X, y = embeddings(50 + n_rows, 10)
        return partial(fit, X, np.where(np.arange(len(y)) < 50, y, -1))

    print_amounts("Fit: labelled rows", (5000, 50_000), lambda n: partial(fit, *table(n, 20)))
    print_amounts("Fit: embeddings in the pool", (10_000, 100_000), with_a_pool)
    print_amounts(
        "Fit: classes of five", (100, 1000), lambda n: partial(fit, *embeddings(5 * n, n))
    )
    X, y = table(50_200, 20)
    of_scores, labels = skuq.PostHocClassifier("precomputed").fit, y[:, None] == np.arange(5)
    for work, method, arrays in [
        ("Fit: a detector's rows", skuq.LowShotDetector().fit, [X]),
        ("Fit: rows of scores", of_scores, [labels + X[:, :5], y]),
        ("Fit: rows with five labels", fit, [X, labels.astype(int)]),
    ]:
        print_amounts(
            work, (200, 2000), lambda n, f=method, of=arrays: partial(f, *(a[:n] for a in of))
        )
    model, sizes = skuq.LowShotClassifier().fit(X[:200], y[:200]), (5000, 50_000)
    rows, targets = make_friedman1(50_050, noise=1, random_state=0)
    regressor = skuq.LowShotRegressor().fit(rows[:50], targets[:50])
    for work, method, new in [
        ("First picks: rows", partial(skuq.LowShotClassifier().suggest_labels, n=20), X),
        ("Suggestions: rows", partial(model.suggest_labels, n=20), X),
        ("Next experiments: rows", partial(regressor.suggest_labels, n=10, goal="max"), rows),
        ("Shares of a batch: rows", model.estimate_shares, X),
        ("The test of a batch: rows", model.detect_shift, X),
        ("Explanations: rows", model.explain, X),
        ("An audit's first round: rows", lambda rows: skuq.Audit(model, rows).ask(), X),
        ("A detector's flags: rows", skuq.LowShotDetector().fit(X[:200]).predict_novel, X),
    ]:
        print_amounts(work, sizes, lambda n, method=method, new=new: partial(method, new[-n:]))
    with tempfile.TemporaryDirectory() as folder:
        print_amounts(
            "The report: labelled rows",
            (200, 2000),
            lambda n: partial(write_report, fit(X[:n], y[:n]), X[:n], y[:n], f"{folder}/{n}.html"),
        )


PARTS = labelling_round, growth
