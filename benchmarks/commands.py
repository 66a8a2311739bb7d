"""Time the commands' start, reading and writing against the libraries that they cannot avoid."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import best_times
from skuq.io.reading import ReadOptions
from skuq.io.sources import read_training
from skuq.preprocessing import TableEncoder

_IMPORTS = "import torch, pandas, sklearn"
_TRAINING_ROWS = 200


def _table(n_rows: int, n_columns: int) -> pd.DataFrame:
    """Return measurements to four decimals, and one of four classes in a last column."""
    values = np.random.default_rng(0).normal(size=(n_rows, n_columns)).round(4)
    kinds = np.array(list("abcd"))[values[:, :4].argmax(axis=1)]
    return pd.DataFrame(values).add_prefix("x").assign(kind=kinds)


def _python(folder: str, *arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)


def _time_predict(n_rows: int, peer: str, script: str) -> None:
    table = _table(_TRAINING_ROWS + n_rows, 18)
    with tempfile.TemporaryDirectory() as folder:
        table[:_TRAINING_ROWS].to_csv(Path(folder, "train.csv"), index=False)
        table[_TRAINING_ROWS:].drop(columns="kind").to_csv(Path(folder, "new.csv"), index=False)
        command = partial(_python, folder, "-m", "skuq")
        command("fit", "train.csv", "--target", "kind", "--out", "model")
        rivals = {
            "skuq": partial(command, "predict", "model", "new.csv"),
            "peer": partial(_python, folder, "-c", script),
        }
        times = best_times(rivals, 3)
    print(f"\nskuq predict, {n_rows:,} rows of 18 columns: {times['skuq']:.1f} s")
    print(f"  {times['skuq'] / times['peer']:.2f} times {peer} ({times['peer']:.1f} s)")


def predict_few() -> None:
    _time_predict(100, "importing pandas and sklearn.ensemble", "import pandas, sklearn.ensemble")


def predict_many() -> None:
    copy = f"{_IMPORTS}; pandas.read_csv('new.csv').to_csv('copy.csv', index=False)"
    _time_predict(100_000, "those imports, and pandas reading and writing the file", copy)


def read_wide() -> None:
    with tempfile.TemporaryDirectory() as folder:
        _table(40, 19_999).to_csv(path := Path(folder, "wide.csv"), index=False)

        def as_fit_does() -> None:
            rows = read_training(str(path), ReadOptions(target="kind"))
            TableEncoder(sort=True).fit_transform(rows.X)

        times = best_times({"skuq": as_fit_does, "pandas": partial(pd.read_csv, path)}, 5)
    print(f"\nReading and encoding 40 rows of 20,000 columns: {times['skuq']:.2f} s")
    print(f"  {times['skuq'] / times['pandas']:.2f} times pandas.read_csv")


PARTS = (predict_few, predict_many, read_wide)

if __name__ == "__main__":
    for part in PARTS:
        part()
