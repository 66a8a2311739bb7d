"""Folders of images and .npz files as users hold them."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from skuq._utils import images as image_files
from skuq.io import arrays
from skuq.io.reading import ReadOptions
from skuq.io.sources import read_further, read_own_test, read_training
from tests.helpers import stripes

GREY = stripes(1, (12, 12))[0][0]
OPTIONS = ReadOptions()


def write(path, image, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)


def test_modes_rotation_and_stray_files():
    exif = Image.Exif()
    exif[274] = 6
    write("pics/a/plain.png", GREY)
    write("pics/a/SHOUT.PNG", np.dstack([GREY] * 3))
    write("pics/a/deep.tif", GREY.astype(np.uint16) * 257)
    write("pics/A /deep.png", GREY.astype(np.uint16) * 257)
    write("pics/b/more/turned.png", np.rot90(GREY), exif=exif)
    write("pics/b/alpha.png", np.dstack([GREY * 0] * 3 + [255 - GREY]))
    write("pics/b/palette.gif", GREY)
    write("pics/.ipynb_checkpoints/copy.png", GREY)
    for stray in ".DS_Store", "a/._plain.png", "b/Thumbs.db", "README.txt":
        Path("pics", stray).write_text("no image")
    rows = read_training("pics", OPTIONS)
    assert rows.y.tolist() == ["a"] * 4 + ["b"] * 3
    assert_array_equal(rows.X, np.array([GREY] * 7), strict=True)


def test_mixed_sizes_and_colours_and_faint_16_bit_detail():
    write("pics/a/1.jpg", Image.new("RGB", (90, 50), "red"))
    write("pics/b/2.png", np.full((7, 9), 100, np.uint16))
    X = read_training("pics", OPTIONS).X
    assert X.shape == (2, 32, 32, 3)
    assert_allclose(X[0, 0, 0], [255, 0, 0], atol=2)
    assert_allclose(X[1], 100 / 257, rtol=1e-5)
    flat = read_further("pics/a", OPTIONS, (3, 5, 6), labelled=False)
    assert flat.X.shape == (1, 3, 5, 6) and flat.names["file"].tolist() == ["1.jpg"]


def test_train_and_test_folders_are_splits():
    for path in "train/a/1", "train/b/1", "test/b/1":
        write(f"pics/{path}.png", GREY)
    assert read_training("pics", OPTIONS).y.tolist() == ["a", "b"]
    assert read_own_test("pics", OPTIONS, GREY.shape).y.tolist() == ["b"]


def test_a_bad_file_is_named(monkeypatch):
    write("pics/a/1.png", GREY)
    write("pics/b/cut.png", GREY)
    Path("pics/b/cut.png").write_bytes(Path("pics/b/cut.png").read_bytes()[:90])
    with pytest.raises(ValueError, match=r"cut\.png"):
        read_training("pics", OPTIONS)
    monkeypatch.setattr(image_files, "MOST_PIXELS", 100)
    with pytest.raises(ValueError, match=r"1\.png.*limit"):
        read_training("pics", OPTIONS)
    write("pics/loose.png", GREY)
    with pytest.raises(ValueError, match=r"loose\.png has no class"):
        read_training("pics", OPTIONS)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"X": np.eye(2), "y": np.array([Trap(), Trap()])}, "astype"),
        ({"data": np.eye(2)}, "needs X and y"),
        ({"X": np.eye(2), "y": [1, 2, 3]}, "one label for each of 2 rows"),
        ({"X": [[0], [np.nan]], "y": [1, 2]}, "row 1 of X"),
        ({"X": np.zeros((2, 10**4)), "y": [1, 2]}, "limit"),
    ],
)
def test_a_bad_npz_names_the_cause(content, message, monkeypatch):
    monkeypatch.setattr(arrays, "MOST_ARRAY_BYTES", 10**4)
    np.savez_compressed("data.npz", **content)
    with pytest.raises(ValueError, match=message):
        read_training("data.npz", OPTIONS)
    assert not Path("unpickled").exists()
