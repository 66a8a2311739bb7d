"""The image pairs and the draws of the published studies, for further experiments on them."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from skuq._utils.seeds import draw_seed
from skuq.io.reading import ReadOptions
from skuq.model_selection.subsampler import draw_rows
from skuq.model_selection.trial import TrialData, estimator_seed
from skuq.study.inputs import Sources, load_study_data

RESULTS = Path(__file__).parents[1] / "docs" / "results"


def make_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--cifar10", default="cifar10", help="an .npz in CIFAR-10's place")
    parser.add_argument("--svhn", default="svhn", help="an .npz in SVHN's place")
    return parser


def load_pair(name: str, args: argparse.Namespace) -> TrialData:
    names = {"fashion-mnist": ("fashion-mnist", "mnist"), "cifar10": (args.cifar10, args.svhn)}
    return load_study_data(Sources(names[name][0], ood=names[name][1]), ReadOptions())[0]


def spread(rows: np.ndarray, count: int) -> np.ndarray:
    """Take evenly spaced rows, since a file may be sorted by class."""
    return rows[:: len(rows) // count][:count]


def trials(
    y: np.ndarray, sizes: Sequence[int], count: int
) -> Iterator[tuple[dict, np.ndarray, int]]:
    """Yield the keys, the training rows and the estimator's seed of a study with seed 0."""
    for size in sizes:
        for trial in range(count):
            key = size, trial, draw_seed(0)
            yield (
                {"samples_per_class": size, "trial": trial},
                draw_rows(y, *key),
                estimator_seed(*key),
            )


def publish(name: str, rows: pd.DataFrame | list[dict]) -> None:
    table = pd.DataFrame(rows)
    table.to_csv(RESULTS / f"{name}.csv", index=False, float_format="%.4f")
    keys = [key for key in ("data", "method", "samples_per_class") if key in table]
    print(table.drop(columns="trial").groupby(keys, sort=False).mean().round(3).to_string())
