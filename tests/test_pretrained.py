"""PretrainedFeatures, on tiny random models in a folder."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.base import clone

from skuq.preprocessing import PretrainedFeatures
from tests.helpers import stripes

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


@pytest.mark.parametrize("kind", ["dino", "classifier", "convolutional"])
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
