"""Run a fitted committee on a chunk of rows, doing only the work that is asked for."""

from collections.abc import Collection, Sequence

import numpy as np
import torch
from scipy.special import log_softmax
from torch import Tensor

from skuq.heldout.judgement import Judgement
from skuq.lowshot.committee import Committee
from skuq.lowshot.networks import prepare
from skuq.lowshot.recipes import FEATURES, NETWORKS
from skuq.lowshot.views import Sketch
from skuq.nn.network import Model
from skuq.nn.reductions import summarise_classes
from skuq.training.batching import to_tensor

_PARTS_OF_THE_ENTROPY = {"expected_entropy", "mutual_information"}
_FROM_THE_FOLDS = {"novelty", "p_values", *_PARTS_OF_THE_ENTROPY}


class CommitteePredictor:
    """Probabilities come from the members of all the rows, and the rest from the folds'."""

    def __init__(
        self,
        model: Model,
        memory: Sequence[np.ndarray],
        sketch: Sketch | None,
        committee: Committee,
        judgement: Judgement,
        names: Collection[str],
    ) -> None:
        self.networks, self.sketch = prepare(model, memory), sketch
        self.committee, self.judgement, self.names = committee, judgement, set(names)

    def __call__(self, X: Tensor) -> dict[str, Tensor]:
        committee, judgement, rows = self.committee, self.judgement, X.cpu().numpy()
        network_inputs = to_tensor(self.sketch(rows), X.device) if self.sketch else X
        network_logits, features = (each.cpu().numpy() for each in self.networks(network_inputs))
        seen = committee.look(rows)
        # Far from the training rows, no member's opinion is worth anything.
        nearness = seen["nearness"][:, None] if "nearness" in seen else 1
        logits = judgement.pool(committee.scores(seen) | {NETWORKS: network_logits.mean(axis=0)})
        with_prior = torch.from_numpy(logits * nearness + judgement.log_prior)
        found = summarise_classes(with_prior[None], {*self.names, "entropy"})
        found["label"] = with_prior.argmax(1)
        if "place" in self.names:
            views = (seen[name] for name in ("direction", "columns") if name in seen)
            found["place"] = torch.from_numpy(next(views, network_logits.mean(axis=0)))
        if not self.names & _FROM_THE_FOLDS:
            return found

        scores = [
            committee.fold_scores(seen, fold) | {NETWORKS: own}
            for fold, own in enumerate(network_logits)
        ]
        fold_logits = np.stack([judgement.pool(own) for own in scores]) * nearness
        if "novelty" in self.names:
            distances = [
                committee.fold_distances(seen, fold) | {FEATURES: own}
                for fold, own in enumerate(features)
            ]
            found["novelty"] = torch.from_numpy(judgement.novelty_of(scores, distances))
        if "p_values" in self.names:
            p_values = judgement.sets.p_values(log_softmax(fold_logits, axis=2))
            found["p_values"] = torch.from_numpy(p_values)
        if self.names & _PARTS_OF_THE_ENTROPY:
            draws = torch.from_numpy(fold_logits + judgement.log_prior)
            disagreement = summarise_classes(draws, ["mutual_information"])["mutual_information"]
            found["mutual_information"] = torch.minimum(disagreement, found["entropy"])
            found["expected_entropy"] = found["entropy"] - found["mutual_information"]
        return found
