"""What a study does between its trials, which here cost nothing."""

import errno
from pathlib import Path

import pandas as pd
import pytest
from sklearn.datasets import load_wine

from skuq._utils.notes import Note
from skuq.model_selection.trial import TrialData
from skuq.study import run as runner
from skuq.study.folder import Trial


@pytest.fixture
def study(monkeypatch):
    """Run trials whose accuracy is their number. ``extra`` is called in each, for more scores."""

    def study(n_trials, extra=lambda number: {}, out="out"):
        def attempt(data, task):
            number = task[0].trial
            more = extra(number)
            return (
                {"error": "no"} if more is None else {"scores": {"accuracy": number + 0.0} | more}
            )

        monkeypatch.setattr(runner, "_attempt", attempt)
        monkeypatch.setattr(runner, "write_report", lambda *args: "")
        plan = runner.Plan(methods=["linear"], sizes=[1], n_trials=n_trials)
        data = TrialData(*load_wine(return_X_y=True))
        runner.run_study(Path(out), data, plan, {"command": ""})

    return study


def listed(name="results"):
    return pd.read_csv(f"out/{name}.csv")


def test_the_work_grows_linearly(study, monkeypatch):
    def work(n_trials):
        steps.clear()
        study(n_trials, lambda number: None if number % 2 else {}, out=str(n_trials))
        return len(steps)

    def counted(method):
        return lambda *args: steps.append(1) or method(*args)

    # No trial is looked up, compared or tabulated without one of these.
    steps = []
    for name in "__hash__", "__eq__":
        monkeypatch.setattr(Trial, name, counted(getattr(Trial, name)))
    assert 0 < work(120) <= 4.1 * work(30)


def test_the_tables_hold_every_finished_trial_at_any_time(study):
    def check(number):
        if number:
            assert listed()["accuracy"].tolist() == list(range(number))
        if number == 5:
            Path("out/results.csv").unlink()
        return {"pcc": 0.5, "gradient_l1:test_ece": 0.25} if number in (2, 3, 7) else {}

    study(9, check)
    assert listed().dropna(subset="pcc")["trial"].tolist() == [2, 3, 7]
    assert listed("aggregations")["trial"].tolist() == [2, 3, 7]


def test_a_table_catches_up_once_a_spreadsheet_lets_go_of_it(study, monkeypatch):
    def as_on_windows(self, mode="r", *more, **options):
        if self.name == "results.csv" and mode != "r" and 2 <= numbers[-1] <= 4:
            raise PermissionError(errno.EACCES, "The file is in use")
        return path_open(self, mode, *more, **options)

    def note_rows(number):
        numbers.append(number)
        n_rows.append(len(listed()) if number else 0)
        return {}

    numbers, n_rows, path_open = [], [], Path.open
    monkeypatch.setattr(Path, "open", as_on_windows)
    study(8, note_rows)
    assert n_rows == [0, 1, 2, 2, 2, 2, 6, 7]


@pytest.mark.parametrize(
    ("old", "new"), [("\n", ",mine\n"), (",2.0,", ",2.5,"), (",2.0,", ",check this,")]
)
def test_a_table_that_was_typed_into_is_left_alone(study, old, new):
    study(3, lambda number: {})
    file = Path("out/results.csv")
    file.write_text(edited := file.read_text().replace(old, new))
    with pytest.warns(Note, match="has been edited"):
        study(5, lambda number: {})
    assert file.read_text() == edited
    file.unlink()
    study(6, lambda number: {})
    assert listed()["accuracy"].tolist() == list(range(6))
