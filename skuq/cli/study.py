"""``skuq study``: compare the methods as the training rows grow."""

import dataclasses
from argparse import Namespace
from pathlib import Path

from skuq._registry import POOL_YARDSTICKS
from skuq.cli.options import asked_features, make_encoder, naming_the_way_out
from skuq.datasets.paper import SOURCES
from skuq.io.reading import CLASSIFICATION, REGRESSION, ReadOptions
from skuq.study.features import is_from_before_format_3, started_with
from skuq.study.inputs import Sources, describe, load_study_data
from skuq.study.methods import default_methods
from skuq.study.run import Plan, default_sizes, failure_message, run_study
from skuq.study.workers import workers

_DEMO = Sources("digits", ood_classes=("7", "8", "9"))


def run(args: Namespace) -> None:
    sources = Sources(args.data or _DEMO.data, args.test, args.ood, args.ood_classes or ())
    if args.data is None and args.ood is None and not args.ood_classes:
        sources = dataclasses.replace(_DEMO, test=args.test)
    name = Path(sources.data).resolve().name
    out = Path(args.out or f"skuq-study-{Path(name).stem}")
    options = dataclasses.replace(
        ReadOptions.of(args), keeps_pool=args.pool, top_8_bits=is_from_before_format_3(out)
    )
    if args.backbone and (args.features or args.protocol == "paper"):
        raise ValueError("--backbone goes with neither --features nor --protocol paper.")
    # The methods without a network get the same model's frozen features.
    asked = args.backbone or asked_features(args)
    loaded = load_study_data(sources, options, make_encoder(args), asked)
    data, features, task, _ = loaded
    _check_options(args, task)
    if features and asked is None:
        features = started_with(out)[0] or features
    is_paper_data = sources.data in SOURCES and features is None and task == CLASSIFICATION
    plan = Plan(
        methods=args.methods or default_methods(task, args.pool),
        sizes=args.spc or args.rows or default_sizes(data, task),
        task=task,
        n_trials=args.trials,
        paper=args.protocol == "paper" or (args.protocol == "auto" and is_paper_data),
        epochs=args.epochs,
        seed=args.seed,
        features=features,
        backbone=args.backbone,
        device=args.device,
        threads=args.threads,
    )
    if plan.paper and data.X.ndim == 2:
        raise ValueError(f"The paper's settings need images; {sources.data} is a table.")
    if plan.paper and features:
        raise ValueError("--protocol paper trains on the images themselves, not on --features.")
    about = {"name": name, "command": args.command_line, **describe(loaded), "notes": args.notes}
    with workers(args.scheduler, args.n_jobs, args.device, args.threads), naming_the_way_out():
        summary, failures = run_study(out, data, plan, about)
    print(f"{summary}\n\nReport: {out / 'report.html'}")
    if failures:
        raise ValueError(failure_message(failures, plan))


def _check_options(args: Namespace, task: str) -> None:
    needs_pool = [name for name in args.methods or () if name in POOL_YARDSTICKS]
    if needs_pool and not (args.pool and task == CLASSIFICATION):
        raise ValueError(f"The yardstick {needs_pool[0]} needs classes, and --pool.")
    if task == CLASSIFICATION and args.rows:
        raise ValueError(
            "--rows is for a numeric target, and this one is read as classes. Give the sizes with "
            "--spc, or pass --task regression."
        )
    if task == REGRESSION and args.spc:
        raise ValueError("A numeric target has no classes for --spc. Give the sizes with --rows.")
    if task == REGRESSION and args.protocol == "paper":
        raise ValueError("--protocol paper is for classes, and this target is numeric.")
