"""Time skuq, through its public API and default settings, against each peer in one run."""

import argparse
import contextlib
import io
import tempfile
import warnings
from functools import partial
from itertools import chain
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from sklearn.neural_network import MLPClassifier

import skuq
from benchmarks import commands, committees, embedding, jobs, loop, peers
from benchmarks import study as long_studies
from benchmarks.timing import Work, best_times, compare, seconds, time_and_memory
from skuq.cli import main as command_line

# Of one forward pass of the ConvNet on a colour image, as direct convolutions.
MFLOP_PER_IMAGE = 33.0
RNG = np.random.default_rng(0)
IMAGES = RNG.integers(256, size=(2048, 32, 32, 3), dtype=np.uint8)
LABELS = np.arange(len(IMAGES)) % 10
FLOATS = torch.tensor(IMAGES).permute(0, 3, 1, 2).contiguous() / 255
LAYOUTS = {"as written": False, "channels-last": True}


def fitted(cls: type) -> object:
    return cls(max_epochs=1, random_state=0).fit(IMAGES[:20], LABELS[:20])


def matrix_product_rate() -> float:
    """Return this machine's GFLOP/s on a large float32 product."""
    matrix = torch.rand(2048, 2048, device=peers.DEVICE)
    return 2 * 2048**3 / best_times({"": lambda: matrix @ matrix}, 4)[""] / 1e9


def print_share(images_per_second: float, passes: int) -> None:
    reached, peak = images_per_second * passes * MFLOP_PER_IMAGE / 1e3, matrix_product_rate()
    print(f"  as direct convolutions: {reached:.0f} GFLOP/s, {reached / peak:.0%} of {peak:.0f}")


def prediction() -> None:
    classes = skuq.MCDropoutClassifier, skuq.MCDropConnectClassifier, skuq.FlipoutClassifier
    ours = {
        cls.__name__: (partial(fitted(cls).predict_proba, IMAGES), len(IMAGES)) for cls in classes
    }
    rivals = {}
    for peer in peers.torch_uncertainty_dropout, peers.baal_dropout:
        for layout, channels_last in LAYOUTS.items():
            predict = partial(peers.in_batches, peer(channels_last))
            size = min((8, 16, 32), key=lambda n: seconds(partial(predict, FLOATS[-n:], n)) / n)
            name = f"{peer.__name__}, {layout}, {size}"
            rivals[name] = partial(predict, FLOATS[: 2 * size], size), 2 * size
    rates = compare("Images predicted, 50 draws", ours, rivals, rounds=2)
    print_share(min(map(rates.get, ours)), passes=1)
    baseline = partial(fitted(skuq.BaselineClassifier).predict_proba, IMAGES)
    times = best_times({"baseline": baseline} | {name: each[0] for name, each in ours.items()}, 6)
    for name in ours:
        print(f"  {name} takes {times[name] / times['baseline']:.3f}x the baseline's time")


def gradient() -> None:
    model = fitted(skuq.GradientUncertaintyClassifier)
    rivals = {
        f"autograd loop, {layout}": (
            partial(peers.gradient_loop, peers.convnet(last).eval(), FLOATS[:128]),
            128,
        )
        for layout, last in LAYOUTS.items()
    }
    compare(
        "Images scored by the L1 gradient",
        {"skuq": (partial(model.predict_uncertainty, IMAGES[:512]), 512)},
        rivals,
    )


def convnet_fit() -> None:
    n_rows, epochs = 128, 200 if torch.cuda.is_available() else 12

    def theirs(tuned: bool) -> None:
        peers.skorch_fit(
            peers.convnet(tuned), FLOATS[:n_rows].numpy(), LABELS[:n_rows], epochs, tuned
        )

    ours = partial(skuq.BaselineClassifier(max_epochs=epochs).fit, IMAGES[:n_rows], LABELS[:n_rows])
    rivals = {
        "skorch, as written": (partial(theirs, False), n_rows * epochs),
        "skorch, channels-last and fused Adam": (partial(theirs, True), n_rows * epochs),
    }
    rates = compare("Images trained on, ConvNet", {"skuq": (ours, n_rows * epochs)}, rivals, 2)
    print_share(rates["skuq"], passes=3)


def ensemble_fit() -> None:
    X, y = RNG.normal(size=(200, 64)).astype(np.float32), LABELS[:200]
    ours = partial(skuq.DeepEnsembleClassifier(hidden_layer_sizes=(32, 32)).fit, X, y)
    theirs = MLPClassifier((32, 32), batch_size=64, max_iter=100, n_iter_no_change=100)
    # A peer's five fits are five times one.
    rivals = {
        "skorch, as written": (lambda: peers.skorch_fit(peers.mlp(), X, y, 100, False), 1),
        "skorch, fused Adam and no callbacks": (
            lambda: peers.skorch_fit(peers.mlp(), X, y, 100, True),
            1,
        ),
        "MLPClassifier": (partial(theirs.fit, X, y), 1),
    }
    compare(
        "MLPs fitted (64-32-32-10, 200 rows, 100 epochs)", {"skuq, 5 members": (ours, 5)}, rivals, 4
    )


def study() -> None:
    spent = []
    estimator_methods = {
        name: getattr(skuq.BaselineClassifier, name) for name in ("fit", "_predict")
    }

    def timed(method: Work) -> Work:
        def call(*args: object) -> object:
            results = []
            spent.append(seconds(lambda: results.append(method(*args))))
            return results[0]

        return call

    with tempfile.TemporaryDirectory() as folder:
        np.savez(data := Path(folder, "data.npz"), X=IMAGES, y=LABELS)

        def timed_study(name: str, options: str) -> float:
            command = f"study {data} --methods baseline --spc 5 --trials 6 {options}"
            command += f" --out {folder}/{name}"
            with (
                contextlib.redirect_stdout(io.StringIO()),
                contextlib.redirect_stderr(io.StringIO()),
            ):
                return seconds(partial(command_line, command.split()))

        # Start the workers and load the libraries, which any study does once.
        timed_study("warm", "--n-jobs 2 --epochs 1 --trials 2")
        with mock.patch.multiple(
            skuq.BaselineClassifier,
            **{name: timed(each) for name, each in estimator_methods.items()},
        ):
            serial = timed_study("serial", "--n-jobs 1 --threads 2")
        side_by_side = timed_study("parallel", "--n-jobs 2 --threads 1")
    print(f"\nA study of 6 trials takes {serial / sum(spent):.3f}x its fits and predictions")
    print(f"  one two-thread trial at a time: {serial:.1f} s")
    print(f"  two one-thread trials at a time: {side_by_side:.1f} s")


def scale() -> None:
    print("\nAt the usual size and at ten times it")
    model = fitted(skuq.MCDropoutClassifier)
    for count in 10_000, 100_000:
        images = np.resize(IMAGES, (count, *IMAGES.shape[1:]))
        elapsed, memory = time_and_memory(partial(model.predict_proba, images))
        print(f"  predict {count:,} images, 50 draws: {elapsed:.1f} s, {memory:.0f} MB added")
    for count in 500, 5_000:
        fit = partial(
            skuq.BaselineClassifier(max_epochs=1).fit, images[:count], np.resize(LABELS, count)
        )
        elapsed, memory = time_and_memory(fit)
        print(f"  fit {count:,} images, one epoch: {elapsed:.1f} s, {memory:.0f} MB added")


PARTS = prediction, gradient, convnet_fit, ensemble_fit, study, scale


def main() -> None:
    others = loop, jobs, committees, embedding, commands, long_studies
    parts = {each.__name__: each for each in chain(PARTS, *(module.PARTS for module in others))}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"by default all of: {' '.join(parts)}")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := [name for name in chosen if name not in parts]:
        parser.error(f"there is no part {unknown[0]}; choose from {' '.join(parts)}")
    warnings.simplefilter("ignore")
    print(f"torch {torch.__version__} on {peers.DEVICE}, {torch.get_num_threads()} threads")
    for name in chosen:
        parts[name]()


if __name__ == "__main__":
    main()
