"""Several layers' views of a text."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.preprocessing import normalize

import skuq
from skuq.preprocessing import PretrainedFeatures
from skuq.preprocessing.pretrained import blending, features
from tests.preprocessing.test_pretrained import PROMPT, TEXTS, modules, write_text_model

pytestmark = pytest.mark.usefixtures("torch_seed")


@torch.no_grad()
def naive(model, tokenizer, texts, prompt=""):
    def views(text):
        tokens = tokenizer(prompt + text, truncation=True, max_length=12, return_tensors="pt")
        before, last = (
            each[0] for each in model(**tokens, output_hidden_states=True).hidden_states
        )
        return normalize([last.mean(0), before.mean(0), before[1 + len(prompt.split())]])

    usual = np.array([views(text) for text in blending._YARDSTICKS])
    spreads = np.sqrt(usual.var(axis=0).sum(axis=1, keepdims=True))
    return normalize([((views(text) - usual.mean(axis=0)) / spreads).sum(axis=0) for text in texts])


@pytest.mark.parametrize("has_a_prompt", [False, True])
def test_a_blend_is_the_sum_of_three_standardised_views(has_a_prompt, monkeypatch):
    # The tiny vocabulary has none of the usual ones' first words.
    monkeypatch.setattr(blending, "_YARDSTICKS", ("my card", "euro is lost", "the rate of it"))
    layers = [modules.Pooling(16)]
    model, tokenizer = write_text_model(layers, **PROMPT) if has_a_prompt else write_text_model()
    expected = naive(model, tokenizer, TEXTS, "rate of " * has_a_prompt)
    blended = PretrainedFeatures("texts", blend=True).fit()
    assert_allclose(blended.transform(TEXTS), expected, atol=1e-4)
    assert_allclose(blended.transform(TEXTS[2:3]), expected[2:3], atol=1e-4)


def test_a_projected_output_and_a_long_text_are_blended_and_saved():
    write_text_model([modules.Pooling(16), modules.Dense(16, 5)])
    texts = [*TEXTS, "my card is lost " * 20]
    encoder = PretrainedFeatures("texts", blend=True)
    model = skuq.LowShotClassifier(encoder=encoder).fit(texts, [0, 1, 0, 1, 0, 1])
    assert_allclose(np.linalg.norm(model.encoder_.transform(texts), axis=1), 1, rtol=1e-5)
    skuq.save(model, "fitted")
    assert_allclose(skuq.load("fitted").predict_proba(texts), model.predict_proba(texts))


@pytest.mark.skipif(not torch.cpu._is_avx512_bf16_supported(), reason="needs bfloat16")
def test_bfloat16_keeps_a_blend(monkeypatch):
    write_text_model()
    exact = PretrainedFeatures("texts", blend=True).transform(TEXTS)
    monkeypatch.setattr(features, "suits_bfloat16", lambda *_: True)
    quick = PretrainedFeatures("texts", blend=True).transform(TEXTS)
    assert (quick != exact).any() and (quick * exact).sum(axis=1).min() > 0.999
