"""Try skuq on this machine's GPU in under eight minutes, and print a summary for a bug report."""

import argparse
import getpass
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from sklearn.datasets import load_digits

import skuq
from skuq._registry import METHODS
from skuq.training.devices import usable_gpus

ROOT = Path(__file__).resolve().parents[1]
# These need neither a network nor the peers' packages.
BENCHMARKS = "convnet_fit", "ensemble_fit", "gradient", "scale"
_MOST_LINES, _MOST_ERROR_LINES, _LONGEST_LINE = 40, 12, 200


class Step(NamedTuple):
    """Python's arguments, and the seconds allowed besides those that earlier steps left over."""

    name: str
    arguments: Sequence[str]
    seconds: float


def make_steps(on_gpu: bool, benchmarks: Sequence[str], folder: Path) -> list[Step]:
    X, y = load_digits(return_X_y=True)
    images = (X[:300] * 15).astype(np.uint8).reshape(-1, 8, 8).repeat(4, axis=1).repeat(4, axis=2)
    np.savez(folder / "digits.npz", X=images, y=y[:300])
    # Without a GPU, the tests that stand in for CUDA's take their place.
    tests = [f"tests/training/test_{'cuda' if on_gpu else 'second_device'}.py"]
    tests += ["-q", "--tb=no", "-rfE", "--disable-warnings", f"--basetemp={folder / 'tests'}"]
    study = [str(folder / "digits.npz"), "--out", str(folder / "study"), "--methods", *METHODS]
    study += ["--ood-classes", "8", "9", "--spc", "5", "--trials", "1", "--epochs", "10"]
    return [
        Step("Study", ["-m", "skuq", "study", *study], 110),
        Step("Tests", ["-m", "pytest", *tests], 190),
        Step("Benchmarks", ["-m", "benchmarks.speed", *benchmarks], 140),
    ]


def run_steps(steps: Sequence[Step], settings: Mapping[str, str]) -> tuple[bool, list[str]]:
    """Run every step, whatever became of the others; return whether all passed, and the lines."""
    lines, all_passed, deadline = [], True, time.monotonic()
    for step in steps:
        print(f"{step.name} ...", file=sys.stderr, flush=True)
        start, deadline = time.monotonic(), deadline + step.seconds
        try:
            done = subprocess.run(
                [sys.executable, "-u", *step.arguments],
                cwd=ROOT,
                env={**os.environ, **settings},
                capture_output=True,
                timeout=deadline - start,
            )
            verdict = f"FAILED with status {done.returncode}" if done.returncode else "passed"
            output, errors = done.stdout, done.stderr
        except subprocess.TimeoutExpired as late:
            verdict, output, errors = "STOPPED at its time limit", late.stdout, late.stderr
        lines += ["", f"{step.name}: {verdict} ({time.monotonic() - start:.0f} s)"]
        lines += _last_lines(output, _MOST_LINES)
        if verdict != "passed":
            all_passed = False
            lines += _last_lines(errors, _MOST_ERROR_LINES)
    return all_passed, lines


def _last_lines(output: bytes | None, count: int) -> list[str]:
    lines = (output or b"").decode(errors="replace").splitlines()
    # The study's report is removed with its folder.
    kept = [line for line in lines if line.strip() and not line.startswith("Report: ")]
    return [f"  {line.rstrip()}" for line in kept[-count:]]


def describe_machine() -> list[str]:
    packages = ", ".join(f"{name} {version(name)}" for name in ("skorch", "scikit-learn", "numpy"))
    lines = [
        f"skuq {skuq.__version__}, Python {platform.python_version()}, {packages}",
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} CPU cores",
        f"torch {torch.__version__}, CUDA {torch.version.cuda or 'not built in'}",
    ]
    if tool := shutil.which("nvidia-smi"):
        query = "--query-gpu=name,compute_cap,memory.total,driver_version", "--format=csv"
        with suppress(subprocess.TimeoutExpired):
            found = subprocess.run([tool, *query], capture_output=True, timeout=10)
            lines += _last_lines(found.stdout, _MOST_LINES)
    if torch.cuda.is_available():
        lines.append(f"torch has kernels for {' '.join(torch.cuda.get_arch_list())}")
    return [*lines, f"GPUs that skuq can use: {len(usable_gpus())}"]


def anonymous(text: str) -> str:
    """Replace this machine's folders, its name and its user's name."""
    folders = {ROOT: ".", sys.prefix: "<python>", sys.base_prefix: "<python>"}
    folders |= {tempfile.gettempdir(): "<tmp>", Path.home(): "~"}
    for folder in sorted(folders, key=lambda each: -len(str(each))):
        if Path(folder).name:
            text = text.replace(str(folder), folders[folder])
    text = re.sub(r"(/home|/Users|\w:\\Users)[/\\][^/\\\s]+", "~", text)
    names = {platform.node(): "<host>"}
    # A container's user may have no name.
    with suppress(KeyError, OSError):
        names[getpass.getuser()] = "<user>"
    for name in filter(None, names):
        text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", names[name], text)
    return text


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", choices=("cuda", "cpu"), default="cuda", help="cpu tries the check itself")
    add("--benchmarks", nargs="+", choices=BENCHMARKS, default=BENCHMARKS, help="default: all")
    args = parser.parse_args(argv)
    on_gpu = args.device == "cuda"
    if on_gpu and not usable_gpus():
        passed, lines = False, []
        verdict = (
            "There is no usable CUDA GPU, so nothing was checked. To try the check itself: "
            'make gpu-check ARGS="--device cpu"'
        )
    else:
        # pytest would cut its lines, perhaps inside a name that is then not recognised.
        settings = {"HF_HUB_OFFLINE": "1", "COLUMNS": "2000"}
        settings |= {} if on_gpu else {"CUDA_VISIBLE_DEVICES": "-1"}
        with tempfile.TemporaryDirectory() as folder:
            passed, lines = run_steps(make_steps(on_gpu, args.benchmarks, Path(folder)), settings)
        place = "the GPU" if on_gpu else "the CPU, which says nothing about a GPU"
        verdict = f"{'Every step passed' if passed else 'Not every step passed'} on {place}."
    summary = anonymous("\n".join([*describe_machine(), *lines, "", verdict]))
    print("```text", *(line[:_LONGEST_LINE] for line in summary.splitlines()), "```", sep="\n")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
