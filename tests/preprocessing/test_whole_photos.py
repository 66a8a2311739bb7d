"""No part of a photo is lost: not its edges, its low bits or its further pages."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import skuq
from skuq._utils.deep_images import deep_pixels, find_levels
from skuq._utils.images import open_image
from skuq.preprocessing import PretrainedFeatures
from skuq.preprocessing.pretrained import precision
from skuq.preprocessing.pretrained.checkpoints import find_model
from tests.preprocessing.test_pretrained import IMAGES, TINY, dino, from_format, processor, stored  # noqa: F401

DEEP = np.random.RandomState(0).randint(2**16, size=(5, 7, 3)).astype(np.uint16)
GREY = IMAGES[0, ..., 0]


def in_12_bits(image):
    return np.rint(image * (4095 / 255)).astype(np.uint16)


def write_deep_colour(path, pixels):
    """Pillow writes no 16-bit colour, so these follow the formats' own descriptions."""
    height, width, n_channels = pixels.shape
    if path.endswith(".png"):
        header = struct.pack(">IIBBBBB", width, height, 16, {3: 2, 4: 6}[n_channels], 0, 0, 0)
        lines = b"".join(b"\0" + line.astype(">u2").tobytes() for line in pixels)
        content = b"\x89PNG\r\n\x1a\n"
        for chunk in b"IHDR" + header, b"IDAT" + zlib.compress(lines), b"IEND":
            content += struct.pack(">I", len(chunk) - 4) + chunk
            content += struct.pack(">I", zlib.crc32(chunk))
    elif path.endswith(".ppm"):
        content = b"P6 %d %d 65535\n" % (width, height) + pixels.astype(">u2").tobytes()
    else:
        order, is_zipped = ">" if "big" in path else "<", "zipped" in path
        strip = pixels.astype(f"{order}u2").tobytes()
        strip = zlib.compress(strip) if is_zipped else strip
        tags = {256: width, 257: height, 258: 16, 259: 8 if is_zipped else 1, 262: 2, 273: 122}
        tags |= {277: 3, 278: height, 279: len(strip)}
        content = (b"MM" if order == ">" else b"II") + struct.pack(f"{order}HIH", 42, 8, len(tags))
        for tag, value in tags.items():
            content += struct.pack(f"{order}HHIHxx", tag, 3, 1, value)
        content += bytes(4) + strip
    Path(path).write_bytes(content)


@pytest.mark.parametrize(
    "cropping",
    [
        transformers.BitImageProcessor(size={"shortest_edge": 18}, crop_size=16),
        transformers.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=16),
        transformers.ConvNextImageProcessor(size={"shortest_edge": 16}),
    ],
    ids=lambda each: type(each).__name__,
)
@pytest.mark.usefixtures("torch_seed")
def test_a_mark_in_any_corner_is_seen_except_by_a_stored_model(cropping, tmp_path):
    folder = stored(transformers.Dinov2Model(transformers.Dinov2Config(**TINY)), cropping, tmp_path)
    photos = np.full((5, 60, 120, 3), 128, np.uint8)
    photos[1, :6, :6] = photos[2, -6:, :6] = photos[3, :6, -6:] = photos[4, -6:, -6:] = 255
    plain, *marked = PretrainedFeatures(folder).transform(photos)
    assert np.abs(marked - plain).max(axis=1).min() > 1e-4
    plain, *marked = from_format(2, folder).transform(photos)
    assert (marked == plain).all()


@pytest.mark.parametrize(
    "path", ["a.png", "a.ppm", "a.tif", "big.tif", "zipped.tif", "big-zipped.tif"]
)
def test_16_bit_colour_is_read_in_full(path):
    write_deep_colour(path, DEEP)
    assert_array_equal(deep_pixels(path), DEEP, strict=True)


def test_12_bit_colour_has_the_plain_photos_features_except_in_a_stored_model(dino):  # noqa: F811
    deep = in_12_bits(IMAGES[0])
    write_deep_colour("deep.png", deep)
    write_deep_colour("opaque.png", np.dstack([deep, np.full_like(GREY, 65535, np.uint16)]))
    found = PretrainedFeatures(dino).fit_transform([IMAGES[0], "deep.png", "opaque.png", deep])
    assert (found == found[0]).all()
    assert_array_equal(*from_format(2, dino).transform(["deep.png", np.uint8(deep >> 8)]))


def test_a_set_has_one_scale_whatever_its_hot_pixels(dino):  # noqa: F811
    dim, hot, clipped = GREY // 16, in_12_bits(GREY), GREY.copy()
    hot[3, 4], clipped[3, 4] = 65535, 255
    Image.fromarray(hot).save("hot.png")
    features = PretrainedFeatures(dino).fit(["hot.png", in_12_bits(dim)])
    skuq.save(features, "fitted")
    for deep, plain in ("hot.png", clipped), (in_12_bits(dim), dim):
        assert_array_equal(skuq.load("fitted").transform([deep]), features.transform([plain]))
    # A stored model scaled each image by the bits that it used.
    assert_array_equal(*from_format(2, dino).transform([GREY.astype(np.uint16), GREY]))


def test_a_narrow_range_is_spread_out():
    thermal = [np.full((8, 8), value, np.uint16) for value in (29_000, 29_400)]
    assert find_levels(thermal) == (28_800, 29_600)
    assert find_levels([GREY]) is None


@pytest.mark.parametrize("name", ["stack.tif", "film.gif", "film.png", "film.webp"])
def test_a_file_of_several_pages_is_refused_by_name(name, dino):  # noqa: F811
    first, second = map(Image.fromarray, IMAGES[:2])
    first.save(name, save_all=True, append_images=[second])
    for read in open_image, lambda path: PretrainedFeatures(dino).transform([path]):
        with pytest.raises(ValueError, match=f"{name}: it has several pages"):
            read(name)


def test_a_preview_inside_a_photo_is_no_page():
    photo = Image.fromarray(IMAGES[0])
    preview = photo.resize((6, 5))
    photo.save("phone.jpg", "MPO", save_all=True, append_images=[preview])
    preview = preview.copy()
    preview.encoderinfo = {"tiffinfo": {254: 1}}
    photo.save("scan.tif", save_all=True, append_images=[preview])
    assert open_image("phone.jpg").size == photo.size
    assert_array_equal(open_image("scan.tif"), photo)


def test_avif_is_read_and_heic_is_explained():
    Image.fromarray(GREY).save("a.avif", quality=100)
    assert_allclose(open_image("a.avif").convert("L"), GREY.astype(int), atol=2)
    Path("IMG_1.HEIC").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(99))
    with pytest.raises(ValueError, match=r"IMG_1\.HEIC.*Convert it to JPEG"):
        open_image("IMG_1.HEIC")


def test_bfloat16_keeps_the_features_and_is_only_for_weights_that_bear_it(
    processor,  # noqa: F811
    tmp_path,
    monkeypatch,
):
    sizes = TINY | {"hidden_size": 32, "intermediate_size": 64}
    config = transformers.SiglipConfig(text_config=sizes | {"vocab_size": 9}, vision_config=sizes)
    folder = stored(transformers.SiglipModel(config), processor, tmp_path)
    exact = PretrainedFeatures(folder, precision="float32").transform(IMAGES)
    assert_array_equal(PretrainedFeatures(folder).transform(IMAGES), exact)
    checkpoint = find_model(str(folder), None)
    monkeypatch.setattr(precision, "KEEP_THEIR_FEATURES", {checkpoint.checksum})
    if not precision.suits_bfloat16(checkpoint, torch.device("cpu")):
        pytest.skip("The processor has no bfloat16")
    quick = PretrainedFeatures(folder, device="cpu", cache=False)
    found = quick.transform(IMAGES)
    assert (found != exact).any() and (found * exact).sum(axis=1).min() > 0.999
    assert_array_equal(quick.transform(IMAGES[3:4]), found[3:4])
    assert from_format(2, folder).precision == "float32"
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    assert_allclose(quick.transform(IMAGES), exact, atol=1e-5)
