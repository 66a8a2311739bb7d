"""The neural methods on a pretrained backbone: tiny random models in a folder."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sentence_transformers.sentence_transformer import modules
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from skorch.callbacks import EpochScoring

import skuq
from skuq.base.pretrained import schedule
from skuq.model_selection import low_shot_curve
from skuq.nn import tuned
from skuq.preprocessing import PretrainedFeatures
from skuq.preprocessing.pretrained import cutting, states
from skuq.preprocessing.pretrained.states import States
from skuq.training.batching import Batches, TrainingRows
from tests.helpers import ESTIMATORS, each, outputs, quick, results, stripes
from tests.preprocessing.test_pretrained import TINY, WORDS, write_text_model
from tests.training.test_torch_settings import all_states

NEURAL = [cls for cls in ESTIMATORS if "backbone_lr" in cls().get_params()]
PHOTOS, Y = stripes(6, (20, 24, 3))
TEXTS = [
    " ".join(np.random.RandomState(row).choice(WORDS[4 * label :][:4], 3 + row % 6))
    for row, label in enumerate(Y)
]
CPU = torch.device("cpu")
VISION = TINY | {"num_hidden_layers": 2, "intermediate_size": 8}
TEXT = {"vocab_size": 13, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT |= {"intermediate_size": 16, "max_position_embeddings": 14, "pad_token_id": 0}
STAGES = {"hidden_sizes": [8, 8], "depths": [1, 1]}
FAMILIES = {
    "Bert": TEXT,
    "MPNet": TEXT | {"max_position_embeddings": 40},
    "GPT2": TEXT,
    "Dinov2": VISION,
    "ViT": VISION,
    "Siglip": {"text_config": TEXT, "vision_config": VISION},
    "ResNet": STAGES | {"embedding_size": 4},
    "Swin": {"embed_dim": 4, "depths": [1, 1], "num_heads": [1, 1], "window_size": 2},
}


def write_model(family, folder):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        config = getattr(transformers, f"{family}Config")(**FAMILIES[family])
        getattr(transformers, f"{family}Model")(config).save_pretrained(folder)
    words = enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS])
    if "vocab_size" in FAMILIES[family]:
        reader = transformers.BertTokenizer({word: code for code, word in words})
        reader.model_input_names = ["input_ids", "attention_mask"]
    else:
        reader = transformers.BitImageProcessor(size={"shortest_edge": 16}, crop_size=16)
    reader.save_pretrained(folder)
    return Path(folder).resolve()


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return write_model("Bert", tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="module")
def dino(tmp_path_factory):
    return write_model("Dinov2", tmp_path_factory.mktemp("dino"))


@pytest.fixture
def passes(monkeypatch):
    """The inputs that the frozen layers have run on."""
    cutting.cut_model.cache_clear()
    seen, run = [], cutting.CutModel.states

    def noted(self, sources):
        # A cut model first tries itself on inputs of its own.
        seen.extend(sources * hasattr(self, "n_features"))
        return run(self, sources)

    monkeypatch.setattr(cutting.CutModel, "states", noted)
    return seen


def untrained_features(folder, X):
    model = quick(skuq.BaselineClassifier, backbone=folder, standardize=False, max_epochs=1)
    model.set_params(backbone_lr=1e-30).fit(X[:2], [0, 1])
    backbone = model.net_.module_.networks[0].backbone
    return backbone(States(backbone.cut(CPU), X)[:]).detach()


@pytest.mark.parametrize("family", FAMILIES)
def test_the_two_parts_give_the_whole_models_features(family):
    folder = write_model(family, "model")
    X = TEXTS if "vocab_size" in FAMILIES[family] else PHOTOS
    expected = PretrainedFeatures(folder).transform(X)
    assert_allclose(untrained_features(folder, X), expected, atol=1e-5)


@pytest.mark.usefixtures("torch_seed")
def test_a_sentence_models_settings_and_a_long_texts_end_are_read():
    layers = [modules.Pooling(16, "cls"), modules.Dense(16, 8), modules.Normalize()]
    write_text_model(layers, truncate_dim=5, prompts={"q": "the "}, default_prompt_name="q")
    X = ["rate", "", "card " * 7 + "euro " * 7, "card " * 7 + "lost " * 7]
    expected = PretrainedFeatures("texts").transform(X)
    assert_allclose(untrained_features("texts", X), expected, atol=1e-5)


@pytest.mark.parametrize("values_at_once", [2**21, 1])
def test_training_takes_the_steps_of_a_plain_transformers_loop(bert, values_at_once, monkeypatch):
    monkeypatch.setattr(cutting, "has_bfloat16", lambda device: False)
    monkeypatch.setattr(tuned, "_VALUES_AT_ONCE", values_at_once)
    settings = {"optimizer": torch.optim.SGD, "max_epochs": 3, "standardize": False}
    model = quick(skuq.BaselineClassifier, backbone=bert, **settings)
    head = clone(model).set_params(lr=1e-30).fit(TEXTS, Y).net_.module_.networks[0].head
    found = model.set_params(lr=0.1, backbone_lr=2).fit(TEXTS, Y).predict_proba(TEXTS)

    plain = transformers.AutoModel.from_pretrained(bert).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(bert)
    tokens = tokenizer(TEXTS, padding=True, return_tensors="pt")
    mask = tokens.attention_mask[..., None]
    last = {"params": plain.encoder.layer[-1].parameters(), "lr": 2}
    optimizer = torch.optim.SGD([last, {"params": head.parameters()}], lr=0.1)
    for _ in range(4):
        optimizer.zero_grad()
        logits = head((plain(**tokens)[0] * mask).sum(1) / mask.sum(1))
        torch.nn.functional.cross_entropy(logits, torch.tensor(Y)).backward()
        optimizer.step()
    assert_allclose(found, logits.detach().softmax(1), atol=1e-5)


@each(NEURAL)
def test_every_method_learns_repeats_and_is_stored(cls, bert):
    model = quick(cls, backbone=bert, lr=0.03, max_epochs=8)
    model.set_params(**{name: 2 for name in model.get_params() if name == "n_members"})
    expected = outputs(model.fit(TEXTS, Y), TEXTS)
    assert model.score(TEXTS, Y) > 0.6
    assert_allclose(outputs(model, TEXTS[3:4]), expected[3:4], rtol=1e-3, atol=1e-4)
    skuq.save(model, "model")
    for same in skuq.load("model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(outputs(same, TEXTS), expected)


def test_photos_and_their_paths_give_one_model_that_stores_only_what_learned(dino):
    paths = [f"{row}.png" for row in range(len(Y))]
    for path, photo in zip(paths, PHOTOS, strict=True):
        Image.fromarray(photo).save(path)
    model = quick(skuq.MCDropoutClassifier, backbone=dino, stochastic_layers="all", n_passes=3)
    expected = outputs(clone(model).fit(PHOTOS, Y), PHOTOS)
    assert_array_equal(outputs(model.fit(paths, Y), pd.Series(paths)), expected)
    stored = [name for name in model.net_.module_.state_dict() if ".layers." in name]
    last = transformers.AutoModel.from_pretrained(dino).encoder.layer[-1]
    assert len(stored) == len(last.state_dict())
    assert not any("embeddings" in name for name in model.net_.module_.state_dict())


def test_a_stored_model_finds_a_moved_backbone_and_refuses_another(dino):
    model = quick(skuq.BaselineClassifier, backbone=write_model("ViT", "vit")).fit(PHOTOS, Y)
    skuq.save(model, "model")
    Path("vit").rename("moved")
    assert_array_equal(
        outputs(skuq.load("model", backbone="moved"), PHOTOS), outputs(model, PHOTOS)
    )
    with pytest.raises(ValueError, match="not those that this model was fitted with"):
        skuq.load("model", backbone=dino)


def test_a_model_in_memory_is_used_with_its_own_weights_and_left_alone(bert):
    given = transformers.AutoModel.from_pretrained(bert)
    model = quick(skuq.BaselineClassifier, backbone=given)
    by_name = outputs(clone(model).set_params(backbone=bert).fit(TEXTS, Y), TEXTS)
    assert_array_equal(outputs(model.fit(TEXTS, Y), TEXTS), by_name)
    assert_array_equal(outputs(model.fit(TEXTS, Y), TEXTS), by_name)
    given.embeddings.word_embeddings.weight.data.neg_()
    changed = outputs(model.fit(TEXTS, Y), TEXTS)
    assert not np.allclose(changed, by_name)
    skuq.save(model, "model")
    assert_array_equal(outputs(skuq.load("model", backbone=given), TEXTS), changed)


def test_the_frozen_layers_run_once_for_all_epochs_members_trials_and_searches(bert, passes):
    model = quick(skuq.DeepEnsembleClassifier, backbone=bert, n_members=2, max_epochs=2)
    table = low_shot_curve(model, TEXTS, Y, samples_per_class=[1, 3], n_trials=2, X_ood=["a"])
    assert table["auc_test_ood"].notna().all()
    GridSearchCV(model, {"backbone_lr": [1e-4, 1e-3]}, cv=2, error_score="raise").fit(TEXTS, Y)
    assert sorted(passes) == sorted({*TEXTS, "a"})


def test_rows_beyond_the_shared_files_limit_change_nothing(bert, passes, monkeypatch):
    model = quick(skuq.BaselineClassifier, backbone=bert)
    with monkeypatch.context() as patch:
        patch.setattr(states, "MOST_BYTES_KEPT", 1000)
        cut = model.fit(TEXTS, Y).net_.module_.scaler.cut(CPU)
        assert len(passes) == len(TEXTS)
        found = outputs(model, TEXTS)
        assert 0 < cut.kept.n_bytes <= 1000
    assert_array_equal(outputs(model.fit(TEXTS, Y), TEXTS), found)


def test_torchs_settings_and_a_scoring_callback_change_nothing(bert):
    model = quick(skuq.BaselineClassifier, backbone=bert, backbone_lr=0.01)
    cutting.cut_model.cache_clear()
    with all_states():
        found = model.fit(TEXTS, Y).predict_proba(TEXTS)
    scoring = EpochScoring("accuracy", on_train=True, use_caching=False)
    model.set_params(callbacks=[scoring]).fit(TEXTS, Y)
    assert_allclose(model.predict_proba(TEXTS), found, atol=1e-6)
    assert model.net_.history[-1, "accuracy"] == model.score(TEXTS, Y)


def test_a_fit_does_not_depend_on_the_rows_that_were_seen_before(bert):
    cutting.cut_model.cache_clear()
    model = quick(skuq.BaselineClassifier, backbone=bert)
    alone = model.fit(TEXTS[4:8], Y[4:8]).net_.history[:, "train_loss"]
    cutting.cut_model.cache_clear()
    model.fit(TEXTS, Y)
    assert model.fit(TEXTS[4:8], Y[4:8]).net_.history[:, "train_loss"] == alone


def test_only_a_schedule_that_was_not_given_is_the_backbones(bert):
    usual = clone(skuq.BaselineClassifier(backbone=bert)).fit(TEXTS * 3, np.tile(Y, 3)).net_
    assert (len(usual.history), usual.batch_size) == (10, 12)
    assert schedule(500, 100, 64) == (100, 64)


def test_batches_have_like_lengths_and_hold_every_row_once(bert):
    X = ["my"] * 8 + ["my card is lost " * 2] * 8
    cut = quick(skuq.BaselineClassifier, backbone=bert).fit(TEXTS, Y).net_.module_.scaler.cut(CPU)
    numbers = torch.arange(16)
    batches = list(Batches(TrainingRows(States(cut, X).keep_all(), numbers, numbers[None]), 4))
    assert all(inputs.any(-1).all() for inputs, _ in batches)
    assert sorted(torch.cat([rows for _, rows in batches])) == list(numbers)


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({"backbone": "mpl"}, np.eye(12), "table of numbers.*auto, mlp, convnet"),
        ({}, PHOTOS, "embeds texts"),
        ({}, TEXTS[:5], "inconsistent numbers"),
        ({}, pd.DataFrame({"a": TEXTS, "b": TEXTS}), "one column"),
        ({"backbone_layers": 3}, TEXTS, "has 2 layers"),
    ],
)
def test_what_cannot_work_is_named(settings, X, message, bert):
    with pytest.raises(ValueError, match=message):
        quick(skuq.BaselineClassifier, **{"backbone": bert} | settings).fit(X, Y)


@pytest.mark.parametrize("kind", ["texts", "photos"])
def test_the_commands_fine_tune(kind, run, bert, dino, monkeypatch):
    pd.DataFrame({"text": TEXTS, "kind": Y, "age": np.cos(range(12))}).to_csv("t.csv", index=False)
    for row, (photo, label) in enumerate(zip(PHOTOS, Y, strict=True)):
        Path(f"pics/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(photo).save(f"pics/{label}/{row:02}.png")
    data = f"pics --backbone {dino}"
    if kind == "texts":
        data = f"t.csv --target kind --text text --backbone {bert}"
        assert "--drop" in run(f"fit {data} --method duq --out fitted", status=1)
        data += " --drop age"
    assert "--method" in run(f"fit {data} --out fitted", status=1)
    run(f"fit {data} --method dropout --out fitted")
    run(f"predict fitted {data.split()[0]}")
    expected = skuq.load("fitted").predict_proba(TEXTS if kind == "texts" else PHOTOS)
    assert_allclose(pd.read_csv("predictions.csv")["p(1)"], expected[:, 1], atol=1e-5)
    monkeypatch.setattr("skuq.study.report.png_bytes", lambda figure: b"")
    monkeypatch.setattr("skuq.study.report.curve_grid", lambda *_, **__: None)
    options = "--methods baseline linear --spc 3 --trials 1 --n-jobs 1 --out out"
    run(f"study {data} {options}")
    assert results()["method"].tolist() == ["baseline", "linear"]
    assert "backbone" in run(f"study {data.replace('--backbone', '--features')} {options}", 1)


@each([skuq.BaselineClassifier, skuq.FlipoutClassifier])
def test_a_saved_model_loads_after_transformers_has_renamed_its_layers(cls, bert):
    layers = {"stochastic_layers": "all"} if cls is skuq.FlipoutClassifier else {}
    model = quick(cls, backbone=bert, **layers).fit(TEXTS, Y)
    expected, state = outputs(model, TEXTS), model.net_.module_.state_dict()
    # In another order, and under other names, as one of its releases might have them.
    renamed = {name.replace(".self.", ".inner."): state[name] for name in reversed(state)}
    assert set(renamed) != set(state)
    model.net_.module_.state_dict = lambda: renamed
    skuq.save(model, "model")
    assert_array_equal(outputs(skuq.load("model"), TEXTS), expected)
