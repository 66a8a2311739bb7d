"""Fine-tuning against a plain transformers loop, and the memory that many photos take.

TEXTS is a CSV file with the columns "text" and "target", and PHOTOS has a folder for each class.
The loop trains the same layers with the same rates, batch size and steps, and no dropout either.
"""

import argparse
import resource
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

import skuq
from skuq.model_selection import PerClassSubsampler
from skuq.preprocessing.pretrained.checkpoints import find_model
from skuq.preprocessing.pretrained.states import StateFile

TEXT_MODEL, PHOTO_MODEL = "sentence-transformers/all-MiniLM-L6-v2", "facebook/dinov2-small"
PER_CLASS, MOST_TEST_ROWS = 8, 100


class PlainLoop:
    """What a user would write, with photos decoded only once."""

    def __init__(self, name):
        self.reads_texts, folder = name == TEXT_MODEL, find_model(name, None).folder
        self.model = AutoModel.from_pretrained(folder).eval().requires_grad_(False)
        self.reader = (AutoTokenizer if self.reads_texts else AutoImageProcessor).from_pretrained(
            folder
        )

    def read(self, X):
        if self.reads_texts:
            return X
        return self.reader([Image.open(path) for path in X], return_tensors="pt").pixel_values

    def features(self, X):
        if not self.reads_texts:
            return self.model(X).pooler_output
        tokens = self.reader(list(X), padding=True, truncation=True, return_tensors="pt")
        mask = tokens.attention_mask[..., None]
        return (self.model(**tokens)[0] * mask).sum(1) / mask.sum(1)

    def fit_like(self, fitted, X, y):
        net, X, y = fitted.net_, self.read(X), torch.tensor(np.unique(y, return_inverse=True)[1])
        last = self.model.encoder.layer[-len(net.module_.networks[0].backbone.layers) :]
        self.head = torch.nn.Linear(self.model.config.hidden_size, len(fitted.classes_))
        layers = {"params": last.requires_grad_().parameters(), "lr": fitted.backbone_lr}
        optimizer = torch.optim.Adam([layers, {"params": self.head.parameters()}], fitted.lr)
        for _ in net.history:
            for rows in torch.randperm(len(y)).split(net.batch_size):
                optimizer.zero_grad()
                logits = self.head(self.features(X[rows.numpy()]))
                torch.nn.functional.cross_entropy(logits, y[rows]).backward()
                optimizer.step()

    @torch.no_grad()
    def predict(self, X):
        return [self.head(self.features(self.read(X[at : at + 16]))) for at in range(0, len(X), 16)]


def seconds(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def compare(title, name, X, y, rounds):
    train, test = next(PerClassSubsampler(PER_CLASS, random_state=0).split(X, y))
    test = np.random.RandomState(0).permutation(test)[:MOST_TEST_ROWS]
    model, plain = skuq.BaselineClassifier(backbone=name, device="cpu"), PlainLoop(name)
    cut = model.fit(X[:2], [0, 1]).net_.module_.scaler.cut(torch.device("cpu"))
    found = []
    for _ in range(rounds):
        # Both have their model in memory, and neither has seen a row.
        cut.kept = StateFile()
        ours = seconds(model.fit, X[train], y[train]), seconds(model.predict, X[test])
        again = seconds(model.fit, X[train], y[train]), seconds(model.predict, X[test])
        fit = seconds(plain.fit_like, model, X[train], y[train])
        found.append([ours, again, (fit, seconds(plain.predict, X[test]))])
    ours, again, theirs = np.min(found, axis=0)
    print(f"{title}: {len(train)} rows to learn and {len(test)} to predict, in CPU seconds")
    for job, first, second, loop in zip(("fit", "predict"), ours, again, theirs, strict=True):
        print(
            f"  {job:8} the loop {loop:5.2f}, skuq {first:5.2f} ({loop / first:.1f}x), "
            f"and on rows that it has seen {second:5.2f} ({loop / second:.1f}x)",
            flush=True,
        )


def memory(name, counts):
    """Fit one epoch on so many different photos, and predict them."""
    with TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.png") for number in range(max(counts))]
        for number, path in enumerate(paths):
            Image.fromarray(np.random.RandomState(number).randint(0, 256, (8, 8, 3), "u1")).save(
                path
            )
        for count in counts:
            model = skuq.BaselineClassifier(backbone=name, max_epochs=1, device="cpu")
            model.fit(paths[:count], np.arange(count) % 2).predict(paths[:count])
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"{count:,} photos: the process has held at most {peak:,.0f} MB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--texts", nargs="+", type=Path, default=[])
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--memory", nargs="+", type=int, metavar="PHOTOS")
    parser.add_argument("--photo-model", default=PHOTO_MODEL)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    torch.set_num_threads(1)
    if args.memory:
        memory(args.photo_model, args.memory)
    for file in args.texts:
        texts, labels = pd.read_csv(file)[["text", "target"]].to_numpy().T
        compare(file.name, TEXT_MODEL, texts, labels, args.rounds)
    if args.photos:
        files = np.array(sorted(args.photos.glob("*/*")), object)
        labels = np.array([file.parent.name for file in files])
        compare(args.photos.name, args.photo_model, files, labels, args.rounds)
