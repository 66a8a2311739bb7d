"""The same networks in plain torch, skorch, torch-uncertainty and baal."""

import importlib.util
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from skorch import NeuralNetClassifier
from torch import Tensor, nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
N_DRAWS = 50
Predict = Callable[[Tensor], Tensor]


def convnet(channels_last: bool, dropout: bool = False) -> nn.Module:
    layers: list[nn.Module] = []
    for n_in, n_out in pairwise((3, 64, 128, 128)):
        layers += [nn.Conv2d(n_in, n_out, 3), nn.ReLU(), nn.BatchNorm2d(n_out), nn.MaxPool2d(2)]
    layers += [nn.Flatten(), nn.Linear(512, 256), nn.ReLU(), *[nn.Dropout(0.25)] * dropout]
    layout = torch.channels_last if channels_last else torch.contiguous_format
    return nn.Sequential(*layers, nn.Linear(256, 10)).to(DEVICE, memory_format=layout)


def mlp() -> nn.Module:
    return nn.Sequential(
        nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 10)
    )


def skorch_fit(module: nn.Module, X: np.ndarray, y: np.ndarray, epochs: int, tuned: bool) -> None:
    """Fit without a validation split; tuned, also with fused Adam and no callbacks."""
    extra = {"optimizer__fused": True, "callbacks": "disable"} if tuned else {}
    NeuralNetClassifier(
        module,
        criterion=nn.CrossEntropyLoss,
        optimizer=torch.optim.Adam,
        lr=1e-3,
        max_epochs=epochs,
        batch_size=64,
        iterator_train__shuffle=True,
        train_split=None,
        verbose=0,
        device=DEVICE,
        **extra,
    ).fit(X, y)


def torch_uncertainty_dropout(channels_last: bool) -> Predict:
    """Load its MC-Dropout wrapper alone: the package's ``__init__`` needs torchvision."""
    package = importlib.util.find_spec("torch_uncertainty")
    path = Path(package.origin).parent / "methods" / "mc_dropout.py"
    spec = importlib.util.spec_from_file_location("mc_dropout", path)
    source = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(source)
    model = source.mc_dropout(convnet(channels_last, dropout=True), N_DRAWS, on_batch=False).eval()
    return lambda batch: model(batch).view(N_DRAWS, len(batch), -1).softmax(2).mean(0)


def baal_dropout(channels_last: bool) -> Predict:
    from baal.bayesian import caching_utils, dropout
    from baal.modelwrapper import ModelWrapper, TrainingArgs

    network = caching_utils.patch_module(dropout.patch_module(convnet(channels_last, dropout=True)))
    model = ModelWrapper(network.eval(), TrainingArgs(replicate_in_memory=False))
    return lambda batch: model.predict_on_batch(batch, N_DRAWS).softmax(1).mean(2)


@torch.no_grad()
def in_batches(predict: Predict, images: Tensor, batch_size: int) -> Tensor:
    return torch.cat([predict(batch.to(DEVICE)) for batch in images.split(batch_size)])


def gradient_loop(network: nn.Module, images: Tensor) -> Tensor:
    scores = []
    for image in images.to(DEVICE):
        logits = network(image[None])
        parts = torch.autograd.grad(
            F.cross_entropy(logits, logits.argmax(1)), [*network.parameters()]
        )
        scores.append(sum(part.abs().sum() for part in parts))
    return torch.stack(scores)
