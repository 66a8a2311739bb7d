"""PretrainedFeatures, on tiny random models in a folder."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
import torch
import transformers
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from sklearn.base import clone
from sklearn.datasets import load_sample_image
from sklearn.pipeline import make_pipeline

import skuq
from skuq.metrics.uncertainty import unwrap
from skuq.preprocessing import PretrainedFeatures
from skuq.preprocessing.pretrained import photos
from skuq.preprocessing.pretrained import texts as text_embedding
from skuq.preprocessing.pretrained.class_names import as_words
from skuq.study import features as defaults
from skuq.training.devices import thread_limit
from tests.helpers import stripes
from tests.training.test_torch_settings import all_states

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


def uncropped(processor, images):
    size = {"height": 16, "width": 16}
    return processor(
        list(images), size=size, do_center_crop=False, return_tensors="pt"
    ).pixel_values


def stored(model, processor, tmp_path):
    model.eval().save_pretrained(tmp_path / "model")
    processor.save_pretrained(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(
    "kind", ["dino", "classifier", "convolutional", "segformer", "poolformer", "ijepa", "mae"]
)
@torch.no_grad()
def test_features_are_the_models_own(kind, processor, tmp_path):
    pixels = uncropped(processor, IMAGES)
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


@pytest.mark.parametrize("cache", ["cache", "off"])
def test_a_study_embeds_each_image_once_and_a_model_ships(
    cache, run, processor, tmp_path, monkeypatch
):
    stored(transformers.Dinov2Model(transformers.Dinov2Config(**TINY)), processor, tmp_path)
    for index, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        Path(f"pics/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"pics/{label}/{index}.png")
    np.savez("test.npz", X=IMAGES[::2], y=LABELS[::2])
    passes, summarise = [], photos.summarise
    monkeypatch.setattr(photos, "summarise", lambda *given: passes.append(1) or summarise(*given))
    monkeypatch.setenv("SKUQ_CACHE", cache)
    study = "study pics --test test.npz --features model --out out"
    study += " --methods baseline --n-jobs 1 --trials 1"
    run(f"{study} --spc 2")
    # The probe, 4 training images and 6 test images.
    assert len(passes) == 11 + (cache == "off")
    run(f"{study} --spc 2 6")
    assert len(passes) == 19 + (cache == "off")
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
    write_text_model()
    texts = [" ".join(WORDS[:length]) for length in range(9)]
    for name, X in (dino, IMAGES), ("texts", texts):
        features = PretrainedFeatures(name, batch_size=2, cache=False)
        with all_states(), thread_limit(3):
            found = features.transform(X)
        assert_array_equal(found, features.transform(X))


WORDS = ["my", "card", "is", "lost", "rate", "of", "the", "euro"]


def write_text_model(layers=None, **settings):
    """Store a plain encoder or, given its further layers, a sentence model."""
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    tokenizer = transformers.BertTokenizer(
        {word: code for code, word in enumerate(vocabulary)}, do_lower_case=False
    )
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
    if layers:
        first = modules.Transformer("texts")
        SentenceTransformer(modules=[first, *layers], **settings).save(
            "texts", create_model_card=False
        )
    return model, tokenizer


TEXTS = ["the Euro", "my card is lost", "rate", "my card is lost", ""]
PROMPT = {"prompts": {"query": "rate of "}, "default_prompt_name": "query"}


@torch.no_grad()
def mean_tokens(model, tokenizer, texts):
    batches = [
        tokenizer(text, truncation=True, max_length=12, return_tensors="pt") for text in texts
    ]
    return np.array([model(**batch).last_hidden_state[0].mean(0).numpy() for batch in batches])


@pytest.mark.usefixtures("torch_seed")
def test_a_plain_encoders_tokens_are_averaged():
    expected = mean_tokens(*write_text_model(), TEXTS)
    assert_allclose(PretrainedFeatures("texts").transform([*TEXTS[:4], None]), expected, atol=1e-5)


@pytest.mark.usefixtures("torch_seed")
def test_a_sentence_model_gives_its_librarys_result():
    layers = [modules.Pooling(16, "cls"), modules.Dense(16, 8), modules.Normalize()]
    write_text_model(layers, truncate_dim=5, **PROMPT)
    found = PretrainedFeatures("texts").fit_transform(TEXTS)
    assert found.shape == (5, 5)
    assert_allclose(found, SentenceTransformer("texts").encode(TEXTS), atol=1e-5)


@pytest.mark.usefixtures("torch_seed")
def test_a_long_text_is_the_mean_of_its_pieces():
    model = write_text_model()
    start, ends = "my card is lost " * 2, ["rate " * 8, "euro " * 8]
    found = PretrainedFeatures("texts").transform([(start + end).strip() for end in ends])
    assert not np.allclose(*found, atol=1e-3)
    pieces = mean_tokens(*model, ["card " * 8, "euro " * 8])
    expected = (
        pieces.mean(0) / np.linalg.norm(pieces.mean(0)) * np.linalg.norm(pieces, axis=1).mean()
    )
    found = PretrainedFeatures("texts").transform(["card " * 8 + "euro " * 8])
    assert_allclose(found[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    "text", ["my card " * 500, "卡" * 300, "euro," * 200, "a" + " " * 300 + "b " * 30]
)
def test_the_pieces_of_a_text_hold_all_of_it_and_fit_the_model(text):
    tokenizer = write_text_model()[1]
    pieces = [piece for piece, _ in text_embedding._pieces(text, tokenizer, 10)]
    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert max(len(tokenizer.tokenize(piece)) for piece in pieces) <= 10


def test_a_column_of_texts_in_any_form_and_the_limit_of_a_text():
    write_text_model()
    features = PretrainedFeatures("texts").fit()
    column = [[text] for text in TEXTS]
    for form in column, np.array(column), np.array(column, object), pd.DataFrame(column):
        assert_array_equal(features.transform(form), features.transform(TEXTS))
    with pytest.raises(ValueError, match=r"'my card.*limit is 1,000,000"):
        features.transform(["my card " * 125_001])
    with pytest.raises(ValueError, match="row 1 of X"):
        features.transform(["card", 7])


def test_a_layer_in_a_pickle_or_without_weights_is_refused():
    model, _ = write_text_model([modules.Pooling(16), dense := modules.Dense(16, 8)])
    Path("texts/2_Dense/model.safetensors").rename("aside")
    dense.save("texts/2_Dense", safe_serialization=False)
    with pytest.raises(OSError, match="2_Dense are not in a safetensors file"):
        PretrainedFeatures("texts").fit()
    Path("aside").rename("texts/2_Dense/model.safetensors")
    kept = {name: each for name, each in model.state_dict().items() if "query" not in name}
    model.save_pretrained("texts", state_dict=kept)
    with pytest.raises(OSError, match=r"lacks the weights.*query"):
        PretrainedFeatures("texts").fit()


def from_format(version, name, **fitted):
    """Load what that format's file held."""
    record = {
        "skuq estimator": "PretrainedFeatures",
        "parameters": {"name_or_folder": str(name), "device": "cpu"},
        "fitted": fitted,
    }
    skops.io.dump({"skuq format": version, "model": record}, "old")
    skuq.save(skuq.load("old"), "again")
    return skuq.load("again")


@pytest.mark.usefixtures("torch_seed")
def test_a_stored_text_model_still_ignores_the_settings_that_it_ignored():
    plain = write_text_model([modules.Pooling(16)], truncate_dim=5, **PROMPT)
    settings = Path("texts/sentence_bert_config.json")
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"do_lower_case": True}))
    texts = [*TEXTS, "the euro " * 20]
    assert_allclose(from_format(2, "texts").transform(texts), mean_tokens(*plain, texts), atol=1e-5)


@pytest.mark.parametrize(("version", "fitted"), [(1, {}), (2, {"format_1_": True})])
@torch.no_grad()
def test_a_model_of_format_1_keeps_its_first_token_and_all_16_bits(
    version, fitted, processor, tmp_path
):
    model = transformers.IJepaModel(transformers.IJepaConfig(**TINY))
    old = from_format(version, stored(model, processor, tmp_path), **fitted)
    deep = IMAGES[0, ..., 0].astype(np.uint16) * 16
    Image.fromarray(deep).save("deep.png")
    Image.fromarray(load_sample_image("china.jpg")).save("large.jpg")
    with Image.open("large.jpg") as large:
        seen = [Image.fromarray(np.uint8(deep // 257)).convert("RGB"), large]
        expected = model(**processor(seen, return_tensors="pt")).last_hidden_state[:, 0]
    assert_allclose(old.transform(["deep.png", "large.jpg"]), expected, atol=1e-5)


def test_a_table_without_text_is_predicted_without_the_text_libraries(run):
    pd.DataFrame({"age": np.linspace(20, 60, 12), "kind": LABELS}).to_csv("t.csv", index=False)
    run("fit t.csv --target kind --method baseline --epochs 1 --out fitted")
    script = (
        "import sys; from skuq.cli import main; assert not main('predict fitted t.csv'.split());"
        "assert not {'transformers', 'sentence_transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_folders_and_free_text_get_features_by_default(run, dino, monkeypatch):
    wordblind = write_text_model()[0].requires_grad_(False)
    wordblind.embeddings.word_embeddings.weight.zero_()
    wordblind.save_pretrained("texts")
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
    # The age, the n-grams, which beat this model, and the mark of a text without words.
    widths = {"pics": (8,), "texts.csv --target kind": (4098,), "pics --features none": (20, 24, 3)}
    for number, (data, shape) in enumerate(widths.items()):
        run(f"fit {data} --epochs 2 --out fitted")
        assert unwrap(skuq.load("fitted"))[1].row_shape_ == shape
        run(f"predict fitted {data.split()[0]}")
        assert pd.read_csv("predictions.csv")["label"].tolist() == LABELS.tolist()
        run(
            f"study {data} --methods lowshot --epochs 2 --spc 3 --trials 1 --n-jobs 1 --out "
            f"{number}"
        )
        assert Path(f"{number}/embedded").exists() == ("texts" in data)
    Path("texts/model.safetensors").unlink()
    assert "--features none" in run("fit texts.csv --target kind --out fitted", status=1)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("card_arrival", "card arrival"),
        ("CardArrival", "card arrival"),
        ("alarm/set-alarm", "alarm set alarm"),
        ("ATMSupport", "atm support"),
        ("C++", "c++"),
        (1.5, "1.5"),
        ("My iPhone is lost", "My iPhone is lost"),
    ],
)
def test_a_name_is_split_into_words(name, words):
    assert as_words(name) == words


def test_a_text_model_embeds_names_as_texts_and_a_vision_model_none(dino):
    write_text_model()
    features = PretrainedFeatures("texts").fit()
    expected = features.transform(["card lost", "euro rate"])
    assert_array_equal(features.embed_names(np.array(["card_lost", "EuroRate"])), expected)
    assert PretrainedFeatures(dino).embed_names(["cat"]) is None


@pytest.mark.parametrize("family", ["Siglip", "CLIP"])
@torch.no_grad()
def test_two_towers_put_photos_and_names_in_one_space(family, processor, tmp_path):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "photo", "of", ".", *WORDS]
    tokenizer = transformers.BertTokenizer(
        {word: code for code, word in enumerate(words)},
        model_input_names=["input_ids"],
        do_lower_case=False,
    )
    text = TINY | {"vocab_size": len(words), "max_position_embeddings": 10, "eos_token_id": 3}
    config = getattr(transformers, f"{family}Config")(text_config=text, vision_config=TINY)
    model = getattr(transformers, f"{family}Model")(config)
    folder = stored(model, processor, tmp_path)
    assert PretrainedFeatures(folder).embed_names(["card"]) is None
    tokenizer.save_pretrained(folder)
    captions = ["a photo of lost card.", "a photo of euro.", "my card of the euro is lost"]
    pixels = uncropped(processor, IMAGES)
    tokens = tokenizer(captions, padding="max_length", max_length=10, return_tensors="pt")
    expected = model(pixel_values=pixels, **tokens)
    features = PretrainedFeatures(folder).fit()
    assert_allclose(features.transform(IMAGES), expected.image_embeds, atol=1e-5)
    found = features.embed_names(["lost_card", "A photo of Euro.", captions[2]])
    assert_allclose(found, expected.text_embeds, atol=1e-5)
    old, pixels = from_format(2, folder), processor(list(IMAGES), return_tensors="pt").pixel_values
    assert_allclose(old.transform(IMAGES), model.vision_model(pixels).pooler_output, atol=1e-5)
    assert old.embed_names(["card"]) is None


def test_a_started_study_keeps_its_model_and_its_way_of_embedding(run, dino, monkeypatch):
    for index, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        Path(f"pics/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"pics/{label}/{index}.png")
    study = "study pics --methods linear --trials 1 --n-jobs 1 --out out"
    run(f"{study} --spc 2 --features {dino}")
    manifest = json.loads(Path("out/study.json").read_text())
    del manifest["settings"]["way of embedding"]
    Path("out/study.json").write_text(json.dumps(manifest | {"format_version": 2}))
    used, transform = [], PretrainedFeatures.transform
    monkeypatch.setattr(
        PretrainedFeatures, "transform", lambda self, X: used.append(self) or transform(self, X)
    )
    for size in 3, 4:
        run(f"{study} --spc {size}")
    expected = from_format(2, dino).set_params(device="auto").get_params()
    assert [each.get_params() for each in used] == [expected] * 2
