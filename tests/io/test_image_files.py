"""Folders of images and .npz files as users hold them."""

import re
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms

from skuq._utils import images as image_files
from skuq._utils.deep_images import deep_pixels
from skuq._utils.notes import Note
from skuq.io import arrays
from skuq.io.reading import ReadOptions
from skuq.io.sources import read_further, read_own_test, read_to_predict, read_training
from tests.helpers import stripes

GREY = stripes(1, (12, 12))[0][0]
OPTIONS = ReadOptions()
pytestmark = pytest.mark.filterwarnings("ignore::skuq._utils.notes.Note")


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
    assert flat.X.shape == (1, 3, 5, 6) and flat.files == ["1.jpg"]


@pytest.mark.parametrize(
    ("train", "validation", "test"),
    [
        ("train", "val", "test"),
        ("Training", "Validation", "Testing"),
        ("archive/TRAIN_SET", "archive/valid", "archive/test set"),
        ("seg_train/seg_train", "seg_val/seg_val", "seg_test/seg_test"),
    ],
)
def test_split_folders_under_their_usual_names(train, validation, test):
    paths = [f"{train}/a/1", f"{train}/b/1", f"{validation}/b/2", f"{test}/b/1", f"{test}/a/3"]
    for path in paths:
        write(f"pics/{path}.png", GREY)
    with pytest.warns(Note, match=r"To learn from.* and not"):
        assert sorted(read_training("pics", OPTIONS).y) == ["a", "b", "b"]
    assert read_own_test("pics", OPTIONS, GREY.shape).y.tolist() == ["a", "b"]
    assert set(read_to_predict("pics", OPTIONS, GREY.shape).files) == {
        f"{each}.png" for each in paths
    }


def test_a_class_may_be_called_train_but_two_splits_are_no_classes():
    for path in "vehicles/train", "vehicles/bus", "flat/train", "flat/test":
        write(f"{path}/1.png", GREY)
    assert read_training("vehicles", OPTIONS).y.tolist() == ["bus", "train"]
    with pytest.raises(ValueError, match=r"has no class.*table"):
        read_training("flat", OPTIONS)


@pytest.mark.parametrize(
    ("folder", "cell", "source", "target"),
    [
        ("", "{}.png", "pics", None),
        ("images/", "{}", "pics", "breed"),
        ("images/", "C:\\photos\\images\\{}.PNG", "pics", None),
        ("images/", "images/{}.png", "pics/labels.csv", "breed"),
    ],
)
def test_labels_in_a_table(folder, cell, source, target):
    for number in range(4):
        write(f"pics/{folder}{number}7.png", GREY + number)
    names = [cell.format(f"{number}7") for number in (2, 0, 1, 9)]
    pd.DataFrame({"file": names, "breed": list("pugs")}).to_csv("pics/labels.csv", index=False)
    with pytest.warns(Note) as notes:
        rows = read_training(source, ReadOptions(target=target))
    assert_array_equal(rows.X, [GREY, GREY + 1, GREY + 2])
    assert rows.y.tolist() == list("ugp")
    said = " ".join(str(each.message) for each in notes)
    assert "1 row(s)" in said and "1 image(s) have no label" in said


def test_flat_splits_with_tables():
    for path in "train/1", "train/2", "test/1":
        write(f"pics/{path}.png", GREY)
    Path("pics/train.csv").write_text("id,label,dog\n1,a,Rex\n2,b,Rex\n")
    rows = read_training("pics", ReadOptions(group="dog"))
    assert rows.y.tolist() == ["a", "b"] and rows.groups.tolist() == ["rex", "rex"]
    assert read_own_test("pics", OPTIONS, GREY.shape) is None
    Path("pics/test.csv").write_text("id,label\n1,b\n")
    assert read_own_test("pics", OPTIONS, GREY.shape).y.tolist() == ["b"]
    Path("pics/train.csv").rename("pics/labels.csv")
    with pytest.raises(ValueError, match="line 2: '1' could be"):
        read_training("pics", OPTIONS)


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


def test_a_photo_is_read_as_a_viewer_shows_it():
    # The tag for the resolution, 282, holds text in place of a fraction.
    tags = struct.pack("<H HHIHH HHI4s I", 2, 274, 3, 1, 6, 0, 282, 2, 3, b"72\0\0", 0)
    write("turned.jpg", np.rot90(GREY), quality=100, exif=b"Exif\0\0II*\0\x08\0\0\0" + tags)
    assert_allclose(image_files.open_image("turned.jpg"), GREY, atol=2)

    # This profile has red where sRGB has blue, and the reverse.
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = re.sub(b"[rb]XYZ", lambda tag: b"rXYZ" if tag[0] == b"bXYZ" else b"bXYZ", profile)
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "swap".encode("utf-16-be"))
    for content, colour in (swapped, [0, 0, 255]), (profile, [255, 0, 0]), (b"x", [255, 0, 0]):
        write("red.png", Image.new("RGB", (4, 4), "red"), icc_profile=content)
        assert_allclose(np.asarray(image_files.open_image("red.png"))[0, 0], colour, atol=2)

    write("scan.tif", GREY.astype(np.uint16) * 257)
    black_is_zero, white_is_zero = (struct.pack("<HHIH", 262, 3, 1, each) for each in (1, 0))
    Path("scan.tif").write_bytes(
        Path("scan.tif").read_bytes().replace(black_is_zero, white_is_zero)
    )
    assert_array_equal(image_files.open_image("scan.tif"), 255 - GREY)
    assert_array_equal(deep_pixels("scan.tif"), (255 - GREY).astype(int) * 257)


def test_a_folder_that_may_be_a_class_is_asked_about():
    for name in "None", "scratch", "dent":
        write(f"pics/{name}/1.png", GREY)
    with pytest.raises(ValueError, match="'None' in the folders of pics could be a class"):
        read_training("pics", OPTIONS)


def test_a_labelling_tools_export_finds_its_images_or_names_them():
    for number in range(2):
        write(f"pics/{number}.png", GREY)
    export = "annotator,choice,image,lead_time\n" + "1,{},/data/upload/1/5f3e9a0c-{}.png,2.5\n" * 2
    Path("pics/export.csv").write_text(export.format("a", 0, "b", 1))
    for source in "pics", "pics/export.csv":
        rows = read_training(source, ReadOptions(target="choice"))
        assert rows.y.tolist() == ["a", "b"] and rows.files == ["0.png", "1.png"]
    Path("pics/export.csv").write_text(export.format("a", 8, "b", 9))
    with pytest.warns(Note, match="5f3e9a0c-8.png"), pytest.raises(ValueError, match="no class"):
        read_training("pics", ReadOptions(target="choice"))
