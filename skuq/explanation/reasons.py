"""Say in a line why a row needs a person, or else what speaks for its answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skuq._utils.names import listed, tidy
from skuq.explanation.columns import CATEGORY, DATE, NUMBER, PHOTO, TEXT
from skuq.explanation.likeness import Likeness

# A cell is named if it is this unusual: in a row that is flagged, and in any row.
STANDS_OUT, _FAR_OUT = 1.25, 2
# A second cell or column is named if it has this share of the first one's weight.
_NEARLY_AS_MUCH = 0.5
# Below this probability of its answer, a row is torn.
_SURE = 0.8
_LONGEST_CELL, _MOST_LABELS_NAMED = 40, 3


@dataclass
class Findings:
    """What is known of some rows, besides their decisions."""

    likeness: Likeness
    numbers: np.ndarray
    contributions: np.ndarray
    unusual: np.ndarray
    # (rows, input columns): the importance of the empty cells, in rows that suffer from them.
    lacking: np.ndarray
    # The nearest labelled rows' class numbers or targets.
    nearby: np.ndarray

    def __post_init__(self) -> None:
        columns, kinds = self.likeness.columns, self.likeness.kinds
        self.names = [
            listed([name]) if isinstance(name, str) else f"column {name}"
            for name in columns.names.tolist()
        ]
        self.cells = None if columns.cells is None else columns.cells.to_numpy()
        only = next(iter(kinds.values())) if len(kinds) == 1 else NUMBER
        self.is_a_table = only in (NUMBER, DATE, CATEGORY)
        self.rows_are = f"{only}s" if only in (PHOTO, TEXT) else "rows"

    def on_novelty(self, row: int, is_novel: bool) -> str:
        least = STANDS_OUT if is_novel else _FAR_OUT
        odd = _leading(self.unusual[row], least) if self.is_a_table else []
        if odd:
            start = "Unlike the training data" if is_novel else "An unusual value"
            return f"{start}: {'; '.join(self._on_cell(row, column) for column in odd)}."
        # Empty cells can be what makes a row novel, and have a sentence of their own.
        if not is_novel or self.lacking[row].any():
            return ""
        if self.is_a_table:
            return "Unlike the training data as a whole, though no one cell stands out."
        return f"Unlike the training {self.rows_are}."

    def _on_cell(self, row: int, column: int) -> str:
        name, kind = self.names[column], self.likeness.kinds[column]
        if self.cells is None or kind not in (NUMBER, DATE, CATEGORY):
            return f"{name} is unusual"
        cell = self.cells[row, column]
        if isinstance(cell, float | np.floating):
            shown = number(float(cell))
        else:
            shown = tidy(cell).removesuffix(" 00:00:00")[:_LONGEST_CELL]
        if kind == CATEGORY:
            return f"{name} has the new value {shown!r}"
        if kind == DATE or not self.likeness.columns.keep_their_units:
            return f"{name} is {shown}, outside its known range"
        values = self.likeness.values_of(column)
        # A tiny amount lies between the zeros and the rest.
        has_zeros = (
            values.min() == 0 < self.numbers[row, self.likeness.features[column][0]] < values.max()
        )
        low, high = (
            number(values[values > 0].min() if has_zeros else values.min()),
            number(values.max()),
        )
        known = f"{low} to {high}" if low != high else low if has_zeros else f"always {low}"
        return f"{name} is {shown} (in training, {'0 or ' * bool(has_zeros)}{known})"

    def on_gaps(self, row: int) -> str:
        if not (empty := _leading(self.lacking[row], 0)):
            return ""
        if (count := np.count_nonzero(self.lacking[row])) > len(empty):
            return f"{count} cells are empty, above all {self._joined(empty)}."
        start = "An empty cell matters" if len(empty) == 1 else "Empty cells matter"
        return f"{start}: {self._joined(empty)}."

    def on_label(self, row: int, label: str, classes: Sequence[str], is_doubtful: bool) -> str:
        if not self.is_a_table:
            labels = [classes[code] for code in self.nearby[row]]
            which = f"all {labels[0]}" if len(set(labels)) == 1 else ", ".join(labels)
            return f"The most similar labelled {self.rows_are} are {which}."
        pro = _leading(self.contributions[row], 0)
        con = _leading(-self.contributions[row], 0)[:1] if is_doubtful else []
        if not pro:
            return ""
        against = f", and {self._joined(con)} against it" if con else ""
        return _sentence(f"{self._joined(pro)} speak{'s' * (len(pro) == 1)} for {label}{against}")

    def on_number(self, row: int, has_one_target: bool) -> str:
        if not self.is_a_table and has_one_target:
            targets = ", ".join(map(number, self.nearby[row].tolist()))
            return f"The most similar labelled {self.rows_are} have {targets}."
        effects = self.contributions[row]
        if not (columns := _leading(np.abs(effects), 0)):
            return ""
        if not has_one_target:
            return f"The predictions rest most on {self._joined(columns)}."
        parts = [
            f"{self.names[each]} {'raises' if effects[each] > 0 else 'lowers'} it by "
            f"{number(abs(effects[each]), 2)}"
            for each in columns
        ]
        return _sentence(", and ".join(parts))

    def _joined(self, columns: list[int]) -> str:
        return " and ".join(self.names[column] for column in columns)


# Gives each row its line.
Reasons = Callable[[Findings | None], np.ndarray]


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _leading(values: np.ndarray, least: float) -> list[int]:
    """Return the place of the largest value above ``least``, and of a second that comes near."""
    if values[first := int(values.argmax())] <= max(least, 1e-9):
        return []
    others = values.astype(float)
    others[first] = -np.inf
    second = int(others.argmax())
    return [first, second][: 1 + int(others[second] > max(least, _NEARLY_AS_MUCH * values[first]))]


def number(value: float, digits: int = 4) -> str:
    """Write a number without an exponent, unless it is huge or tiny."""
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"


def _percent(share: float) -> str:
    return "over 99%" if share > 0.99 else "under 1%" if share < 0.01 else f"{share:.0%}"


def reasons_for_labels(
    decisions: Any,
    classes: np.ndarray,
    labels: np.ndarray,
    accepts_any: bool,
    findings: Findings | None,
) -> np.ndarray:
    """``accepts_any`` says whether the model could accept a row at all."""
    names, found = [listed([label]) for label in classes], []
    others = np.where(labels[:, None] == np.arange(len(classes)), -1, decisions.proba)
    # Python's own numbers are several times quicker to compare and to format.
    columns = labels, others.argmax(axis=1), decisions.accept, others.max(axis=1)
    own_proba = decisions.proba[np.arange(len(labels)), labels].tolist()
    by_row = zip(own_proba, *(each.tolist() for each in columns), strict=True)
    for row, (sure, label, rival, is_accepted, of_the_rival) in enumerate(by_row):
        parts = _on_input(row, decisions.novel[row], findings)
        lacks_cells = findings is not None and findings.lacking[row].any()
        if (decisions.novel[row] or lacks_cells) and not is_accepted:
            found.append(" ".join(parts))
            continue
        own = f"{names[label]} ({_percent(sure)})"
        other = f"{names[rival]} ({_percent(of_the_rival)})"
        if is_accepted:
            parts.append(f"Sure enough of {own}.")
        elif sure < of_the_rival:
            parts.append(f"The answer is {own}, although {other} is likelier.")
        elif sure < _SURE:
            is_a_pair = of_the_rival > (1 - sure) * _NEARLY_AS_MUCH
            between = f"{own} and {other}" if is_a_pair else f"{own}, {other} and others"
            parts.append(f"Torn between {between}.")
        elif accepts_any:
            parts.append(f"Probably {own}, but {other} cannot be ruled out.")
        else:
            parts.append(f"Probably {own}, but at this error rate no row can go through yet.")
        if findings is not None and len(parts) == 1:
            parts.append(findings.on_label(row, names[label], names, sure < _SURE))
        found.append(" ".join(parts).strip())
    return np.array(found, dtype=object)


def reasons_for_several_labels(
    decisions: Any, names: Sequence[str], findings: Findings | None
) -> np.ndarray:
    found = []
    for row, (proba, is_accepted) in enumerate(zip(decisions.proba, decisions.accept, strict=True)):
        parts = _on_input(row, decisions.novel[row], findings)
        doubtful = [k for k in np.argsort(np.abs(proba - 0.5), kind="stable") if not is_accepted[k]]
        if not doubtful:
            parts.append("Sure enough of every label.")
        elif not decisions.novel[row]:
            shown = [f"{listed([names[k]])} ({_percent(proba[k])})" for k in doubtful]
            more = len(shown[_MOST_LABELS_NAMED:])
            rest = f", and {more} more" if more else ""
            parts.append(f"Not sure enough about {', '.join(shown[:_MOST_LABELS_NAMED])}{rest}.")
        found.append(" ".join(parts))
    return np.array(found, dtype=object)


def reasons_for_numbers(decisions: Any, findings: Findings | None) -> np.ndarray:
    found, has_one_target = [], decisions.prediction.ndim == 1
    for row, is_novel in enumerate(decisions.novel):
        if not (parts := _on_input(row, is_novel, findings)):
            if has_one_target:
                parts.append(f"About {number(decisions.prediction[row])}.")
            parts.append("" if findings is None else findings.on_number(row, has_one_target))
        found.append(" ".join(parts).strip() or "Like the training data.")
    return np.array(found, dtype=object)


def reasons_for_flags(is_novel: np.ndarray, findings: Findings | None) -> np.ndarray:
    lines = (
        " ".join(_on_input(row, True, findings)) if is_flagged else "Like the good examples."
        for row, is_flagged in enumerate(is_novel)
    )
    return np.array(list(lines), dtype=object)


def _on_input(row: int, is_novel: bool, findings: Findings | None) -> list[str]:
    if findings is None:
        return ["Unlike the training data."] if is_novel else []
    return list(filter(None, [findings.on_novelty(row, is_novel), findings.on_gaps(row)]))
