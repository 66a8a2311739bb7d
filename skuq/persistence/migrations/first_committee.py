"""Turn a format-1 LowShotClassifier's attributes into format 2's, with the same numbers.

It was a committee of networks alone, with one temperature, one pool of rows for all labels'
sets, and a plain sum of three signals.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from skuq.committee.crossfit import FEATURES, NETWORKS, Committee, CrossFit, View
from skuq.committee.views.images import Pixels, Texture
from skuq.novelty.distances import Mahalanobis, NearestRow
from skuq.novelty.score import Novelty


def upgrade(fitted: dict[str, Any]) -> None:
    """Change the attributes in place."""
    weights = fitted["net_"].weights
    memory, temperature = fitted.pop("memory_"), fitted.pop("temperature_")
    n_folds = sum(name.startswith("features") for name in memory)
    surfaces = [memory[f"surface {fold}"] for fold in range(n_folds)]
    views: list[View] = []
    if "filters" in memory:
        views = [
            Texture(Pixels(weights["scaler.centre"], weights["scaler.gain"]), memory["filters"])
        ]
        surface = CrossFit("texture", [Mahalanobis(each[0], each[1:]) for each in surfaces])
    else:
        surface = CrossFit("input", [_nearest_row(each) for each in surfaces])

    is_single = fitted.pop("single_row_classes_")
    held = ~np.isnan(fitted["held_out_scores_"])
    sets = SimpleNamespace(
        scores=fitted["held_out_scores_"][held],
        folds=fitted["folds_"][held],
        # The labels were not stored. Any class with held-out rows stands for them all.
        labels=np.full(held.sum(), is_single.argmin()),
        evidence=np.ones(held.sum()),
        sizes=np.where(is_single, 0.0, 1.0),
        by_class=False,
    )
    novelty = Novelty(
        names=["surface", FEATURES, NETWORKS],
        centres=fitted.pop("signal_centre_"),
        gains=np.ones(3),
        weights=fitted.pop("signal_weights_"),
        handicaps=np.full(3, np.inf),
    )
    no_offsets = np.zeros(len(is_single))
    pool = SimpleNamespace(weights={NETWORKS: 1 / temperature}, offsets=no_offsets)
    alarm = SimpleNamespace(
        scores=fitted["held_out_novelty_"], evidence=np.ones(len(held)), interpolates=False
    )
    fitted |= {
        "encoder_": None,
        "medians_": None,
        "sketch_": None,
        "memory_": [memory[f"features {fold}"] for fold in range(n_folds)],
        "committee_": Committee(views, {}, {"surface": surface}),
        "judgement_": SimpleNamespace(
            pool=pool, log_prior=no_offsets, sets=sets, novelty=novelty, alarm=alarm, record=None
        ),
        "class_prior_": None,
        "class_count_": np.ones(len(is_single)),
    }


def _nearest_row(stacked: np.ndarray) -> NearestRow:
    centre, gain, scaled = stacked[0], stacked[1], stacked[2:]
    return NearestRow(scaled / gain + centre, np.ones(len(scaled), dtype=bool), centre, gain)
