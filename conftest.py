"""Settings that the tests and the documentation's examples share."""

import os

import matplotlib
import pytest
import torch

matplotlib.use("Agg")
# The tests' networks are too small to gain from threads, and subprocesses need the other cores.
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"
# No test may download a pretrained model.
os.environ["HF_HUB_OFFLINE"] = "1"


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SKUQ_DATA", str(tmp_path / "data-home"))
    monkeypatch.setenv("SKUQ_CACHE", str(tmp_path / "cache"))
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
