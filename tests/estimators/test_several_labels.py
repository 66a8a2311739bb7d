"""Several labels for a row, as a matrix of 0 and 1."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline

import skuq
from skuq import LowShotClassifier, PostHocClassifier

NAMES = ["loud", "fast", "sad"]


def songs(n_rows, seed):
    """Return the rows, their labels, and each label's true probability."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd"))
    truth = expit(np.column_stack([8 * X.a, 4 * (X.a + X.b), X.c - 1]))
    return X, pd.DataFrame(rng.random(truth.shape) < truth, columns=NAMES).astype(int), truth


X, Y, _ = songs(150, 0)
NEW, NEW_Y, TRUTH = songs(1000, 1)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    skuq.save(
        LowShotClassifier(random_state=0).fit(X, Y), path := tmp_path_factory.mktemp("a") / "m"
    )
    return skuq.load(path)


def test_the_rates_hold_for_each_label(model):
    found, truth = model.predict_decisions(NEW, error_rate=0.1), NEW_Y.to_numpy()
    assert np.abs(found.proba - TRUTH).mean() < 0.07
    assert (found.accept.mean(axis=0) > [0.7, 0.5, -1]).all() and not found.accept[
        found.novel
    ].any()
    assert ((found.accept & (found.label != truth)).sum(0) <= 0.1 * found.accept.sum(0)).all()
    assert (np.take_along_axis(found.sets, truth[..., None], 2).mean(axis=0) > 0.87).all()
    assert found.novel.mean() < 0.07
    shares = model.estimate_shares(NEW, 0.99)
    assert NEW_Y.mean().between(shares.low, shares.high).all()
    assert_array_equal(found.to_frame()["sets(sad=1)"], found.sets[:, 2, 1])


def test_a_label_borrows_only_from_those_that_go_with_it(model):
    assert ["related labels" in each.weights_ for each in model.estimators_] == [True, True, False]
    alone = LowShotClassifier(random_state=0).fit(X, Y.sad)
    assert_allclose(model.predict_proba(NEW)[:, 2], alone.predict_proba(NEW)[:, 1])
    assert model.assess().targets["sad"].accuracy == alone.assess().accuracy
    entropies = [each.predict_uncertainty(NEW, "entropy") for each in model.estimators_]
    assert_allclose(model.predict_uncertainty(NEW, "entropy"), np.sum(entropies, axis=0))
    assert model.score(NEW, NEW_Y) == np.mean((model.predict(NEW) == NEW_Y).all(axis=1))


def test_rates_costs_and_shares_go_by_a_labels_name(model):
    with pytest.warns(skuq.Note, match="Label 'loud': No row is accepted"):
        accept = model.predict_accept(NEW, {"loud": 0.001, "fast": 0.2, "sad": 0.4})
    assert accept.any(axis=0).tolist() == [False, True, True]
    eager = LowShotClassifier(costs={"sad": 10}, class_prior={"loud": 0.01}, random_state=0)
    change = eager.fit(X, Y).predict(NEW).mean(axis=0) - model.predict(NEW).mean(axis=0)
    assert np.sign(change).tolist() == [-1, 0, 1]


def test_explanations_name_the_doubtful_labels(model):
    found = model.explain(pd.DataFrame([[1.2, 0, 1, 0]], columns=list("abcd")), error_rate=0.1)
    assert found.why[0].startswith("Not sure enough about 'sad'") and "loud" not in found.why[0]
    assert found.contributions.iloc[0].idxmax() == "a"


def test_unknown_cells_a_pool_and_a_label_that_never_holds():
    partly = Y.assign(sad=0).astype(float)
    partly.iloc[:30, 0] = partly.iloc[100:] = np.nan
    model = LowShotClassifier(random_state=0).fit(X, partly)
    assert [each.class_count_.sum() for each in model.estimators_] == [70, 100, 100]
    found = model.predict_decisions(NEW.assign(d=np.nan), error_rate=0.2)
    assert found.proba[:, 2].max() < 0.05 and not found.accept[:, 2].any()
    assert not set(model.suggest_labels(X, 60)) & set(range(30, 100))


def test_pipelines_scorers_and_sparse_labels():
    model = make_pipeline(SimpleImputer(), PostHocClassifier(LogisticRegression(), random_state=0))
    assert cross_val_score(model, X, Y[NAMES[:2]], scoring="roc_auc", cv=2).min() > 0.9
    assert cross_val_predict(model, X, Y, method="predict_proba", cv=2).shape == Y.shape
    model.fit(X, sparse.csr_array(Y))
    new = pd.DataFrame([[1.0, 1, 0, 0], [1, 1, 0, np.nan]], columns=list("abcd"))
    assert skuq.predict_accept(model, new, 0.1)[:, 0].tolist() == [True, False]


def test_a_trained_model_and_scores_have_a_column_for_each_label():
    forest = RandomForestClassifier(10, random_state=0).fit(X, Y)
    frozen = PostHocClassifier(FrozenEstimator(forest)).fit(NEW[:200], NEW_Y[:200])
    assert_array_equal(frozen.predict(NEW), forest.predict(NEW))
    scores = pd.DataFrame(TRUTH**3, columns=NAMES)[NAMES[::-1]]
    mended = PostHocClassifier("precomputed", random_state=0).fit(scores[:300], NEW_Y[:300])
    assert np.abs(mended.predict_proba(scores) - TRUTH).mean() < 0.05


def test_errors_name_their_cause(model):
    with pytest.raises(ValueError, match="'sad' has 2, and not 0 or 1"):
        LowShotClassifier().fit(X, Y.assign(sad=2 * Y.sad))
    with pytest.raises(ValueError, match="MultiLabelBinarizer"):
        LowShotClassifier().fit(X[:3], [["loud"], ["loud", "sad"], []])
    with pytest.raises(ValueError, match="costs names 'glad'"):
        LowShotClassifier(costs={"glad": 2}).fit(X, Y)
    with pytest.raises(ValueError, match=r"4 score.* 3 labels"):
        PostHocClassifier("precomputed").fit(X, Y)
    with pytest.raises(ValueError, match="each of its estimators_"):
        skuq.Audit(model, NEW)


def test_a_shift_matters_if_it_does_for_any_label(model):
    found = model.detect_shift(NEW.assign(c=NEW.c + 1.5))
    assert found.columns == ["c"] and found.matters
