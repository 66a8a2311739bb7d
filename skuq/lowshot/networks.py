"""Fold networks that remember their training rows, and say how far a row is from them."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from skuq.lowshot import distances
from skuq.nn.network import Model, Network
from skuq.nn.shortcuts import in_double, shortcuts

# Per member. It bounds the stored model and the cost of a prediction.
_MOST_REFERENCE_ROWS = 2048
# With fewer, the members' estimates differ so much that their distances share no scale.
_FEWEST_ROWS_FOR_A_COVARIANCE = 8


class Evidence(NamedTuple):
    """What members make of rows. Logits are already shrunk by the rows' familiarity."""

    logits: Tensor  # (..., rows, classes)
    signals: Tensor  # (..., rows, 3): the input's distance, the features', and a weak top logit


class _Member:
    """One network, cut where its features are compared."""

    def __init__(self, network: Network) -> None:
        trunk, top = shortcuts(network.backbone).split()
        self.features = shortcuts(trunk).feature_function()
        self.logits = in_double(top.append(network.head))


class FoldEnsemble:
    """Compute :class:`Evidence` from a trained model and a memory of plain tensors."""

    def __init__(self, model: Model, memory: Mapping[str, Tensor]) -> None:
        self.scaler, self.memory = model.scaler, dict(memory)
        self.members = [_Member(network) for network in model.networks]
        self._neighbours: dict[int, distances.FeatureNeighbours] = {}

    def __call__(self, X: Tensor) -> Evidence:
        """Return every member's evidence on raw rows."""
        inputs = self.scaler(X)
        surface = self._surface(X, inputs)
        each = [self._evidence(index, inputs, surface) for index in range(len(self.members))]
        return Evidence(*map(torch.stack, zip(*each, strict=True)))

    def memorise(
        self, X: Tensor, y: Tensor, member_rows: Tensor, folds: Tensor, chunk_size: int
    ) -> Evidence:
        """Fill the memory; return each row's evidence from its own fold's member.

        A class's only row was learned by that member too. It is not its own neighbour, so
        its distances are to other classes: too large, which errs towards fewer false alarms.
        """
        if X.ndim > 2:
            filters = distances.random_filters(self.scaler.output_shape[0])
            self.memory["filters"] = filters.to(X.device)
        surface = torch.cat(
            [self._surface(part, self.scaler(part)) for part in X.split(chunk_size)]
        )
        correlated = len(X) >= _FEWEST_ROWS_FOR_A_COVARIANCE
        found, order = [], []
        for index, (member, own_rows) in enumerate(zip(self.members, member_rows, strict=True)):
            kept = _spread_over_classes(own_rows.unique(), y)
            features = [member.features(self.scaler(X[part])) for part in kept.split(chunk_size)]
            self.memory[f"features {index}"] = torch.cat(features).float()
            # Scales come from the member's own rows, or held-out rows would look too familiar.
            self.memory[f"surface {index}"] = (
                distances.fit_neighbours(surface[kept])
                if X.ndim == 2
                else distances.fit_whitening(surface[kept[folds[kept] != index]], correlated)
            )
            for rows in torch.nonzero(folds == index)[:, 0].split(chunk_size):
                if len(rows):
                    inputs, itself = self.scaler(X[rows]), rows[:, None] == kept
                    found.append(self._evidence(index, inputs, surface[rows], itself))
                    order.append(rows)
        back = torch.cat(order).argsort()
        return Evidence(*(torch.cat(parts)[back] for parts in zip(*found, strict=True)))

    def _surface(self, X: Tensor, inputs: Tensor) -> Tensor:
        """Describe rows without the networks, which learn to ignore much of the input."""
        if X.ndim == 2:
            return X.double()
        return distances.texture(inputs, self.memory["filters"])

    def _evidence(
        self, index: int, inputs: Tensor, surface: Tensor, ignore: Tensor | None = None
    ) -> Evidence:
        if index not in self._neighbours:
            self._neighbours[index] = distances.FeatureNeighbours(self.memory[f"features {index}"])
        member, reference = self.members[index], self.memory[f"surface {index}"]
        features = member.features(inputs)
        deep, familiarity = self._neighbours[index](features, ignore)
        if inputs.ndim == 2:
            shallow = distances.log_nearest_distance(surface, reference, ignore)
        else:
            shallow = distances.log_mahalanobis(surface, reference)
        logits = member.logits(features) * familiarity[:, None]
        weakness = logits.mean(1) - logits.amax(1)
        return Evidence(logits, torch.stack([shallow, deep, weakness], dim=1))


def _spread_over_classes(rows: Tensor, y: Tensor) -> Tensor:
    """Keep at most the limit of rows, taking from each class in turn so that none is lost."""
    if len(rows) <= _MOST_REFERENCE_ROWS:
        return rows
    rows = rows[torch.randperm(len(rows), device=rows.device)]
    labels, order = y[rows].sort(stable=True)
    rank = torch.arange(len(rows), device=rows.device) - torch.searchsorted(labels, labels)
    return rows[order[rank.argsort(stable=True)[:_MOST_REFERENCE_ROWS]]]
