"""The fold networks as a member of the committee. Each remembers its training rows' features."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.utils import gen_batches
from torch import Tensor

from skuq.heldout.folds import Folds
from skuq.nn.network import Model, Network
from skuq.nn.shortcuts import in_double, shortcuts
from skuq.training.batching import to_tensor

_SMALLEST_COSINE = 0.05


class _FoldNetwork:
    """One network, cut where its features are compared: by their angle about the rows' mean."""

    def __init__(self, network: Network) -> None:
        trunk, top = shortcuts(network.backbone).split()
        self.features = shortcuts(trunk).feature_function()
        self.logits = in_double(top.append(network.head))

    def remember(self, features: Tensor) -> None:
        self.centre = features.double().mean(0)
        self.radius = (features - self.centre).norm(dim=1).max()
        self.directions = F.normalize(features - self.centre)

    def __call__(self, inputs: Tensor, ignore: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return logits, shrunk where a row is unfamiliar, and its cosine distance."""
        features = self.features(inputs)
        centred = features - self.centre
        cosines = F.normalize(centred) @ self.directions.T
        nearest = (cosines if ignore is None else cosines.masked_fill(ignore, -1)).amax(1)
        # Logits grow with the distance from the data, so familiarity must fall faster.
        within_reach = (self.radius / centred.norm(dim=1).clamp(min=1e-30)).clamp(max=1)
        familiarity = nearest.clamp(min=_SMALLEST_COSINE).sqrt() * within_reach**2
        return self.logits(features) * familiarity[:, None], 1 - nearest


class FoldNetworks:
    """A trained model, prepared to give every fold's logits and distances."""

    def __init__(self, model: Model, memory: Sequence[np.ndarray]) -> None:
        self.scaler = model.scaler
        self.networks = [_FoldNetwork(network) for network in model.networks]
        for network, features in zip(self.networks, memory, strict=True):
            network.remember(to_tensor(features, model.scaler.gain.device))

    def __call__(self, X: Tensor) -> tuple[Tensor, Tensor]:
        """Return (folds, rows, classes) logits and (folds, rows) distances."""
        inputs = self.scaler(X)
        logits, distances = zip(*(network(inputs) for network in self.networks), strict=True)
        return torch.stack(logits), torch.stack(distances)


@torch.no_grad()
def memorise(
    model: Model, X: Tensor, folds: Folds, references: np.ndarray, chunk_size: int
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Return each network's memory, and each row's logits and distance under its own fold.

    A row that was not held out is not its own neighbour, so its distance is to other classes:
    too large, which errs towards fewer false alarms.
    """

    def chunks(rows: np.ndarray) -> list[np.ndarray]:
        return [rows[part] for part in gen_batches(len(rows), chunk_size)] if len(rows) else []

    memory = []
    logits, distances = np.empty((len(X), folds.y.max() + 1)), np.empty(len(X))
    for fold, network in enumerate(map(_FoldNetwork, model.networks)):
        kept = references[folds.learned(fold)[references]]
        features = torch.cat([network.features(model.scaler(X[part])) for part in chunks(kept)])
        network.remember(features.float())
        memory.append(features.float().cpu().numpy())
        for part in chunks(np.flatnonzero(folds.of_row == fold)):
            same_unit = to_tensor(folds.units[part, None] == folds.units[kept], X.device)
            found = network(model.scaler(X[part]), same_unit)
            logits[part], distances[part] = (each.cpu().numpy() for each in found)
    return memory, logits, distances
