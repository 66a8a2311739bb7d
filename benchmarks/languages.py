"""Compare skuq's features of texts with character n-grams and logistic regression.

Run as ``python -m benchmarks.languages FILE ...``. Each CSV file holds a text and then its class.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skuq import LowShotClassifier
from skuq.model_selection import PerClassSubsampler
from skuq.preprocessing import PretrainedFeatures, TableEncoder, TextFeatures
from skuq.preprocessing.pretrained import TEXT_MODEL

SIZES, N_DRAWS, MOST_CLASSES, MOST_TESTED = (1, 3, 8), 3, 30, 300


def rivals() -> dict[str, object]:
    ngrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 4), sublinear_tf=True)
    encoders = {
        "No model": TableEncoder(["0"]),
        "English model": PretrainedFeatures(TEXT_MODEL, blend=True),
        "TextFeatures": TextFeatures(),
    }
    ours = {
        name: LowShotClassifier(encoder=each, random_state=0) for name, each in encoders.items()
    }
    return {"Logistic": make_pipeline(ngrams, LogisticRegression(C=10)), **ours}


def accuracies(path: str) -> pd.DataFrame:
    texts, y = pd.read_csv(path, dtype=str).dropna().to_numpy(object).T
    rng, found = np.random.RandomState(0), []
    is_kept = np.isin(y, rng.permutation(np.unique(y))[:MOST_CLASSES])
    texts, y = texts[is_kept], y[is_kept]
    for size in SIZES:
        for train, rest in PerClassSubsampler(size, N_DRAWS, random_state=0).split(texts, y):
            test, scores = rng.permutation(rest)[:MOST_TESTED], {}
            for name, model in rivals().items():
                X = texts if name == "Logistic" else texts[:, None]
                scores[name] = model.fit(X[train], y[train]).score(X[test], y[test])
            found.append({"Texts": Path(path).stem, "Per class": size, **scores})
    return pd.DataFrame(found).groupby(["Texts", "Per class"]).mean()


if __name__ == "__main__":
    for number, path in enumerate(sys.argv[1:]):
        print(accuracies(path).to_csv(float_format="%.3f", header=not number), end="", flush=True)
