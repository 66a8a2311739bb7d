"""What several commands make of the same arguments."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from skuq._utils.names import listed
from skuq.io.sources import match_labels
from skuq.preprocessing import TableEncoder
from skuq.preprocessing.pretrained.checkpoints import ModelUnavailableError
from skuq.study.features import NO_FEATURES


def make_encoder(args: Namespace) -> TableEncoder:
    """Return the encoder that the options for reading a table describe."""
    return TableEncoder(
        args.text or (),
        categorical=args.categorical or (),
        keep=args.keep or (),
        drop=args.drop or (),
        dates=args.dates,
        allow_new=args.allow_new or (),
    )


def asked_features(args: Namespace) -> str | None:
    """Return ``--features``. An image size, or the paper's protocol, asks for pixels."""
    if args.features is None and (args.image_size or getattr(args, "protocol", "") == "paper"):
        return NO_FEATURES
    return args.features


def by_class(option: str, pairs: Sequence[tuple[str, Any]], classes: np.ndarray) -> dict[Any, Any]:
    """Return an option's LABEL=VALUE pairs under the classes as the model holds them."""
    names, values = zip(*pairs, strict=True)
    labels = match_labels(np.array(names), classes).tolist()
    if unknown := [label for label in labels if label not in classes.tolist()]:
        raise ValueError(
            f"{option} names {unknown[0]!r}, but the classes are {listed(classes, 10)}."
        )
    if len(set(labels)) < len(labels):
        raise ValueError(f"{option} names a class twice.")
    return dict(zip(labels, values, strict=True))


@contextmanager
def naming_the_way_out() -> Iterator[None]:
    """Say how to train without a pretrained model that cannot be had."""
    try:
        yield
    except ModelUnavailableError as error:
        raise OSError(
            f"{error} To train from the pixels or words, pass --features none."
        ) from error
