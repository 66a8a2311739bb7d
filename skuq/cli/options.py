"""What several commands make of the same arguments."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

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


@contextmanager
def naming_the_way_out() -> Iterator[None]:
    """Say how to train without a pretrained model that cannot be had."""
    try:
        yield
    except ModelUnavailableError as error:
        raise OSError(
            f"{error} To train from the pixels or words, pass --features none."
        ) from error
