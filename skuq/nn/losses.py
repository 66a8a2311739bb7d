"""Training losses. Each is a mean over the rows of a batch."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from skuq.nn.stochastic import Flipout

# In units of the target's variance. It stops a fit to noiseless rows from diverging.
SMALLEST_VARIANCE = 1e-4


class Loss(nn.Module):
    """A training loss. Define ``forward(output, target)``, which returns the batch's mean."""

    def __init__(self) -> None:
        super().__init__()

    def evaluate(self, network: nn.Module, inputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Run one network on a training batch; return its output and the loss.

        Override this for a loss that also looks at the network or its inputs.

        Parameters
        ----------
        network : Network
            The network in training.
        inputs, target : Tensor
            Scaled rows, and their class numbers or standardised targets.
        """
        output = network(inputs)
        return output, self(output, target)


# A loss whose own class defines ``value_and_slope`` vouches that it is a plain mean over rows.
# Stacked networks then share one call of it.


def _by_autograd(loss: Loss, output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    output = output.detach().requires_grad_()
    value = loss.forward(output, target)
    return value.detach(), torch.autograd.grad(value, output)[0]


class CrossEntropy(Loss):
    """The classifiers' usual loss."""

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        """Return the mean cross-entropy.

        Parameters
        ----------
        logits, target : Tensor
            The network's output, and the class numbers.
        """
        # With the rows last, the softmax over a few classes runs along whole vectors.
        # torch's own loss has no repeatable CUDA kernel for this layout.
        return -logits.T.log_softmax(0).gather(0, target[None]).mean()

    def value_and_slope(self, output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss, and its gradient with respect to the output.

        Parameters
        ----------
        output, target : Tensor
            As for ``forward``.
        """
        log_proba, columns = output.log_softmax(1), target[:, None]
        slope = log_proba.exp().scatter_add_(1, columns, log_proba.new_full(columns.shape, -1))
        return F.nll_loss(log_proba, target), slope.div_(len(target))


class BalancedCrossEntropy(Loss):
    """Add each class's log share to the logits, so that the network need not learn it."""

    log_shares: Tensor

    def __init__(self, counts: Tensor) -> None:
        super().__init__()
        self.plain = CrossEntropy()
        self.register_buffer("log_shares", (counts / counts.max()).log().float())

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        return self.plain(logits + self.log_shares, target)

    def value_and_slope(self, output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        return self.plain.value_and_slope(output + self.log_shares, target)


class SquaredError(Loss):
    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        return F.mse_loss(output[:, 0], target)

    def value_and_slope(self, output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        errors, slope = output[:, 0] - target, torch.zeros_like(output)
        slope[:, 0] = errors * (2 / len(errors))
        return errors.square().mean(), slope


def predicted_variance(output: Tensor) -> Tensor:
    """Read the variance from a regression head's second output."""
    return F.softplus(output[..., 1]) + SMALLEST_VARIANCE


class GaussianNLL(Loss):
    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        variance = predicted_variance(output)
        return (variance.log() + (output[:, 0] - target).square() / variance).mean() / 2

    value_and_slope = _by_autograd


class VariationalLoss(Loss):
    """Add every Flipout weight's divergence from the prior, per training row."""

    def __init__(self, likelihood: Loss, prior_std: float, n_rows: int) -> None:
        super().__init__()
        self.likelihood, self.prior_std, self.n_rows = likelihood, prior_std, n_rows

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        return self.likelihood(output, target)

    def evaluate(self, network: nn.Module, inputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        output, loss = self.likelihood.evaluate(network, inputs, target)
        layers = [layer for layer in network.modules() if isinstance(layer, Flipout)]
        divergence = torch.stack([layer.kl_divergence(self.prior_std) for layer in layers]).sum()
        return output, loss + divergence / self.n_rows
