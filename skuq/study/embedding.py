"""Replace a study's images or texts by pretrained features, embedding each at most once."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skuq.model_selection.trial import TrialData
from skuq.preprocessing.pretrained.cache import kept_in


def embed(
    data: TrialData,
    drawn: Sequence[np.ndarray],
    transformers: dict[Any, Any],
    folder: Path,
    regression: bool,
) -> TrialData:
    """Embed the classes' names, the test and OOD rows, and the others that a trial reads."""

    def features(X: Any, rows: Any = slice(None), column: Any = None) -> Any:
        if X is None:
            return None
        if isinstance(X, pd.DataFrame):
            embedded = [
                pd.DataFrame(features(X[name].to_numpy(object), rows, name)).add_prefix(f"{name}:")
                for name in transformers
            ]
            others = X.drop(columns=list(transformers))
            return pd.concat([others, *(each.set_axis(X.index) for each in embedded)], axis=1)
        found = transformers[column].transform(X[rows])
        table = np.zeros((len(X), found.shape[1]), np.float32)
        table[rows] = found
        return table

    needs_all, embedded = data.X_test is None or data.pool, copy.copy(data)
    with kept_in(folder):
        embedded.X = features(
            data.X, slice(None) if needs_all else np.unique(np.concatenate(drawn))
        )
        embedded.X_test, embedded.X_ood = features(data.X_test), features(data.X_ood)
    if not regression and not (isinstance(data.X, pd.DataFrame) and data.X.shape[1] > 1):
        (transformer,), classes = transformers.values(), np.unique(data.y).tolist()
        if (names := transformer.embed_names(classes)) is not None:
            embedded.class_embeddings = dict(zip(classes, names, strict=True))
    return embedded
