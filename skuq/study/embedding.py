"""Replace a study's images or texts by pretrained features, embedding each at most once."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skuq.io.files import write_atomically
from skuq.model_selection.trial import TrialData
from skuq.preprocessing import PretrainedFeatures

_ROWS_BETWEEN_SAVES = 1024


def _read_part(path: Path) -> dict[str, np.ndarray] | None:
    """Return a stored part, or remove one that is damaged, so that it is embedded again."""
    try:
        with path.open("rb") as file, np.load(file) as part:
            return {name: part[name] for name in ("rows", "features")}
    except Exception:
        path.unlink()
        return None


def embed(
    data: TrialData, drawn: Sequence[np.ndarray], transformer: PretrainedFeatures, folder: Path
) -> TrialData:
    """Embed the test and OOD rows, and of the others just those that a trial reads."""
    folder.mkdir(exist_ok=True)

    def features(name: str, X: Any, needed: np.ndarray | None = None) -> Any:
        if X is None:
            return None
        if isinstance(X, pd.DataFrame):
            texts = X.select_dtypes("string")
            embedded = [
                pd.DataFrame(
                    features(f"{name}{place}", texts[column].to_numpy(dtype=object), needed),
                    index=X.index,
                ).add_prefix(f"{column}:")
                for place, column in enumerate(texts)
            ]
            return pd.concat([X.drop(columns=texts.columns), *embedded], axis=1)
        stored = list(filter(None, map(_read_part, sorted(folder.glob(f"{name}-*.npz")))))
        done = [row for part in stored for row in part["rows"]]
        missing = np.setdiff1d(np.arange(len(X)) if needed is None else needed, done)
        for start in range(0, len(missing), _ROWS_BETWEEN_SAVES):
            rows = missing[start : start + _ROWS_BETWEEN_SAVES]
            stored.append({"rows": rows, "features": transformer.transform(X[rows])})
            content = io.BytesIO()
            np.savez(content, rows=rows, features=stored[-1]["features"])
            write_atomically(folder / f"{name}-{rows[0]}.npz", content.getvalue())
        table = np.zeros((len(X), stored[0]["features"].shape[1]), np.float32)
        for part in stored:
            table[part["rows"]] = part["features"]
        return table

    needed = None if data.X_test is None else np.concatenate(drawn)
    X = features("train", data.X, needed)
    return TrialData(
        X,
        data.y,
        features("test", data.X_test),
        data.y_test,
        features("ood", data.X_ood),
        data.groups,
    )
