"""Running out of memory is one line that says what to lower."""

import sys
from importlib import import_module

import numpy as np
import pytest
import torch

from skuq.cli import main


def on_a_gpu(args):
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 GiB")


def while_reading(args):
    try:
        np.empty(2**60, np.uint8)
    except MemoryError as error:
        raise ValueError("The file is damaged.") from error


@pytest.mark.parametrize("fail", [lambda args: torch.empty(2**58), while_reading, on_a_gpu])
@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("fit photos --image-size 1024 --out model", "lower --image-size"),
        ("predict model new.csv", "split new.csv"),
        ("suggest model new.csv", "split new.csv"),
        ("study table.csv --rows 500", "lower --n-jobs, or lower --rows"),
        ("paper 1 --n-jobs 1", ": lower --spc"),
        ("report out", "close other programs"),
    ],
)
def test_every_command_says_what_to_lower(run, monkeypatch, fail, command, advice):
    monkeypatch.setattr(import_module(f"skuq.cli.{command.split()[0]}"), "run", fail)
    message = run(command, status=1)
    assert message.startswith("skuq: error: out of memory") and advice in message
    assert ("--device cpu" in message) == (fail is on_a_gpu)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse memory by themselves")
def test_large_images_are_refused_memory_that_is_not_free(run, monkeypatch):
    monkeypatch.setattr("skuq._utils.memory._free_bytes", lambda: 2**28)
    monkeypatch.setattr("skuq.cli.fit.run", lambda args: [torch.empty(2**24) for _ in range(20)])
    assert "lower --image-size" in run("fit photos --image-size 1024 --out model", status=1)
    run("fit photos --out model")


def test_a_bug_keeps_its_traceback(monkeypatch):
    monkeypatch.setattr("skuq.cli.report.run", lambda args: torch.ones(2) @ torch.ones(3))
    with pytest.raises(RuntimeError):
        main(["report", "out"])
