"""PretrainedFeatures, on tiny random models in a folder."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import skuq
from skuq.metrics.uncertainty import unwrap
from skuq.preprocessing import PretrainedFeatures
from skuq.study import features as defaults
from skuq.training.devices import thread_limit
from tests.helpers import stripes
from tests.test_devices import gpu
from tests.test_torch_settings import all_states

IMAGES, LABELS = stripes(6, (20, 24, 3))
TINY = {
    "hidden_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 16,
    "patch_size": 8,
}


@pytest.fixture
def processor(torch_seed):
    return transformers.BitImageProcessor(size={"shortest_edge": 18}, crop_size=16)


def stored(model, processor, tmp_path):
    model.eval().save_pretrained(tmp_path / "model")
    processor.save_pretrained(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(
    "kind", ["dino", "classifier", "convolutional", "segformer", "poolformer", "ijepa", "mae"]
)
@torch.no_grad()
def test_features_are_the_models_own(kind, processor, tmp_path):
    pixels = processor([Image.fromarray(image) for image in IMAGES], return_tensors="pt")[
        "pixel_values"
    ]
    if kind == "dino":
        model = transformers.Dinov2Model(transformers.Dinov2Config(**TINY)).eval()
        expected = model(pixels).pooler_output
    elif kind == "classifier":
        model = transformers.ViTForImageClassification(transformers.ViTConfig(**TINY)).eval()
        expected = model.vit(pixels).last_hidden_state[:, 0]
    elif kind in ("segformer", "poolformer"):
        sizes = {
            "num_encoder_blocks": 1,
            "depths": [1],
            "hidden_sizes": [8],
            "patch_sizes": [7],
            "strides": [4],
        }
        if kind == "segformer":
            more = {"sr_ratios": [1], "num_attention_heads": [1], "mlp_ratios": [2]}
            model = transformers.SegformerModel(
                transformers.SegformerConfig(**sizes, **more)
            ).eval()
        else:
            model = transformers.PoolFormerModel(
                transformers.PoolFormerConfig(**sizes, padding=[2])
            ).eval()
        expected = model(pixels).last_hidden_state.mean((2, 3))
    elif kind == "ijepa":
        model = transformers.IJepaModel(transformers.IJepaConfig(**TINY)).eval()
        expected = model(pixels).last_hidden_state.mean(1)
    elif kind == "mae":
        model = transformers.ViTMAEModel(transformers.ViTMAEConfig(**TINY, mask_ratio=0.0)).eval()
        expected = model(pixels).last_hidden_state[:, 0]
        model.config.mask_ratio = 0.75
    else:
        config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
        model = transformers.ResNetModel(config).eval()
        expected = model(pixels).pooler_output.flatten(1)
    features = clone(PretrainedFeatures(stored(model, processor, tmp_path), batch_size=5))
    for form in (
        IMAGES,
        IMAGES / 255,
        IMAGES.transpose(0, 3, 1, 2),
        list(map(Image.fromarray, IMAGES)),
    ):
        assert_allclose(features.fit_transform(form), expected, atol=1e-4)
    with pytest.raises(ValueError, match="between 0 and 1"):
        features.transform(IMAGES - 100.0)


def test_a_study_embeds_each_image_once_and_a_model_ships(run, processor, tmp_path, monkeypatch):
    stored(transformers.Dinov2Model(transformers.Dinov2Config(**TINY)), processor, tmp_path)
    for index, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        Path(f"pics/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"pics/{label}/{index}.png")
    np.savez("test.npz", X=IMAGES[::2], y=LABELS[::2])
    sizes, transform = [], PretrainedFeatures.transform
    monkeypatch.setattr(
        PretrainedFeatures, "transform", lambda self, X: sizes.append(len(X)) or transform(self, X)
    )
    study = "study pics --test test.npz --features model --out out"
    study += " --methods baseline --n-jobs 1 --trials 1"
    run(f"{study} --spc 2")
    assert sizes == [4, 6]
    run(f"{study} --spc 2 6")
    assert sizes == [4, 6, 8]
    assert pd.read_csv("out/results.csv")["accuracy"][1] == 1
    run("fit pics --features model --out fitted")
    run("predict fitted test.npz")
    assert pd.read_csv("predictions.csv")["label"].tolist() == LABELS[::2].tolist()


@pytest.fixture
def dino(processor, tmp_path):
    return stored(transformers.Dinov2Model(transformers.Dinov2Config(**TINY)), processor, tmp_path)


def test_a_turned_or_12_bit_image_has_the_plain_ones_features(dino):
    grey, exif = IMAGES[0, ..., 0], Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(grey)).save("turned.png", exif=exif)
    deep = np.rint(grey * (4095 / 255)).astype(np.uint16)
    Image.fromarray(deep).save("deep.png")
    with Image.open("turned.png") as turned, Image.open("deep.png") as opened:
        found = PretrainedFeatures(dino, batch_size=4).transform(
            [grey, "turned.png", turned, deep, "deep.png", opened]
        )
    assert (found == found[0]).all()


def test_a_model_holds_to_its_weights(dino, processor, tmp_path):
    model = make_pipeline(PretrainedFeatures(dino), skuq.BaselineClassifier(max_epochs=1))
    skuq.save(model.set_output(transform="pandas").fit(IMAGES, LABELS), "fitted")
    assert model[-1].feature_names_in_[-1] == "pretrainedfeatures7"
    before = PretrainedFeatures(dino).transform(IMAGES)
    stored(transformers.Dinov2Model(transformers.Dinov2Config(**TINY)), processor, tmp_path)
    assert not np.allclose(PretrainedFeatures(dino).transform(IMAGES), before)
    for each in model, skuq.load("fitted"):
        with pytest.raises(ValueError, match="not those that this model was fitted with"):
            each.predict(IMAGES)


def test_a_model_holds_to_its_preparation_too(dino):
    features = PretrainedFeatures(dino).fit()
    features.transform(IMAGES)
    transformers.BitImageProcessor(
        size={"shortest_edge": 18}, crop_size=16, image_mean=[0.9] * 3
    ).save_pretrained(dino)
    with pytest.raises(ValueError, match="gives other features"):
        features.transform(IMAGES)


def test_damaged_weights_are_named(dino):
    (dino / "model.safetensors").write_bytes(b"cut off")
    with pytest.raises(OSError, match="Cannot load the pretrained model"):
        PretrainedFeatures(dino).fit()


def test_workers_and_torchs_settings_change_no_feature(dino):
    write_text_model([])
    texts = [" ".join(WORDS[:length]) for length in range(9)]
    for name, X in (dino, IMAGES), ("texts", texts):
        features = PretrainedFeatures(name, batch_size=2, cache=False)
        with all_states(), thread_limit(3):
            found = features.transform(X)
        assert_array_equal(found, features.transform(X))


@gpu
def test_features_on_cuda_are_the_cpus(dino):
    write_text_model([])
    for name, X in (dino, np.concatenate([IMAGES, IMAGES])), ("texts", WORDS * 2):
        found = PretrainedFeatures(name, device="cuda", batch_size=5).fit_transform(X)
        assert_allclose(found, PretrainedFeatures(name, device="cpu").transform(X), atol=1e-4)
        assert_array_equal(*np.split(found, 2))


WORDS = ["my", "card", "is", "lost", "rate", "of", "the", "euro"]


def write_text_model(modules, pooling=None):
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    tokenizer = transformers.BertTokenizer({word: code for code, word in enumerate(vocabulary)})
    config = transformers.BertConfig(
        vocab_size=13,
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        max_position_embeddings=12,
    )
    model = transformers.BertModel(config).eval()
    for each in model, tokenizer:
        each.save_pretrained("texts")
    if modules:
        listed = [
            {"type": f"sentence_transformers.models.{name}", "path": name} for name in modules
        ]
        Path("texts/modules.json").write_text(json.dumps(listed))
        Path("texts/Pooling").mkdir()
        Path("texts/Pooling/config.json").write_text(json.dumps({f"pooling_mode_{pooling}": True}))
    return model, tokenizer


@pytest.mark.usefixtures("torch_seed")
@pytest.mark.parametrize(
    ("modules", "pooling", "reduce"),
    [
        ([], None, lambda tokens: tokens.mean(0)),
        (["Pooling"], "cls_token", lambda tokens: tokens[0]),
        (["Pooling"], "lasttoken", lambda tokens: tokens[-1]),
        (["Pooling"], "max_tokens", lambda tokens: tokens.amax(0)),
        (
            ["Pooling", "Normalize"],
            "mean_tokens",
            lambda tokens: tokens.sum(0) / tokens.sum(0).norm(),
        ),
    ],
)
@torch.no_grad()
def test_texts_get_the_models_own_pooling(modules, pooling, reduce):
    model, tokenizer = write_text_model(modules, pooling)
    texts = ["the euro " * 20, "my card is lost", "rate", "my card is lost", ""]
    batches = [
        tokenizer(text, truncation=True, max_length=12, return_tensors="pt") for text in texts
    ]
    expected = [reduce(model(**batch).last_hidden_state[0]).numpy() for batch in batches]
    assert_allclose(PretrainedFeatures("texts").transform([*texts[:4], None]), expected, atol=1e-5)


def test_a_pooling_that_skuq_lacks_is_refused():
    write_text_model(["Pooling", "Dense"], "mean_tokens")
    with pytest.raises(OSError, match=r"cannot apply its pooling.*Dense"):
        PretrainedFeatures("texts").fit()


def test_folders_and_free_text_get_features_by_default(run, dino, monkeypatch):
    write_text_model([])
    monkeypatch.setattr(defaults, "TEXT_MODEL", "texts")
    monkeypatch.setattr(defaults, "VISION_MODEL", str(dino))
    for index, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        Path(f"pics/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"pics/{label}/{index}.png")
    texts = [
        " ".join(np.random.RandomState(row).choice(WORDS[4 * label :][:4], 8))
        for row, label in enumerate(LABELS)
    ]
    pd.DataFrame({"text": texts, "age": np.linspace(20, 60, 12), "kind": LABELS}).to_csv(
        "texts.csv", index=False
    )
    widths = {"pics": (8,), "texts.csv --target kind": (17,), "pics --features none": (20, 24, 3)}
    for number, (data, shape) in enumerate(widths.items()):
        run(f"fit {data} --epochs 2 --out fitted")
        assert unwrap(skuq.load("fitted"))[1].row_shape_ == shape
        run(f"predict fitted {data.split()[0]}")
        assert pd.read_csv("predictions.csv")["label"].tolist() == LABELS.tolist()
        run(
            f"study {data} --methods lowshot --epochs 2 --spc 3 --trials 1 --n-jobs 1 --out "
            f"{number}"
        )
        assert Path(f"{number}/features").exists() == (len(shape) == 1)
    Path("texts/model.safetensors").unlink()
    assert "--features none" in run("fit texts.csv --target kind --out fitted", status=1)
