"""Compare cPSE with the bristol package on torch models and on their matrices."""

import contextlib
import sys
from itertools import pairwise
from unittest import mock

import numpy as np
import torch
from torch import nn

from skuq.diagnostics import cpse

if __name__ == "__main__":
    # bristol imports torchvision for its examples only.
    sys.modules["torchvision"] = sys.modules["torchvision.models"] = mock.Mock()
    from bristol.cPSE import cpse_measure, cpse_measure_vanilla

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
        print(f"widths {widths}: largest gap for a model, and for matrices:", *np.max(gaps, axis=0))
