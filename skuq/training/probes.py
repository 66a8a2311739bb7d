"""Try a user's backbone on a few training rows, and refuse one that would mislead."""

import torch
from torch import Tensor, nn

from skuq.nn.network import Model
from skuq.nn.shortcuts import shortcuts

_N_ROWS = 8
# As shares of the largest feature: what rounding can explain in one batch, and between batches.
_SAME_BATCH, _OTHER_BATCH = 1e-5, 1e-3


@torch.no_grad()
def check_backbones(model: Model, X: Tensor) -> None:
    """Raise unless each backbone maps a row to features, the same in any call and any batch."""
    unknown = [each.backbone for each in model.networks if not shortcuts(each.backbone).is_sound]
    if not unknown:
        return
    inputs = model.scaler(X[:: max(1, len(X) // _N_ROWS)][:_N_ROWS]).float()
    for backbone in unknown:
        was_training = backbone.training
        backbone.eval()
        _check(backbone, inputs)
        backbone.train(was_training)


def _check(backbone: nn.Module, inputs: Tensor) -> None:
    def run(batch: Tensor) -> Tensor:
        return backbone(batch.clone()).flatten(1)

    features = run(inputs)
    largest = features.abs().max()
    if (run(inputs) - features).abs().max() > _SAME_BATCH * largest:
        raise ValueError(
            "The backbone stays random in evaluation mode: two calls on the same rows differ, so "
            "predictions would too. Make its noise depend on self.training, as in "
            "F.dropout(x, training=self.training). To sample its layers in prediction, use "
            "MCDropoutClassifier or MCDropoutRegressor with stochastic_layers='all'."
        )
    # Each half of the rows is run again, beside zeros in place of the other half.
    for kept in torch.arange(len(inputs), device=inputs.device).chunk(2):
        beside_zeros = run(torch.zeros_like(inputs).index_copy_(0, kept, inputs[kept]))
        if (beside_zeros - features)[kept].abs().max() > _OTHER_BATCH * largest:
            raise ValueError(
                "The backbone's features for a row depend on the other rows in its batch, so "
                "predictions would too. Recurrent and attention layers need batch_first=True, "
                "and batch normalisation needs track_running_stats=True."
            )
    # The zeros tell a softmax from a backbone that passes on rows of shares.
    if _are_probabilities(torch.cat([features, beside_zeros])):
        raise ValueError(
            "The backbone ends in a softmax: it returns probabilities, from which skuq's output "
            "layer learns poorly. Remove the softmax and the layer before it, so that it returns "
            "features. To keep a trained classifier whole, give it to PostHocClassifier."
        )


def _are_probabilities(features: Tensor) -> bool:
    return bool(features.min() >= 0 and (features.sum(1) - 1).abs().max() < _SAME_BATCH)
