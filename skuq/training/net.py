"""The skorch net that trains every estimator."""

import math
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from skorch import NeuralNet
from skorch.callbacks import EarlyStopping, EpochTimer, LRScheduler, PrintLog
from skorch.exceptions import SkorchException
from torch import Tensor

from skuq.nn.fast.scratch import reuse_memory
from skuq.nn.fast.stacking import stacked
from skuq.nn.losses import Loss
from skuq.nn.network import Model, Network
from skuq.nn.shortcuts import shortcuts
from skuq.training.batching import Batches, TrainingRows
from skuq.training.callbacks import check_monitors, check_no_validation, needs_of, own_copies
from skuq.training.probes import check_backbones
from skuq.training.replay import Batch, ReplayedStep, can_replay, side_by_side

# Reading a loss stalls a GPU, so unless a callback needs them they are read this many at a time.
_STEPS_BETWEEN_READS = 64
# Finite losses diverge too: in times the first loss, the most for the last epoch and for any.
_LARGEST_LAST_LOSS, _LARGEST_LOSS = 1e2, 1e5
_SHARE_OF_EPOCHS_TO_SETTLE = 0.25
_FUSED = torch.optim.Adam, torch.optim.AdamW
# These need no closure, and treat stacked networks as they would treat each alone.
_NUMBER_BY_NUMBER = *_FUSED, torch.optim.SGD, torch.optim.RMSprop


class Net(NeuralNet):
    """Train a :class:`Model` on :class:`TrainingRows`, with no validation split.

    A batch holds the members' rows one after the other, so callbacks see ordinary batches.
    ``predict`` ignores sampling and serves callbacks; users predict with the estimator.
    """

    module_: Model
    criterion_: Loss
    # A scheduler holds the optimizer, and so tensors that may need moving from a GPU.
    cuda_dependent_attributes_ = ["callbacks"]  # noqa: RUF012
    _stacked_step: Callable[..., tuple[Tensor, Tensor]] | None = None
    _replayed_step: ReplayedStep | None = None

    def __init__(self, module: Model, criterion: Loss, **settings: Any) -> None:
        fixed: dict[str, Any] = {"iterator_train": Batches, "train_split": None}
        if settings["optimizer"] in _FUSED and "optimizer__foreach" not in settings:
            fixed["optimizer__fused"] = True
        super().__init__(module, criterion, **fixed | settings)

    def __getstate__(self) -> dict[str, Any]:
        # skorch can load module_ and criterion_ without a GPU, but not these second references.
        return super().__getstate__() | {"module": Model, "criterion": Loss}

    def get_default_callbacks(self) -> list[tuple[str, Any]]:
        return [("epoch_timer", EpochTimer()), ("print_log", PrintLog())] if self.verbose else []

    def fit(self, X: TrainingRows, y: None = None, **fit_params: Any) -> "Net":
        """Train. Unlike skorch, let Ctrl-C through and refuse a loss that diverges."""
        self.callbacks: list[Any] = own_copies(self.callbacks or ())
        self.initialize_callbacks()
        check_no_validation(self.callbacks_)
        self._needs = needs_of(callback for _, callback in self.callbacks_)
        model, loss = self.module, self.criterion
        check_backbones(model, X.X)
        self._is_plain = not self._needs.networks and self.optimizer in _NUMBER_BY_NUMBER
        may_stack = self._is_plain and not hasattr(self, "optimizer__param_groups")
        with stacked(model, loss) if may_stack else nullcontext() as stack:
            self._stacked_step = None if stack is None else stack.backpropagate
            if self._is_plain and can_replay(model, loss):
                self._replayed_step = ReplayedStep(self._set_gradients, model.parameters())
            try:
                self._train(X)
            finally:
                self._stacked_step = self._replayed_step = None
        # A branch that starts with zero weights shows its faults only now.
        check_backbones(model, X.X)
        return self

    def _train(self, X: TrainingRows) -> None:
        self.initialize()
        self._unread: list[dict[str, Any]] = []
        self._best_loss = math.inf
        self.notify("on_train_begin", X=X, y=X.y)
        reuses_memory = self._stacked_step is None and all(
            shortcuts(network.backbone).reuses_memory for network in self.module_.networks
        )
        try:
            with reuse_memory() if reuses_memory else nullcontext():
                self.fit_loop(X)
        except KeyboardInterrupt:
            # This is also how skorch's EarlyStopping ends a fit.
            stoppers = [each for _, each in self.callbacks_ if isinstance(each, EarlyStopping)]
            if not any(each.misses_ >= each.patience for each in stoppers):
                raise
        except (KeyError, SkorchException):
            if self.history and "train_loss" in self.history[-1]:
                check_monitors(self.callbacks_, self.history[-1])
            raise
        self._read_losses()
        self.notify("on_train_end", X=X, y=X.y)
        self._check_convergence()
        # Adam's moments and the last gradients would quadruple a stored model.
        self.optimizer_.zero_grad()
        self.optimizer_.state.clear()

    def run_single_epoch(
        self,
        iterator: Iterable[Batch] | None,
        training: bool,
        prefix: str,
        step_fn: Callable[..., dict[str, Tensor]],
        **fit_params: Any,
    ) -> None:
        if iterator is None:
            return
        epoch = self.history[-1]
        for batch in iterator:
            self.notify("on_batch_begin", batch=batch, training=True)
            step = step_fn(batch)
            epoch["batches"][-1].update(
                train_loss=step["loss"].item() if self._needs.batch_losses else step["loss"],
                train_batch_size=len(batch[0]),
            )
            self.notify("on_batch_end", batch=batch, training=True, **step)
        epoch["train_batch_count"] = len(epoch["batches"])
        self._unread.append(epoch)
        unread_steps = len(self._unread) * len(epoch["batches"])
        if self._needs.epoch_losses or unread_steps >= _STEPS_BETWEEN_READS:
            self._read_losses()

    def train_step(self, batch: Batch, **fit_params: Any) -> dict[str, Tensor]:
        if not self._is_plain:
            return super().train_step(batch)
        step = (self._replayed_step or self._set_gradients)(batch)
        self.optimizer_.step()
        return step

    def _set_gradients(self, batch: Batch) -> dict[str, Tensor]:
        for group in self.optimizer_.param_groups:
            for parameter in group["params"]:
                parameter.grad = None
        return self.train_step_single(batch)

    def train_step_single(self, batch: Batch, **fit_params: Any) -> dict[str, Tensor]:
        model = self.module_
        if not model.training:
            model.train()
        inputs, target = model.scaler(batch[0]).float(), batch[1]
        if self._stacked_step is not None:
            output, loss = self._stacked_step(inputs, target, self.criterion_)
            return {"loss": loss, "y_pred": output}
        members = model.networks
        parts = inputs.chunk(len(members)), target.chunk(len(members))
        for_each: Any = side_by_side if self._replayed_step else map
        outputs, losses = zip(*for_each(self._backpropagate, members, *parts), strict=True)
        return {"loss": torch.stack(losses).mean(), "y_pred": torch.cat(outputs)}

    def _backpropagate(
        self, member: Network, inputs: Tensor, target: Tensor
    ) -> tuple[Tensor, Tensor]:
        output, loss = self.criterion_.evaluate(member, inputs, target)
        loss.backward()
        return output.detach(), loss.detach()

    def _read_losses(self) -> None:
        """Turn the history's losses into numbers, with one transfer from the device."""
        batches = [batch for epoch in self._unread for batch in epoch["batches"]]
        if batches and not self._needs.batch_losses:
            losses = torch.stack([batch["train_loss"] for batch in batches]).tolist()
            for batch, loss in zip(batches, losses, strict=True):
                batch["train_loss"] = loss
        for epoch in self._unread:
            pairs = [(each["train_loss"], each["train_batch_size"]) for each in epoch["batches"]]
            loss = sum(value * size for value, size in pairs) / sum(size for _, size in pairs)
            if not math.isfinite(loss):
                raise self._divergence(f"the loss was {loss} in epoch {epoch['epoch']}")
            epoch.update(train_loss=loss, train_loss_best=loss < self._best_loss)
            self._best_loss = min(loss, self._best_loss)
        self._unread.clear()

    def _check_convergence(self) -> None:
        first, losses = self.history[0]["batches"][0]["train_loss"], self.history[:, "train_loss"]
        if max(losses[-1] / _LARGEST_LAST_LOSS, max(losses) / _LARGEST_LOSS) > max(abs(first), 1):
            raise self._divergence(f"the loss rose from {first:.3g} to {max(losses):.3g}")
        if not all(weight.isfinite().all() for weight in self.module_.parameters()):
            raise self._divergence("the last step left weights that are not finite")

    def _divergence(self, symptom: str) -> ValueError:
        return ValueError(
            f"Training diverged: {symptom}. Lower lr (now {self.lr}), or check the scale of the "
            "input and what the backbone returns."
        )


class ClassifierNet(Net):
    """Let scoring callbacks see class numbers and probabilities."""

    classes_: np.ndarray

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        return tags

    def predict_proba(self, X: Any) -> np.ndarray:
        return torch.from_numpy(super().predict_proba(X)).softmax(1).numpy()

    def predict(self, X: Any) -> np.ndarray:
        return self.predict_proba(X).argmax(1)


class RegressorNet(Net):
    """Lower the step size over the last epochs, or the last steps' noise stays in the mean."""

    def on_epoch_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        if not any(isinstance(each, LRScheduler) for _, each in self.callbacks_):
            share_left = 1 - len(self.history) / self.max_epochs
            for group in self.optimizer_.param_groups:
                full = group.setdefault("initial_lr", group["lr"])
                group["lr"] = full * min(1, share_left / _SHARE_OF_EPOCHS_TO_SETTLE)
        super().on_epoch_begin(net, **kwargs)

    def predict(self, X: Any) -> np.ndarray:
        """Let scoring callbacks see the predicted mean of the standardised target."""
        return self.predict_proba(X)[:, 0]
