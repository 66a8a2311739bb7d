"""Replace a study's images by pretrained features, embedding each image at most once."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from skuq.io.files import write_atomically
from skuq.model_selection.trial import TrialData
from skuq.preprocessing import PretrainedFeatures

_IMAGES_BETWEEN_SAVES = 1024


def embed(
    data: TrialData, drawn: Sequence[np.ndarray], transformer: PretrainedFeatures, folder: Path
) -> TrialData:
    """Embed the test and OOD images, and of the others just those that a trial reads."""
    folder.mkdir(exist_ok=True)

    def features(name: str, X: Any, needed: np.ndarray | None = None) -> np.ndarray | None:
        if X is None:
            return None
        stored = [dict(np.load(path)) for path in sorted(folder.glob(f"{name}-*.npz"))]
        done = [row for part in stored for row in part["rows"]]
        missing = np.setdiff1d(np.arange(len(X)) if needed is None else needed, done)
        for start in range(0, len(missing), _IMAGES_BETWEEN_SAVES):
            rows = missing[start : start + _IMAGES_BETWEEN_SAVES]
            stored.append({"rows": rows, "features": transformer.transform(X[rows])})
            content = io.BytesIO()
            np.savez(content, **stored[-1])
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
