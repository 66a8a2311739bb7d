"""Explanations, on causes that are planted or known in closed form."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import skuq

pytestmark = pytest.mark.filterwarnings("ignore::skuq.Note")


def patients(n, seed, deciding="age"):
    rng = np.random.default_rng(seed)
    is_ill = rng.random(n) < 0.5
    X = pd.DataFrame(
        {
            "patient_id": [f"P{seed}-{i}" for i in range(n)],
            "age": rng.normal(40, 5, n),
            "weight": rng.normal(75, 12, n),
            "town": pd.Categorical(rng.choice(["Bath", "Ely", "York"], n)),
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 300, n), "D"),
        }
    )
    if deciding == "town":
        is_ill = X.town == "York"
    else:
        X[deciding] += is_ill.astype(int) * (25 if deciding == "age" else pd.Timedelta(days=400))
    return X, np.where(is_ill, "ill", "well")


def encoder():
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    towns = OneHotEncoder(handle_unknown="ignore")
    return make_column_transformer((numbers, ["age", "weight"]), (towns, ["town"]))


def lowshot():
    return skuq.LowShotClassifier(max_epochs=3, random_state=0)


def posthoc(model=None):
    return skuq.PostHocClassifier(model or LogisticRegression(), cv=3, random_state=0)


MODELS = {
    "low-shot": lowshot,
    "post-hoc": lambda: posthoc(make_pipeline(encoder(), LogisticRegression())),
    "pipeline": lambda: make_pipeline(encoder(), lowshot()),
    "search": lambda: GridSearchCV(make_pipeline(encoder(), posthoc()), {}, cv=2),
}


@pytest.mark.parametrize(
    ("name", "deciding"),
    [*((name, column) for name in MODELS for column in ("age", "town")), ("low-shot", "seen")],
)
def test_the_deciding_column_is_named(name, deciding):
    model, (X, _) = MODELS[name]().fit(*patients(60, 0, deciding)), patients(50, 1, deciding)
    found = skuq.explain(model, X)
    assert found.contributions.columns.equals(X.columns) and found.unusual.shape == X.shape
    assert (found.contributions.idxmax(axis=1) == deciding).mean() >= 0.9
    assert not found.contributions["patient_id"].any()


@pytest.mark.parametrize("name", MODELS)
def test_a_cell_in_the_wrong_unit_is_named_and_an_empty_one_that_matters(name):
    model, (X, _) = MODELS[name]().fit(*patients(60, 0)), patients(40, 1)
    for column, factor in ("weight", 1000), ("weight", 0.001), ("age", 12):
        found = skuq.explain(model, X.assign(**{column: X[column] * factor}), contributions=False)
        assert (found.unusual.idxmax(axis=1) == column).mean() >= 0.9
        assert np.mean([f"'{column}' is " in why for why in found.why]) >= 0.9
    assert sum("' is " in why for why in skuq.explain(model, X).why) <= 2
    assert "An empty cell matters: 'age'" in skuq.explain(model, X[:1].assign(age=np.nan)).why[0]


def test_a_reason_quotes_the_cell_and_the_known_range_or_the_two_labels():
    (X, y), (new, _) = patients(60, 0), patients(3, 1)
    X["weight"], model = np.random.default_rng(0).permutation(np.linspace(50.5, 99, 60)), lowshot()
    new = new.assign(weight=[70000, 75, 75], age=[40, 52.5, 40], town=["Ely", "Ely", "Rome"])
    found = model.fit(X, y).explain(new)
    assert found.why[0] == "Unlike the training data: 'weight' is 70000 (in training, 50.5 to 99)."
    assert found.why[1].startswith("Torn between") and "'ill'" in found.why[1]
    assert "'town' has the new value 'Rome'" in found.why[2]
    blank = new[1:2].assign(age=np.nan, weight=np.nan, seen=pd.NaT)
    assert model.explain(blank).why[0] == "3 cells are empty, above all 'age'."


@pytest.mark.parametrize("width", [5, 40, 1100])
def test_a_linear_models_contributions_are_its_terms(width):
    rng = np.random.default_rng(0)
    X, slopes = rng.normal(size=(90, width)), np.r_[5, -3, 1, np.zeros(width - 3)]
    line = LinearRegression().fit(X, X @ slopes)
    line.coef_, line.intercept_ = slopes, 0
    model = skuq.PostHocRegressor(FrozenEstimator(line), random_state=0).fit(
        X[:60], X[:60] @ slopes
    )
    found = np.asarray(model.explain(X[60:]).contributions)
    # Up to a constant for each column: the term of an ordinary value.
    offsets = found - X[60:] * slopes
    assert np.abs(offsets - offsets.mean(axis=0)).max() < (1e-9 if width == 5 else 0.5)
    assert np.abs(offsets).max() < 1.5


def test_a_column_that_acts_at_both_ends_is_found_among_many():
    X = np.random.default_rng(0).uniform(-1, 1, size=(200, 60))
    model = posthoc(DecisionTreeClassifier(max_depth=2)).fit(X[:150], np.abs(X[:150, 33]) > 0.5)
    assert (model.explain(X[150:]).contributions.argmax(axis=1) == 33).mean() >= 0.9


def test_neighbours_are_positions_among_all_rows_and_survive_a_file():
    X, y = patients(80, 0)
    y = np.where(np.arange(80) % 4 == 0, None, y)
    labelled = np.flatnonzero(pd.notna(y))
    for model in lowshot().fit(X, y), MODELS["post-hoc"]().fit(X, y):
        found = model.explain(X)
        assert (found.neighbours[labelled, 0] == labelled).all()
        assert np.isin(found.neighbours, labelled).all() and found.neighbours.shape == (80, 3)
        skuq.save(model, "model")
        alone = skuq.load("model").explain(X[5:6])
        assert np.allclose(alone.contributions, found.contributions[5:6], atol=1e-6)
        assert alone.contributions.index.tolist() == [5] and alone.why[0] == found.why[5]


def test_texts_and_images_are_explained_by_their_neighbours():
    texts = [f"{word} number {n}" for word in ("refund my order", "lost my card") for n in "abcdef"]
    y = ["refund"] * 6 + ["card"] * 6
    model = posthoc(make_pipeline(CountVectorizer(), LogisticRegression())).fit(texts, y)
    found = model.explain(["I lost my card number a"])
    assert found.contributions.shape == (1, 1) and found.neighbours.min() >= 6
    images = np.random.default_rng(0).random((12, 8, 8))
    images[6:, 2] += 3
    found = lowshot().fit(images, y).explain(images[7:8])
    assert found.neighbours[0, 0] == 7 and found.why[0].endswith("photos are all 'card'.")


def test_a_step_that_mixes_columns_lends_its_own_names():
    X, y = patients(40, 0)
    model = make_pipeline(encoder(), PCA(2), posthoc()).fit(X, y)
    assert skuq.explain(model, X).unusual.columns.tolist() == ["pca0", "pca1"]


def test_a_model_from_an_older_file_gives_reasons_and_says_to_fit_again():
    model = skuq.load(
        Path(__file__).parents[1] / "stored" / "models-v2" / "LowShotClassifier.skops"
    )
    X = np.full((1, model.n_features_in_), 1e3)
    with warnings.catch_warnings(record=True, action="always") as notes:
        found = model.explain(X)
    assert any("kept no rows" in str(each.message) for each in notes)
    assert found.why.tolist() == ["Unlike the training data."]
    assert np.isnan(found.contributions).all() and not model.detect_shift(X)


def test_first_picks_reach_through_an_unfitted_pipeline():
    X, _ = patients(40, 0)
    pipeline = make_pipeline(encoder(), lowshot())
    expected = lowshot().suggest_labels(encoder().fit_transform(X), 4)
    assert (skuq.suggest_labels(GridSearchCV(pipeline, {}), X, 4) == expected).all()
    assert not hasattr(pipeline[0], "transformers_")


def test_several_targets_are_explained_together_and_one_by_one():
    X = patients(60, 0)[0][["age", "weight"]].assign(noise=np.random.default_rng(1).random(60))
    Y = pd.DataFrame({"a": X.age.mask(X.index < 10), "b": -1000 * X.weight})
    model = skuq.PostHocRegressor(LinearRegression(), random_state=0).fit(X, Y)
    sizes = model.explain(X).contributions.mean()
    assert sizes["age"] == pytest.approx(sizes["weight"], rel=0.3) and sizes["noise"] < 1e-6
    assert "'weight' lowers it" in model.estimators_[1].explain(X.nlargest(1, "weight")).why[0]


@pytest.mark.parametrize("name", MODELS)
def test_columns_are_found_by_name(name):
    model, (X, _) = MODELS[name]().fit(*patients(40, 0)), patients(5, 1)
    expected = skuq.explain(model, X)
    found = skuq.explain(model, X.iloc[:, :0:-1].assign(extra=1))
    for each in "contributions", "unusual":
        used = ["age", "weight", "town"]
        assert np.allclose(getattr(found, each)[used], getattr(expected, each)[used])


def test_a_post_hoc_model_keeps_no_identifiers():
    kept = MODELS["post-hoc"]().fit(*patients(40, 0)).examples_.given_cells.tolist()
    assert "York" in kept and "P0-1" not in kept


def test_a_tiny_amount_among_counts_is_named():
    X = pd.DataFrame({"count": np.arange(40) % 20 * 7 % 20, "size": np.sin(np.arange(40))})
    model = posthoc().fit(X, X["size"] > 0)
    assert (
        "'count' is 0.012 (in training, 0 or 1 to 19)"
        in model.explain(X[:1].assign(count=0.012)).why[0]
    )
