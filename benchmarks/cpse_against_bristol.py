"""Compare cPSE with the bristol package on torch models and on their matrices."""

import contextlib
import sys
from itertools import pairwise
from unittest import mock

import numpy as np
import pandas as pd
import torch
from torch import nn

from benchmarks.pairs import RESULTS
from skuq.diagnostics import cpse

if __name__ == "__main__":
    # bristol imports torchvision for its examples only.
    sys.modules["torchvision"] = sys.modules["torchvision.models"] = mock.Mock()
    from bristol.cPSE import cpse_measure, cpse_measure_vanilla

    rows = []
    for widths in (64, 128, 64, 32, 16, 8), (200, 100, 55, 52, 27, 10):
        gaps = []
        for seed in range(10):
            torch.manual_seed(seed)
            model = nn.Sequential(*(nn.Linear(*pair) for pair in pairwise(widths))).double()
            matrices = [layer.weight.detach().numpy() for layer in model]
            with contextlib.redirect_stdout(None):
                theirs = cpse_measure(model)[1], cpse_measure_vanilla(matrices)[1]
            ours = cpse(model, spectrum="squared").value, cpse(matrices).value
            gaps.append(np.abs(np.subtract(ours, theirs)))
        rows.append([" ".join(map(str, widths)), *np.max(gaps, axis=0)])
    table = pd.DataFrame(rows, columns=["Widths", "As a torch model", "As a list of matrices"])
    table.to_csv(RESULTS / "cpse.csv", index=False, float_format="%.2g")
