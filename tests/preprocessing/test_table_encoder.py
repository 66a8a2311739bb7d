"""TableEncoder on DataFrames as people hold them, and missing labels everywhere."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import skuq
from skuq import metrics
from skuq._utils.notes import Note
from skuq.model_selection import PerClassSubsampler, low_shot_curve
from skuq.preprocessing import TableEncoder
from tests.helpers import blobs, quick

pytestmark = pytest.mark.filterwarnings("ignore::skuq._utils.notes.Note")


def test_it_learns_from_its_own_rows_alone():
    train = pd.DataFrame(
        {"a": [1, None, 5], "b": np.nan, "c": ["x", None, "x"], "t": ["red fox", "", "red"]}
    )
    test = pd.DataFrame({"T": ["Red hen"], "c": ["new"], "b": [4], "a": [None], "other": [0]})
    encoder = clone(TableEncoder(text_columns=["t"])).set_output(transform="pandas").fit(train)
    assert encoder.transform(test).iloc[0].to_dict() == {
        **{"a": 3, "c=": 0, "c=x": 0},
        **{"t:fox": 0, "t:red": 1, "t:(no known word)": 0},
    }


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([1.5, None, 4], dtype=object),
        pd.Series([1.5, "?", 4]),
        pd.Series(["1,5", "n/a", "4"], dtype="string"),
        pd.Series([1.5, pd.NA, 4], dtype="Float64"),
        pd.Series([Decimal("1.5"), None, Decimal(4)]),
        pd.Series(["1.5 mm", "", "4mm"]),
        pd.to_timedelta(pd.Series([1.5, None, 4]), unit="D"),
        pd.to_datetime(pd.Series([1.5, None, 4]), unit="D"),
        pd.to_datetime(pd.Series([1.5, None, 4]), unit="D", utc=True).dt.tz_convert("Asia/Tokyo"),
        pd.Series([datetime.datetime(1970, 1, 2, 12), None, datetime.date(1970, 1, 5)]),
        pd.Series(["1970-01-02T12:00:00Z", None, "Jan 5, 1970"]),
    ],
)
def test_numbers_and_dates_in_any_dtype(column):
    assert_allclose(TableEncoder().fit_transform(pd.DataFrame({7: column})), [[1.5], [2.75], [4]])


def test_booleans_come_back_in_any_form():
    for trained in [True, False], [1.0, 0.0]:
        encoder = TableEncoder().fit(pd.DataFrame({"paid": trained}))
        expected = encoder.transform(pd.DataFrame({"paid": trained}))
        assert not np.array_equal(*expected)
        for given in [True, False], [1.0, 0.0], ["TRUE", "false"], ["1", "0"]:
            assert_allclose(encoder.transform(pd.DataFrame({"paid": given})), expected)


def test_identifiers_are_left_out_in_python_too():
    X, y = blobs()
    table = pd.DataFrame(X).assign(patient_id=np.arange(30))
    with pytest.warns(Note, match="patient_id"):
        assert quick(skuq.LowShotClassifier).fit(table, y).row_shape_ == (4,)


def test_new_values_get_a_note_and_a_new_spelling_of_all_is_an_error():
    encoder = TableEncoder().fit(pd.DataFrame({"smoker": ["yes", "no"] * 10}))
    with pytest.warns(Note, match=r"1 of 9 cells of column 'smoker'.*'quit'"):
        encoder.transform(pd.DataFrame({"smoker": ["yes", "NO"] * 4 + ["quit"]}))
    renamed = pd.DataFrame({"smoker": ["Y", "N"] * 4})
    with pytest.raises(ValueError, match=r"column 'smoker'.*It knows 'no', 'yes'"):
        encoder.transform(renamed)
    assert not encoder.set_params(allow_new=["smoker"]).transform(renamed).any()


def test_a_text_of_unknown_words_is_novel():
    rng, topics = np.random.RandomState(0), [["card", "lost", "pin"], ["rate", "euro", "fee"]]
    y = np.arange(40) % 2
    common = [f"word{n}" for n in range(60)]
    texts = [" ".join([*rng.choice(topics[label], 2), *rng.choice(common, 4)]) for label in y]
    model = quick(skuq.LowShotClassifier).fit(pd.DataFrame({"text": texts[:20]}), y[:20])
    strange = ["zebra quartz nimbus", "lorem", "", "!!!", "👍"]
    assert model.predict_novel(pd.DataFrame({"text": strange})).all()
    assert model.predict_novel(pd.DataFrame({"text": texts[20:]})).mean() <= 0.1


def test_an_empty_text_is_ordinary_only_beside_other_columns_that_often_had_one():
    remarks = pd.DataFrame({"remark": ["red fox", "", "red hen", ""], "x": [0.5, 2, 1, 3]})
    for columns, is_marked in (["remark"], True), (["remark", "x"], False):
        encoder = TableEncoder(["remark"])
        assert encoder.fit_transform(remarks[columns]).max() <= 3
        assert (encoder.transform(remarks[1:2])[0, -1] > 0) == is_marked


def test_a_pipeline_can_output_data_frames():
    X, y = blobs()
    table = pd.DataFrame(X, columns=list("abcd"), index=range(100, 130)).assign(town="Ely")
    model = make_pipeline(TableEncoder(), quick(skuq.BaselineClassifier))
    model.set_output(transform="pandas").fit(table, y)
    assert model[-1].feature_names_in_.tolist() == [*"abcd", "town=ely"]
    assert model[0].transform(table).index.equals(table.index)


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, "", "NA", " null", "?"])
def test_a_missing_label_is_never_a_class(missing):
    X, y = blobs()
    names = np.array(["a", "b", "c"], dtype=object)[y]
    model, labels = quick(skuq.BaselineClassifier).fit(X, names), [*names[:29], missing]
    calls = [
        lambda: quick(skuq.BaselineClassifier).fit(X, labels),
        lambda: quick(skuq.BaselineRegressor).fit(X, [*y[:29], missing]),
        lambda: model.score(X, pd.Series(labels)),
        lambda: metrics.expected_calibration_error(
            labels, model.predict_proba(X), labels=model.classes_
        ),
        lambda: metrics.pcc_score(["a", missing], ["a", "a"]),
        lambda: metrics.risk_coverage_curve(labels, names, y),
        lambda: next(PerClassSubsampler(1).split(X, labels)),
        lambda: low_shot_curve(model, X, labels, samples_per_class=1),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="has 1 missing value"):
            call()


def test_empty_cells_can_stay_unknown():
    train = pd.DataFrame({"a": [1, 2, 6], "b": [1, None, 3], "c": list("xyx"), "d": ["u", "", "u"]})
    new = pd.DataFrame({"a": [None, 1, 1], "b": [1, None, 1], "c": ["x", "y", "?"], "d": None})
    encoder = TableEncoder(fill_empty=False).fit(train)
    assert encoder.source_columns().tolist() == list("abccdd")
    nan = np.nan
    expected = [[nan, 1, 1, 0, 1, 0], [1, nan, 0, 1, 1, 0], [1, 1, nan, nan, 1, 0]]
    assert_allclose(encoder.transform(new), expected)
    assert encoder.find_empty(train).tolist() == [False, True, False]
    assert encoder.find_empty(new).all()


def test_an_empty_cell_does_not_pass_for_the_answer_none():
    plans = pd.DataFrame({"plan": ["none", "bank", "none", "shop"]})
    encoder = TableEncoder(fill_empty=False).fit(plans)
    found = encoder.transform(pd.DataFrame({"plan": ["None", ""]}))
    assert_allclose(found, [[1, 0, 0], [np.nan] * 3])
    assert_allclose(
        TableEncoder().fit_transform(plans.replace("none", "")), encoder.transform(plans)
    )


def test_labels_that_mix_numbers_and_text_are_named():
    X, _ = blobs()
    with pytest.raises(ValueError, match="mixes numbers, such as -1, with text, such as 'a'"):
        quick(skuq.LowShotClassifier).fit(X, np.array(["a", "b", -1] * 10, dtype=object))
