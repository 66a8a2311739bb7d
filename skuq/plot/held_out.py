"""What a classifier's held-out rows say of each class. No test set is needed."""

from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from sklearn.metrics import ConfusionMatrixDisplay

from skuq.metrics.decisions import assess
from skuq.metrics.uncertainty import unwrap
from skuq.plot.style import BLUE, GREY, RED, Display, check_classifier, label_bars, tick_label

MOST_BARS, MOST_CLASSES_IN_A_MATRIX = 20, 10
OUTCOMES = "accepted, right", "to a person", "accepted, wrong"


def held_out_outcomes(estimator: Any, display: type, **rates: Any) -> pd.DataFrame:
    check_classifier(estimator, display)
    assess(estimator, **rates)
    return unwrap(estimator)[1]._held_out_outcomes(**rates)


class HeldOutConfusionDisplay(Display):
    """What each class's rows were taken for, by models that had not seen them.

    Of more than 10 classes, those with the most mistakes are drawn and the others added up.

    Parameters
    ----------
    counts : DataFrame
        The numbers of rows, with the true classes as its index and the predicted ones as its
        columns. Rows that belong together count as one.

    Attributes
    ----------
    im_
        The image.
    ax_, figure_
        Where it was drawn.
    """

    def __init__(self, counts: pd.DataFrame) -> None:
        self.counts = counts

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Axes | None = None) -> Self:
        """Count the held-out rows, and draw the matrix.

        Parameters
        ----------
        estimator : fitted classifier
            A low-shot or post-hoc one. It may sit in a pipeline or a search.
        ax : Axes, default=None
            Where to draw; by default a new figure.

        Returns
        -------
        display
            The drawn display.
        """
        rows, classes = held_out_outcomes(estimator, cls), unwrap(estimator)[1].classes_
        counts = np.zeros((len(classes), len(classes)))
        np.add.at(counts, (rows["label"], rows["predicted"]), rows["weight"])
        return cls(pd.DataFrame(counts, classes, classes)).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the matrix.

        Parameters
        ----------
        ax : Axes, default=None
            Where to draw; by default a new figure.

        Returns
        -------
        display
            The drawn display.
        """
        counts, names = self.counts.to_numpy(float), list(map(tick_label, self.counts.index))
        if len(names) > MOST_CLASSES_IN_A_MATRIX:
            mistakes = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
            shown = np.sort(np.argsort(-mistakes, kind="stable")[: MOST_CLASSES_IN_A_MATRIX - 1])
            members = np.eye(len(names))[shown]
            members = np.vstack([members, 1 - members.sum(axis=0)])
            counts = members @ counts @ members.T
            names = [*(names[each] for each in shown), f"{len(names) - len(shown)} others"]
        # The colour goes by the share of a class, so that a rare one's mistakes show.
        shares = counts / counts.sum(axis=1, keepdims=True).clip(1e-12)
        ax = self._use_axes(ax)
        drawn = ConfusionMatrixDisplay(shares, display_labels=names).plot(
            ax=ax, cmap="Blues", colorbar=False, im_kw={"vmin": 0, "vmax": 1, "aspect": "auto"}
        )
        for text, count, share in zip(drawn.text_.flat, counts.flat, shares.flat, strict=True):
            shown_count = f"{count:.0f}" if count >= 0.95 else f"{count:.1f}" if count else ""
            text.set(text=shown_count, color="white" if share > 0.6 else "black")
        if max(map(len, names)) * len(names) > 30:
            ax.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
        ax.set(xlabel="The model said", ylabel="The label says")
        self.im_ = drawn.im_
        return self


class RecallDisplay(Display):
    """How often each class is recognised, with 95% intervals. The 20 hardest classes are drawn.

    Parameters
    ----------
    recall : DataFrame
        As in :class:`~skuq.heldout.Assessment`: ``recall``, ``low`` and ``high`` by class.

    Attributes
    ----------
    bars_, intervals_
        The bars, and the lines through their ends.
    ax_, figure_
        Where it was drawn.
    """

    def __init__(self, recall: pd.DataFrame) -> None:
        self.recall = recall

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Axes | None = None) -> Self:
        """Assess a classifier, and draw its recall.

        Parameters
        ----------
        estimator : fitted classifier
            A low-shot or post-hoc one. It may sit in a pipeline or a search.
        ax : Axes, default=None
            Where to draw; by default a new figure.

        Returns
        -------
        display
            The drawn display.
        """
        check_classifier(estimator, cls)
        return cls(assess(estimator).recall).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the bars, the hardest class first.

        Parameters
        ----------
        ax : Axes, default=None
            Where to draw; by default a new figure.

        Returns
        -------
        display
            The drawn display.
        """
        shown, ax = self.recall.sort_values("recall", kind="stable")[:MOST_BARS], self._use_axes(ax)
        places, is_tested = np.arange(len(shown)), shown["recall"].notna()
        self.bars_ = ax.barh(places, shown["recall"].fillna(0), color=BLUE, alpha=0.55)
        self.intervals_ = ax.hlines(
            places[is_tested], shown["low"][is_tested], shown["high"][is_tested], color="black"
        )
        figures = [f"{each:.0%}" if each == each else "?" for each in shown["recall"]]
        label_bars(ax, shown.index, figures)
        ax.set(xlim=(0, 1), xlabel="Share recognised")
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        return self


class AcceptanceDisplay(Display):
    """How much of each class goes through unseen, rightly and wrongly, and how much does not.

    Of more than 20 classes, those that lose the most are drawn.

    Parameters
    ----------
    shares : DataFrame
        By class, the shares "accepted, right", "to a person" and "accepted, wrong".

    Attributes
    ----------
    bars_ : dict
        The bars of each of the three.
    ax_, figure_
        Where it was drawn.
    """

    def __init__(self, shares: pd.DataFrame) -> None:
        self.shares = shares

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, error_rate: Any = 0.05, ax: Axes | None = None
    ) -> Self:
        """Decide on the held-out rows, and draw the outcomes.

        Parameters
        ----------
        estimator : fitted classifier
            A low-shot or post-hoc one. It may sit in a pipeline or a search.
        error_rate : float or dict, default=0.05
            As in :func:`skuq.predict_accept`.
        ax : Axes, default=None
            Where to draw; by default a new figure.

        Returns
        -------
        display
            The drawn display.
        """
        rows = held_out_outcomes(estimator, cls, error_rate=error_rate)
        classes = unwrap(estimator)[1].classes_
        outcome = np.where(rows["accepted"], np.where(rows["label"] == rows["predicted"], 0, 2), 1)
        counts = np.zeros((len(classes), len(OUTCOMES)))
        np.add.at(counts, (rows["label"], outcome), rows["weight"])
        table = pd.DataFrame(counts, classes, list(OUTCOMES))
        return cls(table.div(table.sum(axis=1), axis=0).dropna()).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the bars, the class that loses most first.

        Parameters
        ----------
        ax : Axes, default=None
            Where to draw; by default a new figure.

        Returns
        -------
        display
            The drawn display.
        """
        right, _, wrong = OUTCOMES
        shown = self.shares.sort_values([wrong, right], ascending=[False, True])[:MOST_BARS]
        ax, starts = self._use_axes(ax), shown[list(OUTCOMES)].cumsum(axis=1) - shown
        self.bars_ = {
            name: ax.barh(
                range(len(shown)), shown[name], left=starts[name], color=colour, label=name
            )
            for name, colour in zip(OUTCOMES, (BLUE, GREY, RED), strict=True)
        }
        label_bars(ax, shown.index, [f"{each:.0%} wrong" for each in shown[wrong]])
        ax.set(xlim=(0, 1), xlabel="Share of the class's rows")
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        ax.legend(
            loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False, ncols=2, columnspacing=1
        )
        return self
