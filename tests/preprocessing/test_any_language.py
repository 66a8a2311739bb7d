"""Texts in any language: character n-grams, the choice of features, and texts without words."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

import skuq
from skuq import LowShotClassifier
from skuq.preprocessing import PretrainedFeatures, TableEncoder, TextFeatures
from skuq.preprocessing.texts.comparison import _held_out_losses, best_features, held_out_task
from skuq.preprocessing.texts.ngrams import fit_ngrams
from skuq.study import features as defaults
from tests.helpers import quick
from tests.preprocessing.test_pretrained import WORDS, write_text_model

WORDLESS = ["", " ", "!!!", "👍", "?? 😀"]
pytestmark = pytest.mark.usefixtures("torch_seed")


def chinese(count, seed=0):
    """Three topics have eight characters each, and share forty. There are no spaces."""
    rng, y = np.random.RandomState(seed), np.arange(count) % 3
    codes = [np.r_[rng.randint(40, size=7), 40 + 8 * each + rng.randint(8, size=3)] for each in y]
    return ["".join(map(chr, 0x4E00 + rng.permutation(each))) for each in codes], y


def english(count):
    rng, y = np.random.RandomState(0), np.arange(count) % 2
    return [" ".join(rng.choice(WORDS[4 * label :][:4], 8)) for label in y], y


def ngram_peer(texts, y):
    ngrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 3), sublinear_tf=True)
    return make_pipeline(ngrams, LogisticRegression(C=10)).fit(texts, y)


def test_folded_ngrams_keep_the_cosines_of_tf_idf():
    texts = chinese(20)[0] * 3
    exact = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 4), sublinear_tf=True).fit(texts)
    lengths = np.array([len(ngram) for ngram in exact.get_feature_names_out()])
    expected = normalize(exact.transform(texts).toarray() * 0.8**lengths)
    found = fit_ngrams(texts).transform(texts)
    assert_allclose(found @ found.T, expected @ expected.T, atol=0.02)


def test_the_losses_are_those_of_leaving_each_row_out():
    rng = np.random.RandomState(0)
    X = rng.normal(size=(12, 20))
    targets = X[:, :2] - X[:, :2].mean(axis=0)
    predicted = []
    for row in range(12):
        rest, wanted = np.delete(X, row, 0), np.delete(targets, row, 0)
        centred = rest - rest.mean(0)
        gram = centred.T @ centred + 0.3 * X.var(0).sum() * np.eye(20)
        weights = np.linalg.solve(gram, centred.T @ wanted)
        predicted.append((X[row] - rest.mean(0)) @ weights + wanted.mean(0))
    gain = np.linalg.lstsq(np.reshape(predicted, (-1, 1)), targets.ravel())[0]
    expected = np.square(targets - gain * predicted).sum(axis=1)
    assert_allclose(_held_out_losses(X, targets), expected, rtol=1e-4)


@pytest.mark.parametrize("kind", ["classes", "numbers", "a pool"])
def test_the_features_that_tell_the_target_win_and_a_tie_goes_to_the_first(kind):
    rng = np.random.RandomState(0)
    telling, idle = rng.normal(size=(2, 60, 3))
    y = telling[:, 0] if kind == "numbers" else np.where(telling[:, 0] > 0, "yes", "no")
    y = [*y[:40], *[None] * 20] if kind == "a pool" else y
    texts, targets = held_out_task([str(row) for row in range(60)], y)
    rows = list(map(int, texts))
    assert max(rows) == (39 if kind == "a pool" else 59)
    assert best_features([idle[rows], telling[rows], telling[rows]], targets) == 1
    assert held_out_task(list("abcdefgh"), np.arange(8)) is None


def test_english_gets_its_models_features_and_needs_no_other_model():
    write_text_model()
    texts, _ = english(8)
    features = TextFeatures("texts", "no/such/model").fit(texts)
    blended = PretrainedFeatures("texts", blend=True).transform(texts)
    assert_array_equal(features.transform(texts)[:, :-1], blended)
    assert_array_equal(features.embed_names(["lost_card"]), features.transform(["lost card"]))


@pytest.mark.parametrize("way", ["TextFeatures", "a frame"])
def test_a_language_that_no_model_knows_keeps_up_with_ngrams(way):
    write_text_model()
    (texts, y), (new, truth) = chinese(45), chinese(300, seed=1)
    least = ngram_peer(texts, y).score(new, truth) - 0.01
    if way == "a frame":
        texts, new = pd.DataFrame({"text": texts}), pd.DataFrame({"text": new})
    encoder = TableEncoder(["text"]) if way == "a frame" else TextFeatures("texts", "texts")
    model = quick(LowShotClassifier, encoder=encoder).fit(texts, y)
    assert model.score(new, truth) >= least
    skuq.save(model, "fitted")
    assert_array_equal(skuq.load("fitted").predict_proba(new), model.predict_proba(new))
    assert len(model.encoder_.get_feature_names_out()) == model.encoder_.transform(new).shape[1]


def test_held_out_rows_overrule_the_first_guess():
    write_text_model()
    foreign, y = chinese(45)
    texts = [f"my card is lost the euro rate {text}" for text in foreign]
    assert TextFeatures("texts", "no/such/model").fit(texts).share_ == 1
    features = TextFeatures("texts", "no/such/model")
    found = features.fit_transform(texts, y)
    assert features.share_ < 1
    assert_allclose(found, features.transform(texts), atol=1e-6)


@pytest.mark.parametrize("way", ["TextFeatures", "in a table", "a named model", "n-grams"])
def test_a_text_without_words_is_never_accepted(way):
    write_text_model()
    texts, y = english(80)
    texts[0] = texts[2] = ""
    steps = {"a named model": PretrainedFeatures("texts"), "n-grams": None}
    encoder, new = steps.get(way, TextFeatures("texts")), [*WORDLESS, *texts[3:23]]
    if way != "TextFeatures":
        encoder = TableEncoder(text_features=encoder)
        texts, new = pd.DataFrame({"text": texts}), pd.DataFrame({"text": new})
    model = quick(LowShotClassifier, encoder=encoder).fit(texts, y)
    is_accepted = model.predict_accept(new, error_rate=0.2)
    assert model.predict_novel(new)[:5].all() and not is_accepted[:5].any()
    assert is_accepted[5:].mean() > 0.5


def test_texts_of_emoji_are_ordinary_where_training_had_them():
    write_text_model()
    texts = ["👍", "👍👍", "👎", "👎!", "my card"]
    for encoder, X in (
        (TextFeatures("texts", "texts"), texts),
        (TableEncoder(["text"]), pd.DataFrame({"text": texts})),
    ):
        assert not encoder.fit(X).transform(X)[:, -1].any()


def test_each_column_of_text_has_its_own_features_and_one_alone_embeds_names():
    write_text_model()
    table = pd.DataFrame({"ours": english(12)[0], "theirs": chinese(12)[0]})
    encoder = TableEncoder(text_features=TextFeatures("texts", "texts")).fit(table)
    assert encoder.text_features_["ours"].share_ == 1 > encoder.text_features_["theirs"].share_
    assert encoder.embed_names(["card"]) is None
    for step in encoder.text_features, PretrainedFeatures("texts"):
        encoder.set_params(text_features=step).fit(table[["ours"]])
        expected = encoder.transform(pd.DataFrame({"ours": ["lost card"]}))
        assert_array_equal(encoder.embed_names(["LostCard"]), expected)


def test_beside_numbers_ngrams_come_in_if_they_tell_more_and_drown_nothing():
    (texts, topic), age = chinese(360), np.random.RandomState(1).uniform(20, 60, 360)
    table = pd.DataFrame({"text": texts, "age": age})
    assert list(TableEncoder().fit(table[:60], topic[:60]).text_features_) == ["text"]
    assert list(TableEncoder().fit(table[:60], age[:60] > 40).vocabularies_) == ["text"]
    X = np.column_stack([age, fit_ngrams(texts[:60]).transform(texts)])
    model = quick(LowShotClassifier).fit(X[:60], age[:60] > 40)
    assert model.score(X[60:], age[60:] > 40) > 0.85


def test_the_commands_choose_for_the_language_and_an_old_study_keeps_its_words(run, monkeypatch):
    write_text_model()
    for name in "TEXT_MODEL", "MULTILINGUAL_MODEL":
        monkeypatch.setattr(defaults, name, "texts")
    for path, (texts, y) in {"train.csv": chinese(30), "new.csv": chinese(60, seed=1)}.items():
        pd.DataFrame({"text": texts, "topic": np.array(list("abc"))[y]}).to_csv(path, index=False)
    assert "n-grams" in run("fit train.csv --target topic --epochs 2 --out fitted")
    run("predict fitted new.csv")
    assert (pd.read_csv("predictions.csv")["label"] == pd.read_csv("new.csv")["topic"]).mean() > 0.9
    study = "study new.csv --target topic --methods linear --trials 1 --n-jobs 1"
    run(f"{study} --spc 10 --out default")
    assert pd.read_csv("default/results.csv")["accuracy"][0] > 0.7
    run(f"{study} --spc 10 --features none --out old")
    manifest = json.loads(Path("old/study.json").read_text())
    del manifest["settings"]["way of embedding"]
    Path("old/study.json").write_text(json.dumps(manifest | {"format_version": 2}))
    run(f"{study} --spc 11 --features none --out old")
    by_ngrams, by_words = pd.read_csv("old/results.csv")["accuracy"]
    assert by_ngrams > 0.7 > 0.4 > by_words


def test_a_study_of_format_3_keeps_its_own_text_model(run, monkeypatch):
    write_text_model()
    texts, y = english(40)
    pd.DataFrame({"text": texts, "topic": np.array(["a", "b"])[y]}).to_csv("t.csv", index=False)
    study = "study t.csv --target topic --text text --methods linear --trials 1 --n-jobs 1 --out"
    with monkeypatch.context() as then:
        then.setattr(defaults, "make_features", lambda *_: TextFeatures("texts", blend=False))
        run(f"{study} whole --spc 2 3")
        run(f"{study} resumed --spc 2")
    manifest = json.loads(Path("resumed/study.json").read_text())
    manifest["settings"].pop("blended layers", None)
    Path("resumed/study.json").write_text(json.dumps(manifest | {"format_version": 3}))
    monkeypatch.setattr(defaults, "TEXT_MODEL", "no/such/model")
    monkeypatch.setattr(defaults, "_FORMER_TEXT_MODEL", "texts")
    run(f"{study} resumed --spc 2 3")
    assert_allclose(*(pd.read_csv(f"{each}/results.csv")["nll"] for each in ("whole", "resumed")))


def test_choosing_the_features_does_not_flatter_the_scorecard():
    write_text_model()
    texts, claimed = chinese(40)[0], []
    for seed in range(12):
        y = np.random.RandomState(seed).permutation(40) % 2
        model = LowShotClassifier(encoder=TextFeatures("texts", "texts"), random_state=0)
        claimed.append(model.fit(texts, y).assess().accuracy)
    assert np.mean(claimed) < 0.56
