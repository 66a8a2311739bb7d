"""Counters are left out, measurements are kept, and rows that share an identifier are a group."""

from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from skuq._utils.notes import Note
from skuq.preprocessing import TableEncoder
from skuq.preprocessing.tables import find_counters, needs_encoding
from tests.helpers import results

pytestmark = pytest.mark.filterwarnings("ignore::skuq._utils.notes.Note")
RNG, N = np.random.RandomState(0), 120
SORTED, MIXED = np.repeat(["a", "b", "c"], 40), RNG.choice(["a", "b", "c"], N)
WITH_GAPS = 5000 + RNG.randint(1, 20, N).cumsum()
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(N) // 2, "D")
BELL = np.sort(RNG.normal(0, 1, N))
SHUFFLE = RNG.permutation(N)


def table(name, values):
    return pd.DataFrame({"x": np.sin(np.arange(len(values))), name: values})


@pytest.mark.parametrize(
    ("values", "y"),
    [
        (WITH_GAPS, SORTED),
        (WITH_GAPS, MIXED),
        (WITH_GAPS, np.sort(RNG.rand(N))),
        (WITH_GAPS[::-1], SORTED),
        (np.roll(WITH_GAPS, 40), SORTED),
        (np.where(np.arange(N) % 25, WITH_GAPS, np.nan), SORTED),
        (np.arange(N) // 3, SORTED),
        (np.arange(N), SORTED),
        (SHUFFLE, SORTED[SHUFFLE]),
        (DAYS, SORTED),
        (DAYS.strftime("%d.%m.%Y"), SORTED),
    ],
)
def test_what_may_count_the_rows_is_asked_about(values, y):
    X = table("lot", values)
    assert needs_encoding(X)
    with pytest.raises(ValueError, match=r"'lot'.*\(drop=\['lot'\]\).*\(keep=\['lot'\]\)"):
        TableEncoder().fit(X, y)
    assert list(TableEncoder(drop=["lot"]).fit(X, y).kinds_) == ["x"]
    assert list(TableEncoder(keep=["lot"]).fit(X, y).kinds_) == ["x", "lot"]


@pytest.mark.parametrize(
    ("name", "values", "y"),
    [
        ("lot", np.arange(1, N + 1), MIXED),
        ("lot", np.arange(N)[::-1], MIXED),
        ("lot", [f"LX-{n}" for n in WITH_GAPS], SORTED),
        ("Ticket no.", WITH_GAPS, SORTED),
        ("serial", WITH_GAPS[SHUFFLE], SORTED[SHUFFLE]),
        ("row", [1, 2, 3, 4], ["a", "a", "b", "b"]),
    ],
)
def test_what_only_counts_the_rows_is_left_out(name, values, y):
    X = table(name, values)
    with pytest.warns(Note, match="left out"):
        encoder = TableEncoder().fit(X, y)
    assert needs_encoding(X) and list(encoder.kinds_) == ["x"] and encoder.find_groups(X) is None


@pytest.mark.parametrize(
    ("name", "values", "y"),
    [
        ("v", 30 + SHUFFLE, SORTED[SHUFFLE]),
        ("v", SHUFFLE[SHUFFLE < 60], SHUFFLE[SHUFFLE < 60] > 30),
        ("v", BELL, SORTED),
        ("v", (50 + 10 * BELL).round(), BELL + RNG.randn(N) > 0),
        ("v", (1e6 + 1e5 * BELL**3).round(), MIXED),
        ("v", RNG.randint(10**7, 10**8, N), MIXED),
        ("age", 20 + np.arange(N) // 3, SORTED),
        ("dose", np.arange(1, N + 1), MIXED),
        ("key", RNG.randint(0, 12, N), MIXED),
        ("no", [7, 2, 9, 4], ["a", "a", "b", "b"]),
        ("seen", DAYS, MIXED),
        ("job", list("abcdefghijkl"), ["a", "b"] * 6),
        ("zone", [f"Z{n % 6}" for n in range(N)], MIXED),
        ("school", ["9th", "11th", "7th-8th", "College", "11th"], list("ababa")),
    ],
)
def test_a_real_column_is_kept_unasked(name, values, y):
    encoder = TableEncoder().fit(X := table(name, values), y)
    assert list(encoder.kinds_) == ["x", name] and encoder.find_groups(X) is None


def test_the_only_column_is_no_counter_and_plain_measurements_need_no_encoder():
    assert list(TableEncoder().fit(pd.DataFrame({"v": np.arange(N)}), SORTED).kinds_) == ["v"]
    assert not needs_encoding(pd.DataFrame(RNG.randn(6, 2000)).assign(count=[3, 1, 4, 1, 5, 9]))


def test_a_counter_gives_away_only_a_target_that_follows_it():
    X = table("lot", WITH_GAPS).assign(row_id=SHUFFLE, seen=DAYS, town=MIXED)
    assert find_counters(X, SORTED) == {"lot": True, "row_id": False, "seen": True}
    assert find_counters(X, MIXED) == {"lot": False, "row_id": False}


WHO = RNG.permutation(np.arange(N) // 3)
LABELS = RNG.choice(["ill", "well"], N // 3)[WHO]
NAMES = np.array([first + last for first in "abcdefgh" for last in "vwxyz"])


@pytest.mark.parametrize(
    ("name", "values", "y", "is_learned"),
    [
        ("PatientID", WHO, MIXED, False),
        ("subject", 100 + WHO, MIXED, False),
        ("who", [f"P{7 * n}" for n in WHO], MIXED, False),
        ("who", [f"{hash((n, 1)) % 16**10:010x}" for n in WHO.tolist()], MIXED, False),
        ("patient", NAMES[WHO], MIXED, False),
        ("animal", NAMES[WHO], MIXED, True),
        ("who", NAMES[WHO], LABELS, True),
        ("who", 1000 + WHO, LABELS, True),
    ],
)
def test_an_identifier_that_repeats_is_the_group(name, values, y, is_learned):
    encoder = TableEncoder().fit(X := table(name, values), y)
    with pytest.warns(Note, match=f"same '{name}'"):
        assert encoder.find_groups(X).tolist() == pd.factorize(WHO)[0].tolist()
    assert needs_encoding(X) and (name in encoder.kinds_) == is_learned
    strangers = X.assign(**{name: X[name] + X[name]})
    assert encoder.transform(strangers).shape == encoder.transform(X).shape


def test_identifiers_join_unless_they_restate_the_label_or_leave_no_groups():
    X = table("sample_id", np.arange(N) // 2).assign(
        patient_id=np.arange(N) // 6, doctor_id=np.arange(N) % 7, kind_id=np.arange(N) // 24
    )
    groups = TableEncoder().fit(X, np.arange(N) // 24).find_groups(X)
    assert groups.tolist() == (np.arange(N) // 6).tolist()


def test_a_row_without_its_identifier_is_a_group_of_its_own():
    X = table("patient_id", ["a1", "b2", "A1", None, None])
    assert TableEncoder().fit(X).find_groups(X).tolist() == [0, 1, 0, 2, 3]


def test_other_frames_and_arrays_are_read_as_a_data_frame():
    X = table("town", MIXED)
    encoder, other = TableEncoder().fit(X), pa.Table.from_pandas(X)
    assert needs_encoding(other)
    for found in TableEncoder().fit_transform(other), encoder.transform(X.to_numpy()):
        np.testing.assert_array_equal(found, encoder.transform(X))


def test_the_commands_ask_with_their_options(run):
    table("lot", WITH_GAPS).assign(kind=SORTED).to_csv("sorted.csv", index=False)
    fit = "fit sorted.csv --target kind --epochs 1 --out model"
    said = run(fit, status=1)
    assert "pass --drop lot." in said and "pass --keep lot." in said
    assert "Read as numbers: 'x'\n" in run(f"{fit} --drop lot")
    run("predict model sorted.csv")
    assert pd.read_csv("predictions.csv")["lot"].tolist() == WITH_GAPS.tolist()


def test_a_study_splits_by_an_identifier_that_repeats(run):
    values = np.random.RandomState(0).randn(N // 3, 3)[WHO]
    visits = pd.DataFrame(values, columns=list("abc")).assign(patient_id=WHO, kind=LABELS)
    visits.to_csv("visits.csv", index=False)
    study = "study visits.csv --target kind --methods forest --spc 30 --trials 4 --n-jobs 1 --out"
    assert "same 'patient_id'" in run(f"{study} out")
    run(f"{study} leaky --drop patient_id")
    assert results()["accuracy"].mean() < 0.7 < 0.8 < results("leaky")["accuracy"].mean()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("from", [f"{name}@example.org" for name in NAMES[WHO % 3]]),
        ("from", [f"Mx {name} de Vries <{name}@example.org>" for name in NAMES[WHO]]),
        ("Full name", [f"{name} Meier" for name in NAMES[WHO]]),
        ("home_address", [f"12 {name} Street, Ely" for name in NAMES[WHO]]),
    ],
)
def test_people_are_stored_nowhere(run, name, values):
    kinds = np.where(np.arange(N) < 60, MIXED, "")
    table(name, values).assign(kind=kinds).to_csv("people.csv", index=False)
    run("fit people.csv --target kind --features none --out model --report page.html")
    with ZipFile("model") as archive:
        stored = b"".join(map(archive.read, archive.namelist())) + Path("page.html").read_bytes()
    assert values[0].lower().encode() not in stored.replace(b"\0", b"").lower()


def test_an_identifier_of_a_few_kinds_is_a_category_unless_it_names_subjects_or_decides():
    stores = RNG.randint(1, 7, N)
    encoder = TableEncoder().fit(X := table("store_id", stores), MIXED)
    assert encoder.kinds_["store_id"] == "category" and encoder.find_groups(X) is None
    for name, y in ("patient_id", MIXED), ("video_id", stores % 2):
        encoder = TableEncoder().fit(X := table(name, stores), y)
        assert name not in encoder.kinds_ and len(set(encoder.find_groups(X))) == 6


@pytest.mark.parametrize(
    ("values", "question"),
    [
        ([f"{100 + n}/{60 + n % 30}" for n in SHUFFLE], "several numbers in a cell"),
        ([f"C{10 + n % 20}" for n in SHUFFLE], r"20 codes that repeat.*keep=\['v'\].*as groups"),
    ],
)
def test_text_that_may_be_a_measurement_is_asked_about(values, question):
    with pytest.raises(ValueError, match=question):
        TableEncoder().fit(table("v", values), MIXED)


def test_a_labelling_tools_records_are_left_out_but_not_their_namesakes():
    X = table("lead_time", RNG.rand(N))
    assert list(TableEncoder().fit(X, MIXED).kinds_) == ["x", "lead_time"]
    with pytest.warns(Note, match="records: 'lead_time', 'annotator'"):
        assert list(TableEncoder().fit(X.assign(annotator=WHO % 2), MIXED).kinds_) == ["x"]
