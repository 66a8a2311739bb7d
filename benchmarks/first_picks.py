"""Compare a model of the first suggested rows with one of as many random rows."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from skuq import LowShotClassifier

PICKS_PER_CLASS, MOST_IN_A_POOL, MOST_TESTED = 3, 1000, 600


def accuracies(X: np.ndarray, y: np.ndarray, seed: int) -> dict[str, float]:
    rng, n = np.random.RandomState(seed), PICKS_PER_CLASS * len(set(y))
    pool, rest = np.split(rng.permutation(len(y)), [min(len(y) * 2 // 3, MOST_IN_A_POOL)])
    model, test = LowShotClassifier(random_state=seed), rest[:MOST_TESTED]
    picks = {"random": rng.permutation(len(pool))[:n], "first": model.suggest_labels(X[pool], n)}
    return {
        name: model.fit(X[pool[rows]], y[pool[rows]]).score(X[test], y[test])
        for name, rows in picks.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds .npz files of embeddings X and labels y")
    found = []
    for path in sorted(parser.parse_args().folder.glob("*.npz")):
        arrays = np.load(path)
        X, y = arrays["X"].astype(np.float32), arrays["y"]
        found += [{"data": path.stem} | accuracies(X, y, seed) for seed in range(10, 15)]
    means = pd.DataFrame(found).groupby("data").mean()
    print(pd.concat([means, means.mean().to_frame("mean").T]).round(3))


if __name__ == "__main__":
    main()
