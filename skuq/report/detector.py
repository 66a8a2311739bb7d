"""What a detector's report shows: its oddest good rows, or the new rows that it flags."""

from typing import Any

import numpy as np
import pandas as pd

from skuq._utils.notes import without_notes
from skuq._utils.sklearn_private import take_rows
from skuq.io.to_label import thumbnails
from skuq.metrics.decisions import explain_decisions, predict_decisions
from skuq.metrics.uncertainty import pass_through
from skuq.plot.defects import with_map
from skuq.report.rows import Rows

_MOST_FLAGGED, _ODDEST, _MOST_IN_A_WORKBOOK = 48, 8, 500


def on_good_rows(detector: Any, found: Any, rows: Rows) -> dict[str, Any]:
    """Each row is judged by the others."""
    novelty, maps = detector.held_out_novelty_, detector.held_out_maps_
    oddest = np.argsort(-novelty, kind="stable")[
        : min(max(_ODDEST, len(found.suspects)), _MOST_FLAGGED)
    ]
    remarks = dict.fromkeys(found.suspects, "It stands far out, and may not be a good one.")
    return {
        "cards": [
            (rows.show(row, odd=None if maps is None else maps[row]), remarks.get(row, ""))
            for row in oddest[np.isfinite(novelty[oddest])]
        ]
    }


def on_new_rows(estimator: Any, rows: Rows, rates: dict[str, Any]) -> dict[str, Any]:
    with without_notes():
        found = predict_decisions(estimator, rows.X, **rates)
        flagged = np.argsort(-found.novelty, kind="stable")[: min(found.novel.sum(), _MOST_FLAGGED)]
        values = {"n_new": len(rows), "n_flagged": int(found.novel.sum()), "cards": []}
        if not len(flagged):
            return values
        X, theirs = rows.take(flagged), type(found)(*(each[flagged] for each in found))
        said = explain_decisions(estimator, X, theirs, rates, False)
        detector, X = pass_through(estimator, X)
        maps = [None] * len(flagged) if detector.patches_ is None else detector.predict_map(X)
    cells = pd.DataFrame(said.unusual).fillna(0)
    cards = [
        (rows.show(row, cells.iloc[place].nlargest(len(cells.columns)).index, odd), said.why[place])
        for place, (row, odd) in enumerate(zip(flagged, maps, strict=True))
    ]
    return values | {"cards": cards}


def outlined_photos(estimator: Any, X: Any, found: pd.DataFrame) -> pd.Series:
    """Return a workbook's pictures of the oddest flagged photos, and None for the other rows."""
    flagged = found["novelty"][found["novel"]].nlargest(_MOST_IN_A_WORKBOOK).index.to_numpy()
    pictures = np.full(len(found), None)
    if len(flagged):
        detector, rows = pass_through(estimator, take_rows(X, flagged))
        photos = thumbnails(detector.photos_.sources(rows))
        for row, photo, odd in zip(flagged, photos, detector.predict_map(rows), strict=True):
            pictures[row] = with_map(photo, odd)
    return pd.Series(pictures)
