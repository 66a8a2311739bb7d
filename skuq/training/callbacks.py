"""A progress bar, and what a list of callbacks needs from a fit."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from skorch.callbacks import Callback, EpochTimer, PrintLog, ProgressBar
from tqdm import tqdm


class EpochProgress(Callback):
    """Count the epochs once a fit has taken two seconds."""

    def on_train_begin(self, net: Any, **kwargs: Any) -> None:
        self.bar_ = tqdm(total=net.max_epochs, desc="Training", unit="epoch", delay=2)

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        self.bar_.update()

    def on_train_end(self, net: Any, **kwargs: Any) -> None:
        self.bar_.close()


class Needs(NamedTuple):
    """What callbacks may look at. Only ``networks`` changes how a step is computed."""

    epoch_losses: bool = False
    batch_losses: bool = False
    networks: bool = False


_DISPLAYS = {
    EpochProgress: Needs(),
    EpochTimer: Needs(),
    PrintLog: Needs(epoch_losses=True),
    ProgressBar: Needs(epoch_losses=True, batch_losses=True),
}
# Any other callback, a display's subclass included, may address layers by name or change them.
_EVERYTHING = Needs(epoch_losses=True, batch_losses=True, networks=True)


def needs_of(callbacks: Iterable[Callback]) -> Needs:
    """Return all that any of the callbacks needs."""
    each = [_DISPLAYS.get(type(callback), _EVERYTHING) for callback in callbacks]
    return Needs(*map(any, zip(*each, strict=True)))
