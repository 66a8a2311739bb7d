"""A progress bar, and what a list of callbacks needs from a fit."""

import copy
import pickle
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from skorch.callbacks import Callback, EpochTimer, PrintLog, ProgressBar
from tqdm import tqdm


class EpochProgress(Callback):
    """Count the epochs once a fit has taken two seconds."""

    def on_train_begin(self, net: Any, **kwargs: Any) -> None:
        self.bar_ = tqdm(total=net.max_epochs, desc="Training", unit="epoch", delay=2, disable=None)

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


def own_copies(callbacks: Sequence[Any]) -> list[Any]:
    """Copy a user's callbacks, named or not, so that a fit leaves nothing in them."""
    try:
        return copy.deepcopy(list(callbacks))
    except (TypeError, pickle.PicklingError, RuntimeError):
        # One holds an open file or a logger's connection, which its copy must share.
        return [
            (each[0], copy.copy(each[1])) if isinstance(each, tuple | list) else copy.copy(each)
            for each in callbacks
        ]


def check_no_validation(callbacks: Iterable[tuple[str, Callback]]) -> None:
    """Refuse a callback that waits for validation rows, of which there are none."""
    for name, callback in callbacks:
        monitor = str(getattr(callback, "monitor", ""))
        if not getattr(callback, "on_train", True):
            advice = "scores validation rows, but skuq trains on every row. Pass on_train=True"
        elif monitor.startswith("valid_loss"):
            advice = f"monitors {monitor!r}, but skuq trains on every row. Pass monitor="
            advice += repr(monitor.replace("valid", "train"))
        else:
            continue
        raise ValueError(f"The callback {name} {advice}.")


def check_monitors(callbacks: Iterable[tuple[str, Callback]], epoch: dict[str, Any]) -> None:
    """Refuse a callback that monitors what the history lacks."""
    for name, callback in callbacks:
        monitor = getattr(callback, "monitor", None)
        if isinstance(monitor, str) and monitor not in epoch:
            raise ValueError(
                f"The callback {name} monitors {monitor!r}, which no earlier callback records: "
                "skuq trains on every row, with no validation split. Pass monitor='train_loss', "
                "or put EpochScoring(..., on_train=True, name=...) before it."
            )
