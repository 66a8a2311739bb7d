"""Networks that remember their training rows' features, and so tell how familiar a row is."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from skuq.nn.network import Model, Network, alike_dense_layers
from skuq.nn.shortcuts import in_double, shortcuts

_SMALLEST_COSINE = 0.05


class _AnyNetworks:
    """Networks, cut where their features are compared. Tensors have one slice per network."""

    def __init__(self, networks: Sequence[Network]) -> None:
        parts = [shortcuts(network.backbone).split() for network in networks]
        self.trunks = [shortcuts(trunk).feature_function() for trunk, _ in parts]
        self.tops = [
            in_double(top.append(network.head))
            for (_, top), network in zip(parts, networks, strict=True)
        ]

    def features(self, inputs: Tensor) -> Tensor:
        return torch.stack([trunk(inputs) for trunk in self.trunks])

    def outputs(self, features: Tensor) -> Tensor:
        return torch.stack([top(own) for top, own in zip(self.tops, features, strict=True)])


class _DenseNetworks:
    """The same for plain MLPs of one shape, with one product per layer for all of them."""

    def __init__(self, members: Sequence[Sequence[nn.Linear]]) -> None:
        *self.hidden, self.head = [
            (
                torch.stack([layer.bias.detach()[None] for layer in layers]).double(),
                torch.stack([layer.weight.detach().T for layer in layers]).double(),
            )
            for layers in zip(*members, strict=True)
        ]

    def features(self, inputs: Tensor) -> Tensor:
        values = inputs.flatten(1).double().expand(len(self.head[0]), -1, -1)
        for bias, weight in self.hidden:
            values = torch.baddbmm(bias, values, weight).relu_()
        return values

    def outputs(self, features: Tensor) -> Tensor:
        return torch.baddbmm(self.head[0], features, self.head[1])


def cut_networks(networks: Sequence[Network]) -> _AnyNetworks | _DenseNetworks:
    members = alike_dense_layers(networks)
    return _DenseNetworks(members) if members else _AnyNetworks(networks)


class Memory:
    """Each network's training rows, as directions from their mean."""

    def __init__(self, features: Sequence[Tensor]) -> None:
        centres = [own.double().mean(0) for own in features]
        most = max(map(len, features))
        # A network with fewer rows repeats some.
        centred = torch.stack(
            [
                (own - centre)[torch.arange(most, device=own.device) % len(own)]
                for own, centre in zip(features, centres, strict=True)
            ]
        )
        self.centres, self.radii = torch.stack(centres)[:, None], centred.norm(dim=2).amax(1, True)
        self.directions = F.normalize(centred, dim=2).mT

    def judge(self, features: Tensor, ignore: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return how far to trust the outputs for each row, and its cosine distance."""
        centred = features - self.centres
        lengths = torch.linalg.vector_norm(centred, dim=2).clamp_(min=1e-12)
        products = centred @ self.directions
        if ignore is not None:
            products.masked_fill_(ignore, -torch.inf)
        nearest = (products.amax(2) / lengths).clamp_(min=-1)
        # Outputs grow with the distance from the data, so trust must fall faster.
        within_radius = (self.radii / lengths).clamp_(max=1)
        trust = nearest.clamp(min=_SMALLEST_COSINE).sqrt_() * within_radius**2
        return trust[..., None], 1 - nearest


class FamiliarNetworks:
    """A trained model, prepared to give every fold's outputs and distances."""

    def __init__(self, model: Model, memory: Sequence[np.ndarray]) -> None:
        self.scaler, self.networks = model.scaler, cut_networks(model.networks)
        self.memory = Memory(
            [torch.tensor(each, device=model.scaler.gain.device) for each in memory]
        )

    def __call__(self, X: Tensor) -> tuple[Tensor, Tensor]:
        """Return (folds, rows, outputs), shrunk where a row is unfamiliar, and the distances."""
        features = self.networks.features(self.scaler(X))
        trust, distances = self.memory.judge(features)
        return self.networks.outputs(features) * trust, distances


# Preparing small networks takes far longer than running them on a row.
_prepared: WeakKeyDictionary[Model, tuple[list[tuple[int, int]], FamiliarNetworks]] = (
    WeakKeyDictionary()
)


def prepare(model: Model, memory: Sequence[np.ndarray]) -> FamiliarNetworks:
    """Return the fold networks. Plain MLPs are kept ready until their weights change or move."""
    stamp = [(each.data_ptr(), each._version) for each in model.parameters()]
    kept_stamp, networks = _prepared.get(model, (None, None))
    if networks is None or kept_stamp != stamp:
        networks = FamiliarNetworks(model, memory)
        if isinstance(networks.networks, _DenseNetworks):
            _prepared[model] = stamp, networks
    return networks
