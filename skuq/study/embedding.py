"""Replace a study's images or texts by pretrained features, embedding each at most once."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skuq.model_selection.trial import TrialData
from skuq.preprocessing import PretrainedFeatures
from skuq.preprocessing.pretrained.cache import kept_in


def embed(
    data: TrialData, drawn: Sequence[np.ndarray], transformer: PretrainedFeatures, folder: Path
) -> TrialData:
    """Embed the test and OOD rows, and of the others just those that a trial reads."""

    def features(X: Any, rows: Any = slice(None)) -> Any:
        if X is None:
            return None
        if isinstance(X, pd.DataFrame):
            texts = X.select_dtypes("string")
            embedded = [
                pd.DataFrame(features(texts[name].to_numpy(object), rows), X.index).add_prefix(
                    f"{name}:"
                )
                for name in texts
            ]
            return pd.concat([X.drop(columns=texts.columns), *embedded], axis=1)
        found = transformer.transform(X[rows])
        table = np.zeros((len(X), found.shape[1]), np.float32)
        table[rows] = found
        return table

    needed = slice(None) if data.X_test is None else np.unique(np.concatenate(drawn))
    with kept_in(folder):
        X, X_test, X_ood = features(data.X, needed), features(data.X_test), features(data.X_ood)
    return TrialData(X, data.y, X_test, data.y_test, X_ood, data.groups)
