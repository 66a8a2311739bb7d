"""Time a study's own work, which is all that remains when its trials cost nothing."""

import contextlib
import io
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

from sklearn.datasets import load_wine

from benchmarks.timing import best_times
from skuq.model_selection.scoring import CLASSIFICATION_COLUMNS
from skuq.model_selection.trial import TrialData
from skuq.study import run


def _empty_study(n_trials: int) -> None:
    """Store, tabulate and report this many trials of two methods at two sizes."""
    plan = run.Plan(methods=["linear", "forest"], sizes=[1, 2], n_trials=n_trials // 4)
    outcome = {"scores": dict.fromkeys([*CLASSIFICATION_COLUMNS, "fit_time"], 0.5)}
    about = {"name": "wine", "command": "", "classes": []}
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(run, "_attempt", lambda *_: outcome),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        run.run_study(Path(folder), TrialData(*load_wine(return_X_y=True)), plan, about)


def bookkeeping() -> None:
    counts = 4, 400, 4000
    times = best_times({str(count): partial(_empty_study, count) for count in counts}, 2)
    print(f"\nA study's bookkeeping: {times['4']:.1f} s for the report, and for each trial")
    each = [(times[str(count)] - times["4"]) / (count - 4) for count in counts[1:]]
    print(f"  of 400: {1000 * each[0]:.1f} ms; of 4,000: {each[1] / each[0]:.2f} times that")


PARTS = (bookkeeping,)

if __name__ == "__main__":
    for part in PARTS:
        part()
