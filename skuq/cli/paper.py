"""``skuq paper``: measure tables, then draw each figure from them."""

from argparse import Namespace
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from skuq._registry import PAPER_METHODS
from skuq.io.files import write_atomically
from skuq.io.reading import ReadOptions
from skuq.io.results import as_csv
from skuq.study.figures import png_bytes
from skuq.study.inputs import Sources, describe, load_study_data
from skuq.study.paper import curves, toys
from skuq.study.run import Plan, failure_message, run_study
from skuq.study.workers import workers

_FULL_SIZES, _FULL_TRIALS = (1, 5, 10, 50, 100, 250, 500, 1000, 5000), 5
_QUICK_SIZES, _QUICK_TRIALS = (1, 5, 10), 3
_TOYS = {
    1: ("moons.csv", toys.moons_table, toys.moons_figure),
    4: ("sine.csv", toys.sine_table, toys.sine_figure),
}
# A pair's folder, its title and its figures.
_PAIRS = {
    "fashion-mnist": ("Fashion-MNIST, with MNIST as OOD", (2, 5, 7)),
    "cifar10": ("CIFAR-10, with SVHN as OOD", (3, 6, 7)),
    "cifar10-subset": ("CIFAR-10 subset, with an SVHN subset as OOD", (3, 6, 7)),
}


def run(args: Namespace) -> None:
    out = Path(args.out)
    out.mkdir(parents=True, exist_ok=True)
    tables, figures = Path(args.tables or out), sorted(set(args.figures))
    is_subset = (args.cifar10, args.svhn) != ("cifar10", "svhn")
    if args.tables:
        is_subset = not (tables / "cifar10").exists()
    pairs = {
        "fashion-mnist": Sources("fashion-mnist", ood="mnist"),
        "cifar10-subset" if is_subset else "cifar10": Sources(args.cifar10, ood=args.svhn),
    }
    for number in figures:
        needed = [name for name in pairs if number in _PAIRS[name][1]]
        if args.tables is None:
            with workers(args.scheduler, args.n_jobs, args.device, args.threads):
                if number in _TOYS:
                    write_atomically(out / _TOYS[number][0], as_csv(_TOYS[number][1]()))
                for name in needed:
                    _run_pair(pairs[name], out / name, args, only_gradient=number == 7)
        path = out / f"figure{number}.png"
        write_atomically(path, png_bytes(_draw(number, tables, needed)))
        print(f"Figure {number}: {path}")


def _run_pair(sources: Sources, folder: Path, args: Namespace, only_gradient: bool) -> None:
    loaded = load_study_data(sources, ReadOptions(data_home=args.data_home))
    sizes = args.spc or (_FULL_SIZES if args.full else _QUICK_SIZES)
    plan = Plan(
        methods=["gradient"] if only_gradient else PAPER_METHODS,
        sizes=sizes,
        n_trials=args.trials or (_FULL_TRIALS if args.full else _QUICK_TRIALS),
        paper=True,
        device=args.device,
        threads=args.threads,
    )
    about = {
        "name": folder.name,
        "command": args.command_line,
        **describe(loaded),
        "notes": args.notes,
    }
    _, failures = run_study(folder, loaded.data, plan, about)
    if failures:
        raise ValueError(failure_message(failures, plan))


def _draw(number: int, tables: Path, pairs: list[str]) -> Figure:
    if number in _TOYS:
        return _TOYS[number][2](pd.read_csv(tables / _TOYS[number][0]))
    if number == 7:
        return curves.aggregation_figure(
            {_PAIRS[name][0]: pd.read_csv(tables / name / "aggregations.csv") for name in pairs}
        )
    results = pd.read_csv(tables / pairs[0] / "results.csv")
    return curves.pair_figure(results, _PAIRS[pairs[0]][0], of_training_set=number in (5, 6))
