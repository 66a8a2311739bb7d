"""Run the trials that a study's folder still lacks."""

import hashlib
import platform
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from skuq import __version__
from skuq._names import CLASSIFIERS
from skuq._seeds import draw_seed
from skuq.model_selection.parallel import map_trials
from skuq.model_selection.trial import TrialData, run_trial
from skuq.nn.gradients import AGGREGATIONS
from skuq.study.folder import StudyFolder, Trial
from skuq.study.methods import make_method, with_encoder
from skuq.training.devices import resolve_device, thread_limit

DEFAULT_SIZES = (1, 5, 10, 50)
MOST_TRIALS = 100_000


@dataclass(frozen=True)
class Plan:
    """Which trials to run, and how."""

    methods: Sequence[str] = tuple(CLASSIFIERS)
    sizes: Sequence[int] = DEFAULT_SIZES
    n_trials: int = 5
    paper: bool = False
    epochs: int | None = None
    seed: int = 0
    device: str = "auto"
    # Sums are rounded differently on more threads, so this is a setting and not a resource.
    threads: int = 1

    def trials(self) -> list[Trial]:
        """List the trials so that an unfinished study still compares every method."""
        count = self.n_trials * len(self.sizes) * len(self.methods)
        if count > MOST_TRIALS:
            raise ValueError(f"That is {count:,} trials, and the limit is {MOST_TRIALS:,}.")
        return [
            Trial(method, size, number)
            for number in range(self.n_trials)
            for size in sorted(set(self.sizes))
            for method in dict.fromkeys(self.methods)
        ]

    def estimator(self, method: str) -> Any:
        return make_method(method, paper=self.paper, epochs=self.epochs, device=self.device)


def default_sizes(data: TrialData) -> list[int]:
    """Return the usual sizes that fit; without a test set, half of each class is left to test."""
    classes, counts = np.unique(data.y, return_counts=True)
    largest = counts.min() // 2 if data.X_test is None else counts.min()
    if largest == 0:
        raise ValueError(
            f"Class {classes.tolist()[counts.argmin()]!r} has one row, which leaves none to test "
            "on. Add rows, correct the label, or pass --test."
        )
    sizes = [size for size in DEFAULT_SIZES if size <= largest]
    return sizes if len(sizes) > 1 else sorted({1, int(largest)})


def run_trials(
    folder: StudyFolder, data: TrialData, plan: Plan, about: dict[str, Any], n_jobs: int | None
) -> None:
    """Run the plan's unfinished trials; each is on disk as soon as it ends."""
    settings = {
        "data": _fingerprint(data.X, data.y),
        "test data": _fingerprint(data.X_test, data.y_test),
        "OOD data": _fingerprint(data.X_ood),
        "protocol": "paper" if plan.paper else "defaults",
        "epochs": plan.epochs,
        "seed": plan.seed,
        "threads": plan.threads,
    }
    methods = {name: plan.estimator(name).get_params() for name in plan.methods}
    for parameters in methods.values():
        for name in ("device", "verbose", "callbacks", "random_state"):
            del parameters[name]
    folder.claim(settings, methods, about)
    todo = [trial for trial in plan.trials() if not folder.is_done(trial)]
    costs = [_cost(trial, plan, data) for trial in todo]
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed} spent, {remaining} left"
    outcomes = map_trials(_attempt, data, [(trial, plan) for trial in todo], n_jobs)
    with (
        tqdm(total=sum(costs), bar_format=layout, smoothing=0, disable=not todo) as progress,
        closing(outcomes),
    ):
        progress.set_description_str(f"0/{len(todo)} trials")
        for count, (index, outcome) in enumerate(outcomes, start=1):
            folder.add(todo[index], outcome)
            folder.write_tables()
            progress.set_description_str(f"{count}/{len(todo)} trials", refresh=False)
            progress.update(costs[index])


def _attempt(data: TrialData, task: tuple[Trial, Plan]) -> dict[str, Any]:
    (method, size, number), plan = task
    # The paper's Figure 7 comes from the same fit and the same backward pass.
    extra = [f"gradient_{name}" for name in AGGREGATIONS if plan.paper and method == "gradient"]
    try:
        with thread_limit(plan.threads):
            estimator = with_encoder(plan.estimator(method), data.X)
            scores = run_trial(estimator, data, size, number, draw_seed(plan.seed), extra)
        return {"scores": scores, "environment": _environment(plan.device)}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


def _environment(device: str) -> dict[str, str]:
    packages = {name: version(name) for name in ("torch", "skorch", "scikit-learn", "numpy")}
    machine = {"Python": platform.python_version(), "device": resolve_device(device).type}
    return {"skuq": __version__, **packages, **machine}


def _cost(trial: Trial, plan: Plan, data: TrialData) -> float:
    """Guess a trial's work in rows trained on, so that the time left means something."""
    estimator = plan.estimator(trial.method)
    n_networks = getattr(estimator, "n_members", 1)
    n_train = trial.samples_per_class * len(np.unique(data.y))
    n_scored = len(data.X if data.X_test is None else data.X_test)
    n_scored += 0 if data.X_ood is None else len(data.X_ood)
    per_scored_row = 1.5 if trial.method == "gradient" else 0.2
    return n_networks * ((n_train + 10) * estimator.max_epochs + n_scored * per_scored_row)


def _fingerprint(*parts: Any) -> str | None:
    """Hash the values alone, in a way that no library's version changes."""
    if parts[0] is None:
        return None
    digest = hashlib.sha256()
    for part in parts:
        for array in [part[name] for name in part] if isinstance(part, pd.DataFrame) else [part]:
            values = np.asarray(array)
            digest.update(repr(values.shape).encode())
            if values.dtype.kind in "OUT":
                texts = ["" if pd.isna(value) else str(value) for value in values.ravel()]
                digest.update("\0".join(texts).encode())
            else:
                digest.update(np.ascontiguousarray(values))
    return digest.hexdigest()
