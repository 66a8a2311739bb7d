"""Run the trials that a study's folder still lacks."""

import platform
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from skuq import __version__
from skuq._registry import YARDSTICKS
from skuq._utils.memory import is_out_of_memory
from skuq._utils.seeds import draw_seed
from skuq.io.reading import CLASSIFICATION, REGRESSION
from skuq.model_selection.parallel import map_trials
from skuq.model_selection.scoring import Scoring
from skuq.model_selection.trial import TrialData, run_trial
from skuq.nn.aggregation import AGGREGATIONS
from skuq.study.embedding import embed
from skuq.study.features import is_from_before_format_3, study_features, text_column
from skuq.study.fingerprint import fingerprint
from skuq.study.folder import StudyFolder, Trial, open_folder
from skuq.study.live_tables import LiveTables
from skuq.study.methods import TrialEncoder, is_neural, make_method, settled_kinds, with_encoder
from skuq.study.report import write_report
from skuq.study.tasks import TASKS
from skuq.training.devices import resolve_device, thread_limit, usable_gpus

MOST_TRIALS = 100_000
_FEWEST_ROWS = 3
# In rows trained on.
_COST_OF_AN_EPOCH, _COST_OF_A_PREDICTION, _COST_OF_A_GRADIENT = 10, 0.2, 1.5
_COST_OF_A_YARDSTICK, _USUAL_EPOCHS = 100, 100


@dataclass(frozen=True)
class Plan:
    """Which trials to run, and how."""

    methods: Sequence[str]
    sizes: Sequence[int]
    task: str = CLASSIFICATION
    n_trials: int = 5
    paper: bool = False
    epochs: int | None = None
    seed: int = 0
    features: str | None = None
    backbone: str | None = None
    marks_words: bool = False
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

    def fine_tunes(self, method: str) -> bool:
        return self.backbone is not None and is_neural(method)

    def estimator(self, method: str) -> Any:
        more = {"backbone": self.backbone} if self.fine_tunes(method) else {}
        return make_method(
            method, task=self.task, paper=self.paper, epochs=self.epochs, device=self.device, **more
        )


def default_sizes(data: TrialData, task: str) -> list[int]:
    """Return the usual sizes that fit; without a test set, half of the rows are left to test."""
    usual = TASKS[task].default_sizes
    if task == REGRESSION:
        largest = max(len(data.y) // 2 if data.X_test is None else len(data.y), _FEWEST_ROWS)
        sizes = [size for size in usual if size <= largest]
        return sizes if len(sizes) > 1 else sorted({max(largest // 2, _FEWEST_ROWS), largest})
    classes, counts = np.unique(data.y, return_counts=True)
    largest = counts.min() // 2 if data.X_test is None else counts.min()
    if largest == 0:
        raise ValueError(
            f"Class {classes.tolist()[counts.argmin()]!r} has one row, which leaves none to test "
            "on. Add rows, correct the label, or pass --test."
        )
    sizes = [size for size in usual if size <= largest]
    return sizes if len(sizes) > 1 else sorted({1, int(largest)})


def run_study(
    path: Path, data: TrialData, plan: Plan, about: dict[str, Any]
) -> tuple[str, dict[Trial, str]]:
    """Run what the folder lacks and write its report; return the summary and the failures."""
    trials, parameters, regression = plan.trials(), _parameters(plan), plan.task == REGRESSION
    if regression and min(plan.sizes) < _FEWEST_ROWS:
        raise ValueError(f"--rows must be at least {_FEWEST_ROWS}, so that one can be held out.")
    for size in plan.sizes:
        data.check_size(size, regression)
    if plan.backbone and isinstance(data.X, pd.DataFrame):
        text_column(settled_kinds(data.X))
    transformers, embedding = study_features(plan.features, plan.device, path, data.X)
    plan = replace(plan, marks_words=is_from_before_format_3(path))
    with open_folder(path) as folder:
        folder.claim(_settings(data, plan) | embedding, parameters, about)
        if todo := [trial for trial in trials if not folder.is_done(trial)]:
            if tuned := [trial for trial in todo if plan.fine_tunes(trial.method)]:
                _run_trials(folder, data, plan, tuned)
            others = [trial for trial in todo if not plan.fine_tunes(trial.method)]
            if transformers and others:
                draws = {trial[1:] for trial in others}
                drawn = [data.draw(*draw, draw_seed(plan.seed), regression) for draw in draws]
                data = embed(data, drawn, transformers, path / "embedded", regression)
            if others:
                _run_trials(folder, data, plan, others)
        errors = folder.failures()
        failures = {trial: errors[trial] for trial in sorted(errors.keys() & todo)}
        return write_report(folder, path), failures


def failure_message(failures: dict[Trial, str], plan: Plan) -> str:
    (method, size, trial), error = next(iter(failures.items()))
    return (
        f"{len(failures)} trial(s) failed, and the report lists them. The first: {method}, "
        f"{size} {TASKS[plan.task].size_words}, trial {trial}: {error}"
    )


def _settings(data: TrialData, plan: Plan) -> dict[str, Any]:
    """Return all that two runs must share for their trials to belong in one table."""
    groups = [] if data.groups is None else [data.groups]
    return {
        "task": plan.task,
        "data": fingerprint(data.X, data.y, *groups),
        "test data": fingerprint(data.X_test, data.y_test),
        "OOD data": fingerprint(data.X_ood),
        "features": plan.features,
        "backbone": plan.backbone,
        "protocol": "paper" if plan.paper else "defaults",
        "pool": data.pool or None,
        "epochs": plan.epochs,
        "seed": plan.seed,
        "threads": plan.threads,
    }


def _parameters(plan: Plan) -> dict[str, dict[str, Any]]:
    incidental = "device", "verbose", "callbacks", "random_state", "optimizer"
    return {
        name: {k: v for k, v in plan.estimator(name).get_params().items() if k not in incidental}
        for name in plan.methods
        if name not in YARDSTICKS
    }


def _run_trials(folder: StudyFolder, data: TrialData, plan: Plan, todo: list[Trial]) -> None:
    n_classes = 1 if plan.task == REGRESSION else len(np.unique(data.y))
    costs = [_cost(trial, plan, data, n_classes) for trial in todo]
    tables = LiveTables(folder)
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed} spent, {remaining} left"
    outcomes = map_trials(_attempt, data, [(trial, plan) for trial in todo], n_jobs=None)
    with (
        tqdm(total=sum(costs), bar_format=layout, smoothing=0, disable=None) as progress,
        closing(outcomes),
    ):
        progress.set_description_str(f"0/{len(todo)} trials")
        for count, (index, outcome) in enumerate(outcomes, start=1):
            folder.add(todo[index], outcome)
            tables.add(todo[index])
            progress.set_description_str(f"{count}/{len(todo)} trials", refresh=False)
            progress.update(costs[index])


def _attempt(data: TrialData, task: tuple[Trial, Plan]) -> dict[str, Any]:
    (method, size, number), plan = task
    # The paper's Figure 7 comes from the same fit and the same backward pass.
    extra = [f"gradient_{name}" for name in AGGREGATIONS if plan.paper and method == "gradient"]
    is_small = data.X.ndim == 2 and not plan.fine_tunes(method)
    if is_small and plan.device == "auto" and usable_gpus():
        # A table's network is quicker on a core of its own than on a shared GPU.
        plan = replace(plan, device="cpu")
    try:
        # The first optimizer in a process imports half of torch, which is no part of a fit's time.
        torch.optim.Adam([torch.zeros(1)])
        with thread_limit(plan.threads):
            # A table's medians, categories and words are learned from the trial's rows alone.
            encoder = TrialEncoder(text_features="words" if plan.marks_words else None)
            is_table = isinstance(data.X, pd.DataFrame) and not plan.fine_tunes(method)
            estimator = plan.estimator(method)
            if "class_embeddings" in estimator.get_params():
                estimator.set_params(class_embeddings=data.class_embeddings)
            estimator = with_encoder(estimator, encoder if is_table else None)
            scores = run_trial(
                estimator,
                data,
                size,
                number,
                draw_seed(plan.seed),
                Scoring(plan.paper, extra, details=True),
            )
        return {"scores": scores, "environment": _environment(plan.device)}
    except Exception as error:
        if is_out_of_memory(error):
            options = f"--n-jobs, {TASKS[plan.task].size_option}"
            options += ", --image-size" * (data.X.ndim > 2)
            return {"error": f"out of memory; lower one of {options}."}
        return {"error": f"{type(error).__name__}: {error}"}


@cache
def _environment(device: str) -> dict[str, str]:
    packages = {name: version(name) for name in ("torch", "skorch", "scikit-learn", "numpy")}
    machine = {"Python": platform.python_version(), "device": resolve_device(device).type}
    return {"skuq": __version__, **packages, **machine}


def _cost(trial: Trial, plan: Plan, data: TrialData, n_classes: int) -> float:
    """Guess a trial's work in rows trained on, so that the time left means something."""
    if trial.method in YARDSTICKS:
        return _COST_OF_A_YARDSTICK
    estimator = plan.estimator(trial.method)
    n_networks = getattr(estimator, "n_members", 1)
    n_train = trial.size * n_classes
    n_scored = len(data.X if data.X_test is None else data.X_test)
    n_scored += 0 if data.X_ood is None else len(data.X_ood)
    per_scored_row = _COST_OF_A_GRADIENT if trial.method == "gradient" else _COST_OF_A_PREDICTION
    n_epochs = _USUAL_EPOCHS if estimator.max_epochs == "auto" else estimator.max_epochs
    return n_networks * ((n_train + _COST_OF_AN_EPOCH) * n_epochs + n_scored * per_scored_row)
