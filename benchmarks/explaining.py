"""Measure a batch's estimated shares, the test for a shift, and explanations of planted causes."""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skuq import LowShotClassifier, Note

MOST_CLASSES, SPARE_ROWS, BATCH, ROWS_EXPLAINED = 10, 40, 500, 100


def read(folders: list[Path]) -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
    for path in sorted(path for folder in folders for path in folder.iterdir()):
        if path.suffix == ".npz":
            arrays = np.load(path)
            yield (
                pd.DataFrame(arrays["X"].astype(np.float32)).add_prefix("x"),
                arrays["y"].astype(str),
            )
        else:
            table = pd.read_csv(path).dropna(subset="target").reset_index(drop=True)
            yield table.drop(columns="target"), table["target"].to_numpy(str)


def measure(X: pd.DataFrame, y: np.ndarray, k: int, seed: int, with_pool: bool) -> dict[str, Any]:
    """Train on k rows of each class, and judge a batch whose classes are thinned unevenly."""
    rng = np.random.default_rng([k, seed])
    classes = [rng.permutation(np.flatnonzero(y == label)) for label in np.unique(y)]
    classes = [rows for rows in classes if len(rows) >= k + SPARE_ROWS][:MOST_CLASSES]
    if len(classes) < 2:
        return {}
    kept = rng.permutation(np.geomspace(1, 0.15, len(classes)))
    rest = [
        rows[k:][: round(share * (len(rows) - k))]
        for rows, share in zip(classes, kept, strict=True)
    ]
    train, batch = (
        np.concatenate([rows[:k] for rows in classes]),
        rng.permutation(np.concatenate(rest))[:BATCH],
    )
    pool, new = batch if with_pool else batch[:0], X.iloc[batch]
    labels = np.array([*y[train], *[None] * len(pool)], dtype=object)
    model = LowShotClassifier(random_state=seed).fit(X.iloc[np.r_[train, pool]], labels)
    truth, counted = (
        (each[:, None] == model.classes_).mean(axis=0) for each in (y[batch], model.predict(new))
    )
    share, low, high = model.estimate_shares(new).to_numpy().T
    found = {
        "per class": k,
        "error of the shares": np.abs(share - truth).sum(),
        "error of counting": np.abs(counted - truth).sum(),
        "inside the interval": np.mean((low <= truth) & (truth <= high)),
        "its width": np.mean(high - low),
        "false alarms": float(model.detect_shift(new).is_shifted),
    }
    measured = [name for name in X.select_dtypes("number") if X[name].nunique() > 12]
    if not measured:
        return found
    name = measured[rng.integers(len(measured))]
    drifted = model.detect_shift(new.assign(**{name: new[name] + X[name].std()}))
    found["a drift is named"] = float(drifted.columns[:1] == [name])
    rows = new[new[name].fillna(0) != 0][:ROWS_EXPLAINED]
    for factor in (1000, 10, 0.001) if len(rows) else ():
        why = model.explain(rows.assign(**{name: rows[name] * factor}), contributions=False).why
        found[f"a cell times {factor} is named"] = np.mean([f"{name!r} is" in each for each in why])
    both = np.r_[train, batch[:ROWS_EXPLAINED]]
    coins = rng.permutation(len(both)) % 2
    planted = X.iloc[both].copy().assign(planted=4 * coins + rng.normal(size=len(both)))
    model.fit(planted[: len(train)], coins[: len(train)])
    leading = model.explain(planted[len(train) :]).contributions.idxmax(axis=1)
    return found | {"the deciding column leads": np.mean(leading == "planted")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folders",
        type=Path,
        nargs="+",
        help="hold tables with a column target, or .npz files with X and y",
    )
    parser.add_argument("--pool", action="store_true", help="also give fit the batch, unlabelled")
    args = parser.parse_args()
    warnings.simplefilter("ignore", Note)
    draws = [(k, seed) for k in (10, 25) for seed in (50, 51)]
    found = [measure(X, y, *draw, args.pool) for X, y in read(args.folders) for draw in draws]
    print(pd.DataFrame(found).groupby("per class").mean().T.round(3))


if __name__ == "__main__":
    main()
