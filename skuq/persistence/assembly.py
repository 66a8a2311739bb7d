"""Build a fitted estimator from what a model file holds of it."""

from typing import Any, NamedTuple

import numpy as np


class StoredNet(NamedTuple):
    """What stands for ``net_`` until the networks are built again."""

    # The estimator's parameters when it was fitted, whatever ``set_params`` did later.
    parameters: dict[str, Any]
    weights: dict[str, np.ndarray]
    train_loss: list[float]


def assemble(cls: type, parameters: dict[str, Any], fitted: dict[str, Any]) -> Any:
    """Return the estimator. A file sets no attribute but fitted ones."""
    net = fitted.pop("net_", None)
    estimator = cls(**(net.parameters if net else parameters))
    vars(estimator).update({name: each for name, each in fitted.items() if name.endswith("_")})
    if net:
        _restore_net(estimator, net)
        estimator._fitted_parameters = estimator.get_params(deep=False)
        estimator.set_params(**parameters)
    return estimator


def _restore_net(estimator: Any, stored: StoredNet) -> None:
    # A model without networks has no use for these.
    import torch
    from skorch.history import History

    from skuq.training.devices import resolve_device, seeded

    device = resolve_device(estimator.device)
    with seeded(0, device):
        model = estimator._make_model().eval()
        weights = {key: torch.tensor(each) for key, each in stored.weights.items()}
        try:
            model.load_state_dict(weights)
        except RuntimeError as error:
            raise ValueError(f"The saved weights do not fit this backbone. {error}") from error
        net = estimator._make_net(model, estimator._make_likelihood(), device)
        # A loaded net is never trained on, and its optimizer would take two seconds to import.
        net._initialize_callbacks()._initialize_module()._initialize_criterion().initialized_ = True
    estimator.net_ = net
    estimator.net_.history = History(
        {"epoch": epoch, "train_loss": loss, "batches": []}
        for epoch, loss in enumerate(stored.train_loss, start=1)
    )
