"""LowShotClassifier beyond the study: tables, decisions, an ablation, pretrained features."""

import warnings

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.pairs import load_pair, make_parser, publish, spread, trials
from skuq import LowShotClassifier
from skuq._registry import METHODS
from skuq.heldout import temperature as held_out
from skuq.lowshot.networks import FoldEnsemble
from skuq.metrics import expected_calibration_error, ood_auc_score
from skuq.model_selection import low_shot_curve
from skuq.preprocessing import PretrainedFeatures
from skuq.study.methods import make_method

KEPT = ["method", "samples_per_class", "trial", "accuracy", "test_ece", "nll", "auc_test_ood"]


def table_sets():
    """Yield the odd rows of each table: the even ones served to choose the design."""
    for name in "digits", "wine", "breast_cancer":
        X, y = (part[1::2] for part in getattr(datasets, f"load_{name}")(return_X_y=True))
        sizes = (5, 10) if name == "wine" else (5, 10, 50)
        yield name, X[y < 7], y[y < 7], X[y >= 7] if name == "digits" else None, sizes


def tables(args):
    methods = {name: make_method(name) for name in METHODS} | {
        "logistic regression": make_pipeline(StandardScaler(), LogisticRegression()),
        "MLPClassifier": make_pipeline(StandardScaler(), MLPClassifier()),
    }
    found = [
        low_shot_curve(methods, X, y, samples_per_class=sizes, X_ood=X_ood, random_state=0)[
            KEPT
        ].assign(data=name)
        for name, X, y, X_ood, sizes in table_sets()
    ]
    publish("lowshot/tables", pd.concat(found))


def decide(model, X, y):
    sets = model.predict_set(X, confidence_level=0.9)
    return {
        "coverage": sets[np.arange(len(y)), y].mean(),
        "set_size": sets.sum(axis=1).mean(),
        "false_alarms": model.predict_novel(X, false_alarm_rate=0.05).mean(),
    }


def decisions(args):
    rows = []
    for name, X, y, _, _ in table_sets():
        for keys, train, seed in trials(y, (1, 5, 10), 20):
            model = LowShotClassifier(random_state=seed).fit(X[train], y[train])
            rows.append(
                {"data": name} | keys | decide(model, np.delete(X, train, 0), np.delete(y, train))
            )
    for name in "fashion-mnist", "cifar10":
        data = load_pair(name, args)
        for keys, train, seed in [*trials(data.y, (5, 10), 5), *trials(data.y, [50], 3)]:
            model = LowShotClassifier(random_state=seed).fit(data.X[train], data.y[train])
            rows.append(
                {"data": name}
                | keys
                | decide(model, spread(data.X_test, 500), spread(data.y_test, 500))
            )
    publish("lowshot/decisions", rows)


def scores(y, logits, novelty_in, novelty_out):
    proba = softmax(logits, axis=1)
    return {
        "accuracy": (proba.argmax(axis=1) == y).mean(),
        "test_ece": expected_calibration_error(y, proba),
        "nll": log_loss(y, proba),
        "auc_test_ood": ood_auc_score(novelty_in, novelty_out),
    }


@torch.no_grad()
def evidence(model, X):
    """Return each member's logits and signals, and its logits before familiarity shrinks them."""
    memory = {name: torch.tensor(values) for name, values in model.memory_.items()}
    ensemble = FoldEnsemble(model.net_.module_, memory)
    plain = []
    for member in ensemble.members:
        member.logits.register_forward_hook(lambda layer, inputs, output: plain.append(output))
    found = ensemble(torch.tensor(X))
    return [each.numpy() for each in (*found, torch.stack(plain))]


def variants(model, X_train, y_train, X_test, y_test, X_ood):
    """Score a fitted model with each of the parts that need no training taken out."""
    logits, signals, plain = (each.mean(0) for each in evidence(model, X_test))
    ood_signals = evidence(model, X_ood)[1].mean(0)

    def score(logits=logits, temperature=model.temperature_, weights=model.signal_weights_):
        return scores(y_test, logits / temperature, signals @ weights, ood_signals @ weights)

    rows = np.flatnonzero(~np.isnan(model.held_out_scores_))
    held, held_signals, held_plain = (
        each[model.folds_[rows], rows] for each in evidence(model, X_train)
    )
    prior = held_out.temperature_prior(
        *model.net_.module_.members[0].backbone.temperature_prior(10), len(y_train)
    )
    # On the design data, unshrunk logits needed a temperature this much higher.
    plain_prior = prior._replace(usual=prior.usual * 1.35)
    found = {
        "whole": score(),
        "no temperature": score(temperature=1),
        "no familiarity": score(
            plain, held_out.fit_temperature(held_plain, y_train[rows], plain_prior)
        ),
        "texture distance alone": score(weights=[1, 0, 0]),
        "feature distance alone": score(weights=[0, 1, 0]),
    }
    if len(rows):
        flat_prior = held_out.fit_temperature(held, y_train[rows], prior._replace(width=100))
        found["temperature without a prior"] = score(temperature=flat_prior)
        found["distances weighted equally"] = score(weights=[1, 1, 0] / held_signals.std(axis=0))
    return found


def ablation(args):
    rows = []
    for name in "fashion-mnist", "cifar10":
        data = load_pair(name, args)
        test = spread(data.X_test, 1000), spread(data.y_test, 1000), spread(data.X_ood, 500)
        for keys, train, seed in trials(data.y, (1, 5), 5):
            drawn = data.X[train], data.y[train]
            found = variants(LowShotClassifier(random_state=seed).fit(*drawn), *drawn, *test)
            if keys["samples_per_class"] == 5:
                unshifted = LowShotClassifier(max_shift=0, random_state=seed).fit(*drawn)
                found["no shifts"] = variants(unshifted, *drawn, *test)["whole"]
            rows += [
                {"data": name, "method": method} | keys | each for method, each in found.items()
            ]
    publish("lowshot/ablation", rows)


def pretrained(args):
    def first(X, y, count):
        rows = np.concatenate([np.flatnonzero(y == label)[:count] for label in range(10)])
        return embed(X[rows]), y[rows]

    data, embed = load_pair("cifar10", args), PretrainedFeatures("facebook/dinov2-small").transform
    X_test, y_test = first(data.X_test, data.y_test, 70)
    sets = {"X_test": X_test, "y_test": y_test, "X_ood": embed(data.X_ood[:300])}
    methods = {name: make_method(name) for name in ("ensemble", "lowshot")}
    table = low_shot_curve(
        methods, *first(data.X, data.y, 30), samples_per_class=(1, 5, 10), random_state=0, **sets
    )
    publish("lowshot/pretrained", table[KEPT])


if __name__ == "__main__":
    parts = {each.__name__: each for each in (tables, decisions, ablation, pretrained)}
    parser = make_parser(__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=" ".join(parts))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts:
        parts[part](arguments)
