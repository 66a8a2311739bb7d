"""Compare skuq with SetFit on a few labelled texts per class.

Run as ``python -m benchmarks.texts FILE ...``. Each CSV file holds a text and then its class.
Seconds are the processor's, on one thread, and leave out loading the model.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from skuq import LowShotClassifier
from skuq.model_selection import PerClassSubsampler
from skuq.preprocessing import TextFeatures

PER_CLASS, N_DRAWS, MOST_TESTED = 8, 1, 300
# SetFit's own schedule grows with the square of the rows. This cuts it short from 7 classes on.
MOST_STEPS = 120
Fit = Callable[[list[str], np.ndarray], Any]


def skuq(**model: Any) -> Fit:
    encoder = TextFeatures(**model, verbose=False).fit(["Load the model."])
    return LowShotClassifier(encoder=encoder, random_state=0).fit


def setfit() -> Fit:
    """Its quick start's model and settings, in bfloat16 like skuq's."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained("sentence-transformers/paraphrase-mpnet-base-v2")

    def fit(texts: list[str], y: np.ndarray) -> Any:
        n_pairs = len(y) * (len(y) - PER_CLASS)
        # With its cache, every step would run on the weights of the first.
        in_bfloat16 = torch.autocast("cpu", cache_enabled=False)
        with tempfile.TemporaryDirectory() as folder, in_bfloat16:
            settings = TrainingArguments(
                folder,
                max_steps=MOST_STEPS if n_pairs > 16 * MOST_STEPS else -1,
                save_strategy="no",
                report_to="none",
                show_progress_bar=False,
            )
            rows = Dataset.from_dict({"text": texts, "label": y.tolist()})
            Trainer(model, settings, rows).train()
        return model

    return fit


METHODS = {
    "skuq": skuq,
    "skuq on e5-small-v2": partial(skuq, english="intfloat/e5-small-v2"),
    "skuq on MiniLM": partial(skuq, english="sentence-transformers/all-MiniLM-L6-v2"),
    "SetFit": setfit,
}


def measure(path: Path, method: str) -> dict[str, Any]:
    texts, y = pd.read_csv(path, dtype=str).dropna().to_numpy(object).T
    rng, found = np.random.RandomState(0), []
    for train, rest in PerClassSubsampler(PER_CLASS, N_DRAWS, random_state=0).split(texts, y):
        test, fit = rng.permutation(rest)[:MOST_TESTED], METHODS[method]()
        start = time.process_time()
        model = fit(list(texts[train]), y[train])
        seconds = time.process_time() - start
        found.append([np.mean(np.asarray(model.predict(list(texts[test]))) == y[test]), seconds])
    accuracy, seconds = np.mean(found, axis=0)
    name = path.name.partition(".")[0]
    return {"texts": name, "method": method, "accuracy": accuracy, "seconds": seconds}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--out", default="docs/results/texts.csv")
    args, rows = parser.parse_args(), []
    torch.set_num_threads(1)
    for path in args.files:
        rows += [measure(path, method) for method in METHODS]
        pd.DataFrame(rows).to_csv(args.out, index=False, float_format="%.3f")
