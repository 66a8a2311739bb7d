"""Embed the four sets that did not shape the design, for benchmarks.unlabelled and lowshot."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from skuq._utils.groups import rank_within
from skuq.datasets import fetch_images
from skuq.preprocessing import PretrainedFeatures

CLOTHES = "T-shirt", "trousers", "pullover", "dress", "coat"
CLOTHES += "sandal", "shirt", "sneaker", "bag", "ankle boot"
CLOTHES_PER_CLASS, INTENTS = 80, 12


def sets(landuse: Path, clinc: Path):
    """Yield each set's name, model, inputs and labels."""
    X, y = fetch_images("fashion-mnist", "test")
    first = rank_within(y) < CLOTHES_PER_CLASS
    yield "fashion", PretrainedFeatures(), X[first], np.array(CLOTHES)[y[first]]
    yield "landuse", PretrainedFeatures(), np.load(landuse)["X"], np.load(landuse)["y"]
    table, model = pd.read_csv(clinc), PretrainedFeatures("sentence-transformers/all-MiniLM-L6-v2")
    intents = np.unique(table["target"])
    for name, own in ("clinc-a", intents[:INTENTS]), ("clinc-b", intents[INTENTS:][:INTENTS]):
        rows = table[table["target"].isin(own)]
        yield name, model, rows["text"].tolist(), rows["target"].to_numpy(str)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("landuse", type=Path, help="an .npz of RSSCN7's images X and classes y")
    parser.add_argument("clinc", type=Path, help="a CSV file of CLINC150's text and target")
    parser.add_argument("out", type=Path, help="the folder that gets named/ and embeddings/")
    args = parser.parse_args()
    for name, model, inputs, y in sets(args.landuse, args.clinc):
        X = model.fit_transform(inputs)
        for folder in args.out / "named", args.out / "embeddings":
            folder.mkdir(parents=True, exist_ok=True)
            np.savez(folder / name, X=X, y=y, names=model.embed_names(np.unique(y)))
