"""Replace a study's images or texts by pretrained features, embedding each at most once."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skuq.model_selection.trial import TrialData
from skuq.preprocessing.pretrained.cache import kept_in


def embed(
    data: TrialData, drawn: Sequence[np.ndarray], transformers: dict[Any, Any], folder: Path
) -> TrialData:
    """Embed the test and OOD rows, and of the others just those that a trial reads."""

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

    needed = slice(None) if data.X_test is None else np.unique(np.concatenate(drawn))
    with kept_in(folder):
        X, X_test, X_ood = features(data.X, needed), features(data.X_test), features(data.X_ood)
    return TrialData(X, data.y, X_test, data.y_test, X_ood, data.groups)
