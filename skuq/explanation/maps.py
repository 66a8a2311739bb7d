"""Say in words where a photo is unlike the good ones."""

from dataclasses import replace

import numpy as np
import pandas as pd

from skuq._utils.cells import find_columns
from skuq.explanation.reasons import STANDS_OUT
from skuq.explanation.results import Explanation
from skuq.novelty.patches import worst_patches

_PLACES = np.array(
    [
        ["at the top left", "at the top", "at the top right"],
        ["on the left", "in the middle", "on the right"],
        ["at the bottom left", "at the bottom", "at the bottom right"],
    ]
)
# A photo with this share of odd patches differs as a whole.
_WIDESPREAD = 1 / 3


def with_the_maps(
    found: Explanation, maps: np.ndarray, is_novel: np.ndarray, column: str | None
) -> Explanation:
    """Let the patches speak for the photos. In ``maps``, 1 is the edge of the good ones."""
    unusual, worst = found.unusual.copy(), np.exp(worst_patches(maps))
    if isinstance(unusual, pd.DataFrame):
        unusual[find_columns(unusual, [column])[0] if column else unusual.columns[0]] = worst
    else:
        unusual[:, 0] = worst
    why, is_alone = found.why.copy(), unusual.shape[1] == 1
    cells = np.asarray(unusual)
    for row in np.flatnonzero(is_novel & (is_alone | (worst >= cells.max(axis=1).clip(max=1)))):
        has_an_odd_cell = not is_alone and np.sum(cells[row] > STANDS_OUT) > (
            worst[row] > STANDS_OUT
        )
        why[row] = f"Unlike the good photos {_where(maps[row])}." + f" {why[row]}" * int(
            has_an_odd_cell
        )
    return replace(found, unusual=unusual, why=why)


def _where(one: np.ndarray) -> str:
    if np.mean(one > 1) >= _WIDESPREAD:
        return "in much of its area"
    place = np.add(np.unravel_index(one.argmax(), one.shape), 0.5) / one.shape
    return str(_PLACES[tuple((3 * place).astype(int))])
