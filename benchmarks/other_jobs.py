"""Measure the detector, another system's scores, and several labels, each beside a plain way."""

import argparse
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from scipy.special import logit
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.explaining import read
from skuq import LowShotClassifier, LowShotDetector, Note, PostHocClassifier
from skuq.preprocessing import PretrainedFeatures, TableEncoder

MODEL, ERROR_RATE = "facebook/dinov2-small", 0.1
Rows = Iterator[dict[str, Any]]


def draws(n_rows: int, sizes: tuple[int, ...], trials: int) -> Iterator[tuple[int, Any, Any]]:
    for size in sizes:
        for seed in range(trials):
            yield size, *np.split(np.random.default_rng([size, seed]).permutation(n_rows), [size])


def tables(paths: list[Path], trials: int) -> Rows:
    """The commonest class is the good one."""
    for X, y in read(paths):
        is_good = y == pd.Series(y).mode()[0]
        good, odd = X[is_good], X[~is_good][:400]
        for size, train, test in draws(len(good), (10, 100), trials) if len(good) >= 150 else ():
            known, new = good.iloc[train], pd.concat([good.iloc[test[:200]], odd])
            is_odd, encoder = np.arange(len(new)) >= len(test[:200]), TableEncoder(allow_new=[*X])
            found = (
                LowShotDetector(encoder=encoder, random_state=0).fit(known).predict_decisions(new)
            )
            forest = make_pipeline(encoder, IsolationForest(random_state=0)).fit(known)
            yield {
                "size": size,
                "AUC": roc_auc_score(is_odd, found.novelty),
                "false alarms": found.novel[~is_odd].mean(),
                "isolation forest's AUC": roc_auc_score(is_odd, -forest.score_samples(new)),
            }


def photos_in(folder: Path) -> list[np.ndarray]:
    return [np.array(sorted(map(str, (folder / kind).iterdir()))) for kind in ("good", "defect")]


def defects(paths: list[Path], trials: int) -> Rows:
    """Each folder holds ``good`` and ``defect``."""
    for good, bad in map(photos_in, paths):
        for size, train, test in draws(len(good), (5, 30), trials):
            new, is_bad = [*good[test], *bad], np.arange(len(test) + len(bad)) >= len(test)
            found = LowShotDetector(random_state=0).fit(good[train]).predict_decisions(new)
            whole = make_pipeline(PretrainedFeatures(MODEL), LowShotDetector(random_state=0))
            yield {
                "size": size,
                "AUC": roc_auc_score(is_bad, found.novelty),
                "false alarms": found.novel[~is_bad].mean(),
                "defects flagged": found.novel[is_bad].mean(),
                "whole photos' AUC": roc_auc_score(
                    is_bad, -whole.fit(good[train]).score_samples(new)
                ),
            }


def classes(paths: list[Path], trials: int) -> Rows:
    """The same folders, with as many labelled photos of each kind."""
    for good, bad in map(photos_in, paths):
        for size, train, test in draws(min(len(good), len(bad)), (5, 20), trials):
            X, y = np.append(good[train], bad[train]), np.repeat([0, 1], size)
            new, truth = np.append(good[test], bad[test]), np.repeat([0, 1], len(test))
            models = {
                "accuracy": LowShotClassifier(encoder=PretrainedFeatures(MODEL), random_state=0),
                "whole photos'": make_pipeline(
                    PretrainedFeatures(MODEL), LowShotClassifier(random_state=0)
                ),
            }
            yield {"size": size} | {
                name: each.fit(X, y).score(new, truth) for name, each in models.items()
            }


def speed(paths: list[Path], trials: int) -> Rows:
    """Learn five photos and judge the others, in processor time and without the cache."""
    from transformers import AutoImageProcessor, AutoModel

    network = AutoModel.from_pretrained(MODEL)
    processor = AutoImageProcessor.from_pretrained(MODEL, backend="pil")

    @torch.inference_mode()
    def patches(paths: np.ndarray) -> torch.Tensor:
        pixels = processor([Image.open(each).convert("RGB") for each in paths], return_tensors="pt")
        return torch.nn.functional.normalize(network(**pixels).last_hidden_state[:, 1:], dim=2)

    def plain(known: np.ndarray, new: np.ndarray) -> Any:
        kept, batches = patches(known).flatten(0, 1), np.array_split(new, len(new) // 8)
        return [(1 - (patches(each) @ kept.T).amax(2)).topk(3).values.mean(1) for each in batches]

    def own(known: np.ndarray, new: np.ndarray) -> Any:
        return (
            LowShotDetector(encoder=PretrainedFeatures(MODEL, cache=False)).fit(known).predict(new)
        )

    for good, bad in map(photos_in, paths):
        own(good[:2], bad[:1])
        for _ in range(trials):
            seconds = []
            for work in plain, own:
                start = time.process_time()
                work(good[:5], bad)
                seconds.append(time.process_time() - start)
            yield {"size": 5, "times as fast as a plain loop": seconds[0] / seconds[1]}


def scores(paths: list[Path], trials: int) -> Rows:
    """Each table holds a probability of the second of two classes, and the truth."""
    for proba, y in (pd.read_csv(path).T.to_numpy() for path in paths):
        proba = proba.astype(float)
        ways = {
            "precomputed": (PostHocClassifier("precomputed", random_state=0), proba),
            "on log odds": (
                PostHocClassifier(LogisticRegression(), random_state=0),
                logit(proba)[:, None],
            ),
        }
        for size, train, test in draws(len(y), (100, 300), trials):
            row = {"size": size, "raw: log loss": log_loss(y[test], proba[test])}
            for name, (model, X) in ways.items():
                found = model.fit(X[train], y[train]).predict_decisions(
                    X[test], error_rate=ERROR_RATE
                )
                row[f"{name}: log loss"] = log_loss(y[test], found.proba)
                row |= {f"{name}: {key}": value for key, value in accepted(found, y[test]).items()}
            yield row


def labels(paths: list[Path], trials: int) -> Rows:
    """A table's columns of 0 and 1 are its labels."""
    for table in map(pd.read_csv, paths):
        is_a_label = table.isin([0, 1]).all()
        X, Y = table.loc[:, ~is_a_label].to_numpy(), table.loc[:, is_a_label].to_numpy()
        peers = {
            "linear": make_pipeline(StandardScaler(), LogisticRegression()),
            "forest": RandomForestClassifier(random_state=0),
        }
        for size, train, test in draws(len(Y), (50, 200), trials):
            model, truth = LowShotClassifier(random_state=0).fit(X[train], Y[train]), Y[test]
            found = model.predict_decisions(X[test], error_rate=ERROR_RATE)
            row = {"size": size, "log loss": log_loss(truth.ravel(), found.proba.ravel())}
            for name, peer in peers.items():
                proba = MultiOutputClassifier(peer).fit(X[train], Y[train]).predict_proba(X[test])
                # A forest's probability of 0 would decide its log loss alone.
                row[name] = log_loss(
                    truth.ravel(), np.array(proba)[..., 1].T.ravel().clip(0.005, 0.995)
                )
            yield row | accepted(found, truth)


def accepted(found: Any, truth: np.ndarray) -> dict[str, float]:
    errors, counts = (found.accept & (found.label != truth)).sum(axis=0), found.accept.sum(axis=0)
    return {
        "accepted": found.accept.mean(),
        "above the rate": np.mean(errors > ERROR_RATE * counts),
    }


def main() -> None:
    parts = {each.__name__: each for each in (tables, defects, classes, speed, scores, labels)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--trials", type=int, default=3)
    args = parser.parse_args()
    warnings.simplefilter("ignore", Note)
    found = pd.DataFrame(parts[args.part](args.paths, args.trials))
    print(found.groupby("size").mean().T.round(3).to_string())


if __name__ == "__main__":
    main()
