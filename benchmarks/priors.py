"""Derive the fitted priors again from a folder of data sets, and see which make a difference.

    python -m benchmarks.priors FOLDER [--groups Tables ...] [--only NAME ...]

FOLDER has any of the subfolders tables, regression, embeddings, named and images. A set is a CSV
file with a column ``target``, or an .npz file with ``X`` and ``y``. In named, that also has
``names``: each class's name, embedded, in sorted order.

Each prior in turn is divided and multiplied by 1.5, for as long as that lowers its group's loss by
more than two standard errors over the sets. The table shows where it ends, and how far the loss
moved in the first step. A prior that hardly moves it is a candidate for removal.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

import skuq
from skuq.committee import priors
from skuq.metrics import interval_score
from skuq.preprocessing import TableEncoder

STEP, MOST_STEPS, STANDARD_ERRORS = 1.5, 4, 2
MOST_CLASSES, TEST_ROWS, POOL_ROWS = 8, 30, 600


class Data(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    names: Any


@cache
def load(folder: Path) -> list[Data]:
    found = []
    for path in sorted(folder.glob("*")):
        if path.suffix == ".npz":
            arrays = np.load(path)
            found.append(Data(arrays["X"].astype("f4"), arrays["y"], arrays.get("names")))
        else:
            table = pd.read_csv(path).dropna(subset="target").sample(frac=1, random_state=0)
            X = TableEncoder().fit_transform(table.drop(columns="target"))
            found.append(Data(X, table["target"].to_numpy(), None))
    return found


def draw(y: np.ndarray, per_class: int) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Return rows to train on and to test on, and the others of the same classes."""
    rng = np.random.default_rng(per_class)
    rows = [rng.permutation(np.flatnonzero(y == label)) for label in np.unique(y)]
    rows = [each for each in rows if len(each) >= per_class + TEST_ROWS / 3][:MOST_CLASSES]
    if len(rows) < 2:
        return None
    parts = zip(*(np.split(each, [per_class, per_class + TEST_ROWS]) for each in rows), strict=True)
    train, test, rest = map(np.concatenate, parts)
    return train, test, rng.permutation(rest)


def classifier(data: Data, train: np.ndarray, pool: Any = (), **parameters: Any) -> Any:
    y = np.array([*data.y[train], *[None] * len(pool)], dtype=object)
    model = skuq.LowShotClassifier(random_state=0, **parameters)
    return model.fit(data.X[[*train, *pool]], y if len(pool) else data.y[train])


def classes_loss(data: Data, size: int, pool: bool = False, names: bool = False) -> float:
    """The logarithm of the log loss, so that easy and hard sets count alike."""
    if (rows := draw(data.y, size)) is None:
        return np.nan
    (train, test, rest), n_classes = rows, len(set(data.y[rows[0]]))
    vectors = dict(zip(np.unique(data.y), data.names, strict=True)) if names else None
    settings = {"class_embeddings": vectors, "class_prior": [1 / n_classes] * n_classes}
    model = classifier(data, train, rest[: POOL_ROWS * pool], **settings)
    return float(np.log(log_loss(data.y[test], model.predict_proba(data.X[test])) + 0.01))


def novelty_loss(data: Data, size: int) -> float:
    """One class is kept out of training, and should stand out."""
    if (rows := draw(data.y, size)) is None or len(set(data.y[rows[0]])) < 3:
        return np.nan
    (train, test, _), stranger = rows, data.y[rows[0][0]]
    model = classifier(data, train[data.y[train] != stranger])
    return 1 - roc_auc_score(data.y[test] == stranger, model.predict_uncertainty(data.X[test]))


def interval_loss(data: Data, size: int) -> float:
    model = skuq.LowShotRegressor(random_state=0).fit(data.X[:size], data.y[:size])
    test = slice(size, size + 300)
    return float(np.log(interval_score(data.y[test], model.predict_interval(data.X[test]))))


def shares_loss(data: Data, size: int) -> float:
    """The error of an uneven batch's shares, plus the interval score of their 90% intervals."""
    if (rows := draw(data.y, size)) is None:
        return np.nan
    model, others = classifier(data, rows[0]), np.concatenate(rows[1:])
    chances = 0.6 ** np.searchsorted(model.classes_, data.y[others])
    batch = others[np.random.default_rng(0).random(len(others)) < chances][:POOL_ROWS]
    found, truth = model.estimate_shares(data.X[batch]), data.y[batch, None] == model.classes_
    error = np.abs(found["share"] - truth.mean(axis=0)).mean()
    return float(error + interval_score(truth.mean(axis=0), found[["low", "high"]].to_numpy()) / 4)


# For each group: the kinds of data, the sizes, and the loss on one set at one size.
STUDIES: dict[type, tuple[list[str], list[int], Callable[[Data, int], float]]] = {
    priors.Tables: (["tables"], [1, 5, 10, 40], classes_loss),
    priors.Embeddings: (["embeddings"], [1, 5, 10], classes_loss),
    priors.Images: (["images"], [2, 10], classes_loss),
    priors.Unlabelled: (["tables", "named"], [1, 5], partial(classes_loss, pool=True)),
    priors.Names: (["named"], [1, 5], partial(classes_loss, pool=True, names=True)),
    priors.Signals: (["tables", "embeddings"], [5, 10], novelty_loss),
    priors.Regression: (["regression"], [20, 50], interval_loss),
    priors.Prevalence: (["tables", "named"], [10, 25], shares_loss),
}


def numbers_in(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], float]]:
    """Yield each number of a prior, with the names that lead to it."""
    if isinstance(value, tuple):
        for name, each in value._asdict().items():  # type: ignore[attr-defined]
            yield from numbers_in(each, (*path, name))
    elif value:
        yield path, value


def replaced(value: Any, path: tuple[str, ...], number: float) -> Any:
    if not path:
        return number
    return value._replace(**{path[0]: replaced(getattr(value, path[0]), path[1:], number)})


def derive(group: type, folder: Path, only: list[str]) -> Iterator[dict[str, Any]]:
    """Move the group's priors, one after another, and yield what became of each."""
    kinds, sizes, loss = STUDIES[group]
    sets = [data for kind in kinds for data in load(folder / kind)]

    def losses(path: tuple[str, ...], number: float) -> np.ndarray:
        setattr(group, path[0], replaced(getattr(group, path[0]), path[1:], number))
        try:
            found = pd.DataFrame([[loss(data, size) for size in sizes] for data in sets])
        except (ValueError, np.linalg.LinAlgError):
            # The step has left the prior's range.
            return np.full(len(best), np.inf)
        return found.mean(axis=1).dropna().to_numpy()

    names = [name for name in vars(group) if name[0] != "_" and (not only or name in only)]
    best = np.zeros(0)
    for path, today in [
        each for name in names for each in numbers_in(getattr(group, name), (name,))
    ] * bool(sets):
        best, value, moves = best if len(best) else losses(path, today), today, []
        for factor, step in product([STEP, 1 / STEP], range(MOST_STEPS)):
            if np.isclose(value, today * factor**step):
                change = (tried := losses(path, value * factor)) - best
                moves += [change.mean()] * (step == 0)
                if change.mean() < -STANDARD_ERRORS * change.std() / len(change) ** 0.5:
                    best, value = tried, value * factor
        setattr(group, path[0], replaced(getattr(group, path[0]), path[1:], value))
        name = ".".join([group.__name__, *path])
        yield {"prior": name, "today": today, "derived": value, "effect": np.abs(moves).max()}


def main(arguments: list[str] | None = None) -> None:
    groups = {group.__name__: group for group in priors.FITTED}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--groups", nargs="+", choices=groups, default=list(groups))
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME")
    args = parser.parse_args(arguments)
    print(f"{'prior':55}{'today':>9}{'derived':>9}{'effect':>9}")
    with warnings.catch_warnings(action="ignore"):
        for name in args.groups:
            for row in derive(groups[name], args.folder, args.only):
                print("{prior:55}{today:9.3g}{derived:9.3g}{effect:9.4f}".format(**row), flush=True)


if __name__ == "__main__":
    main()
