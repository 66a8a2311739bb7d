"""Patches of photos, and a photo with columns beside it, on tiny random models."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

import skuq
from skuq.novelty.patches import fit_patches
from skuq.plot import DefectMapDisplay
from skuq.preprocessing import PretrainedFeatures, TableEncoder

SIDE = 24
PROCESSOR = transformers.BitImageProcessor(size={"shortest_edge": SIDE}, crop_size=SIDE)


def photos(n_photos, seed, spot=None):
    found = np.random.default_rng(seed).integers(150, 200, (n_photos, SIDE, SIDE, 3), np.uint8)
    if spot:
        found[:, spot[0] : spot[0] + 4, spot[1] : spot[1] + 4] = 0
    return found


def saved(images, folder):
    paths = [str(folder / f"my  photo {each}.png") for each in range(len(images))]
    for image, path in zip(images, paths, strict=True):
        Image.fromarray(image).save(path)
    return paths


def stored(model, folder):
    model.save_pretrained(folder)
    PROCESSOR.save_pretrained(folder)
    return PretrainedFeatures(folder, precision="float32")


@pytest.fixture(scope="module")
def features(tmp_path_factory):
    sizes = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2}
    config = transformers.Dinov2Config(**sizes, image_size=SIDE, patch_size=4)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return stored(transformers.Dinov2Model(config), tmp_path_factory.mktemp("model"))


def detector(encoder):
    return skuq.LowShotDetector(encoder=encoder, random_state=0)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-3), ("auto", 0.05)])
@torch.no_grad()
def test_a_map_is_what_a_plain_loop_gives(features, precision, tolerance):
    good, new = photos(6, 0), photos(2, 1, (4, 16))
    network = transformers.AutoModel.from_pretrained(features.name_or_folder)

    def tokens(images):
        pixels = PROCESSOR(list(images), return_tensors="pt").pixel_values
        hidden = network(pixels, output_hidden_states=True).hidden_states[3]
        return normalize(network.layernorm(hidden)[:, 1:].flatten(0, 1))

    own, known = tokens(new), tokens(good)
    pca = PCA(3).fit(known)
    residuals = np.square(own - pca.inverse_transform(pca.transform(own))).sum(axis=1)
    expected = np.sqrt(residuals * cdist(own, known, "cosine").min(axis=1)).reshape(2, 6, 6)
    encoder = PretrainedFeatures(features.name_or_folder, precision=precision)
    maps = detector(encoder).fit(good).predict_map(new)
    assert_allclose(maps / maps.max(), expected / expected.max(), atol=tolerance)


def test_a_small_defect_is_flagged_located_drawn_and_kept_in_a_file(features, tmp_path):
    paths = saved([*photos(30, 0), *photos(2, 1, (0, 20))], tmp_path)
    skuq.save(detector(features).fit(paths[:20]), "model")
    model = skuq.load("model")
    is_novel, maps = model.predict_novel(paths[20:]), model.predict_map(paths[20:])
    assert is_novel[-2:].all() and is_novel[:-2].sum() <= 2
    assert_array_equal(maps.max(axis=(1, 2)) > 1, is_novel)
    assert 0.3 < np.median(model.held_out_maps_) < 1
    assert np.unravel_index(maps[-1].argmax(), (6, 6)) == (0, 5)
    assert model.explain(paths[-1:]).why[0] == "Unlike the good photos at the top right."
    display = DefectMapDisplay.from_estimator(model, paths[-1:], ax=Figure().subplots())
    redness = -np.diff(np.asarray(display.image_.get_array(), int)[..., ::2])[..., 0]
    assert redness[:64, 192:].max() > 200 > redness[128:].max()


def test_a_convolutional_model_has_patches_too(tmp_path, torch_seed):
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 8], depths=[1, 1])
    model = detector(stored(transformers.ResNetModel(config), tmp_path)).fit(photos(8, 0))
    assert model.predict_map(photos(2, 1)).shape == (2, 6, 6)


def test_the_kept_patches_are_bounded():
    grids = np.random.default_rng(0).normal(size=(10, 4, 4, 20))
    good = fit_patches(grids, np.arange(1, 10), 60)
    assert len(good.directions) == 60
    assert good(grids[0]).min() > 0.1 and good(grids[1]).min() < 1e-6


def test_of_very_many_photos_a_sample_is_learned(features, monkeypatch):
    monkeypatch.setattr("skuq.estimators.detector.MOST_PHOTOS", 8)
    with pytest.warns(skuq.Note, match="a sample of 8"):
        model = detector(features).fit(photos(12, 0), groups=np.arange(12))
    assert np.isnan(model.held_out_novelty_).sum() == 4 and model.assess().n_rows == 8


def test_a_classifier_seats_patches_for_small_defects_alone(features):
    rng, images, y = np.random.default_rng(0), photos(90, 0), np.arange(90) % 2
    images = (images * rng.uniform(0.7, 1.2, (90, 1, 1, 3))).astype(np.uint8)
    for row in np.flatnonzero(y):
        top, left = 4 * rng.integers(6, size=2)
        images[row, top : top + 4 : 2, left : left + 4] //= 3
    model = skuq.LowShotClassifier(encoder=features, random_state=0)
    skuq.save(model.fit(images[:60], np.where(np.arange(60) < 30, y[:60], None)), "model")
    whole = make_pipeline(features, skuq.LowShotClassifier(random_state=0)).fit(images[:30], y[:30])
    assert skuq.load("model").score(images[60:], y[60:]) > 0.9 > whole.score(images[60:], y[60:])
    images[y == 1] //= 3
    assert "patches" not in model.fit(images[:30], y[:30]).weights_


def test_a_detector_judges_a_photo_and_its_columns(features, tmp_path):
    paths = saved([*photos(32, 0), *photos(1, 1, (20, 0))], tmp_path)
    table = pd.DataFrame({"weight": np.random.default_rng(0).normal(size=33), "photo": paths})
    table.loc[31, "weight"] = 40
    model = detector(features).fit(table[:30])
    _, heavy, spotted = model.explain(table[30:]).why
    assert model.predict(table[30:]).tolist() == [1, -1, -1]
    assert "'weight' is 40" in heavy and "photos" not in heavy
    assert spotted == "Unlike the good photos at the bottom left."
    named = pd.DataFrame({"photo": paths[:30], "part_id": [f"P{each // 2}" for each in range(30)]})
    with pytest.warns(skuq.Note, match="belong together"):
        assert detector(features).fit(named).assess().n_independent == 15


def test_a_classifier_learns_from_a_photo_and_its_columns(features, tmp_path):
    rng = np.random.default_rng(0)
    is_dark, is_heavy = rng.permutation(80) % 2, rng.permutation(80) % 2
    paths = saved(photos(80, 0) // (1 + 2 * is_dark[:, None, None, None]).astype("u1"), tmp_path)
    table = pd.DataFrame({"photo": paths, "weight": 5 * is_heavy + rng.normal(size=80)})
    y = 2 * is_dark + is_heavy
    skuq.save(skuq.LowShotClassifier(encoder=features, random_state=0).fit(table[:48], y[:48]), "m")
    model = skuq.load("m")
    assert model.score(table[48:], y[48:]) > 0.9
    found = model.explain(table[48:])
    assert (found.contributions.mean() > 0).all() and "'photo'" in " ".join(found.why)
    with pytest.raises(ValueError, match="'photo' names no photo in row 50"):
        model.predict(table.assign(photo=table.photo.mask(table.index == 50)))


def test_names_of_files_are_photos_only_if_the_files_are_there(tmp_path):
    table = pd.DataFrame({"file": saved(photos(3, 0), tmp_path), "weight": [1.5, 2.5, 0.5]})
    chosen = skuq.sample.rows.choose_encoder
    assert isinstance(chosen("auto", table).photo_features, PretrainedFeatures)
    absent = chosen("auto", table.assign(file=["a.png", "b.png", "c.png"]))
    assert isinstance(absent, TableEncoder) and absent.photo_features is None


def test_a_wrapped_method_takes_paths_and_does_not_judge_their_names(features, tmp_path):
    y, images = np.arange(20) % 2, photos(20, 0)
    images[y == 1] //= 3
    (other := tmp_path / "a folder with many other words").mkdir()
    method = skuq.MCDropoutClassifier(backbone=str(features.name_or_folder), max_epochs=2)
    paths, moved = saved(images, tmp_path), saved(images, other)
    model = skuq.PostHocClassifier(method, cv=2, random_state=0).fit(paths, y)
    assert_allclose(model.predict_uncertainty(moved), model.predict_uncertainty(paths))
    assert model.predict_uncertainty(moved, "mutual_information").min() > 0
