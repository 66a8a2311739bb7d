"""The paper's data sets, from a server on loopback that holds files in their formats."""

import dataclasses
import gzip
import hashlib
import io
import shutil
import tarfile
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

from skuq.datasets import fetch_images, paper
from tests.helpers import real_data

COLOUR = np.random.RandomState(0).randint(256, size=(10, 32, 32, 3), dtype=np.uint8)
GREY, LABELS = COLOUR[:, :28, :28, 0], np.arange(10, dtype=np.uint8)


def original_file(name):
    buffer = io.BytesIO()
    if "idx" in name:
        array = GREY if "images" in name else LABELS
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        return gzip.compress(header + array.tobytes())
    if name.endswith(".mat"):
        savemat(
            buffer, {"X": np.moveaxis(COLOUR, 0, 3), "y": np.where(LABELS, LABELS, 10)[:, None]}
        )
        return buffer.getvalue()
    records = np.column_stack([LABELS, np.moveaxis(COLOUR, 3, 1).reshape(10, -1)])
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        batches = {"data_batch_2": records[5:], "test_batch": records, "data_batch_1": records[:5]}
        for batch, rows in batches.items():
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{batch}.bin")
            member.size = rows.nbytes
            archive.addfile(member, io.BytesIO(rows.tobytes()))
    return buffer.getvalue()


@pytest.fixture
def server(monkeypatch):
    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *args):
            httpd.requests.append(self.path[1:])

    httpd = HTTPServer(("127.0.0.1", 0), Handler)
    httpd.requests = []
    for name, source in paper.SOURCES.items():
        for file in {file for files in source.files.values() for file in files}:
            if not Path(file).exists():
                Path(file).write_bytes(original_file(file))
        sums = {
            split: {file: hashlib.md5(Path(file).read_bytes()).hexdigest() for file in files}
            for split, files in source.files.items()
        }
        url = f"http://127.0.0.1:{httpd.server_port}/"
        monkeypatch.setitem(paper.SOURCES, name, dataclasses.replace(source, url=url, files=sums))
    threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
    yield httpd
    httpd.shutdown()
    httpd.server_close()


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize("name", paper.SOURCES)
def test_only_the_needed_split_is_downloaded_once(server, name, split):
    for _ in range(2):
        X, y = fetch_images(name, split)
        assert_array_equal(X, GREY if "mnist" in name else COLOUR, strict=True)
        assert_array_equal(y, LABELS)
    assert server.requests == list(paper.SOURCES[name].files[split])


def test_a_wrong_checksum_is_not_cached(server):
    Path("test_32x32.mat").write_bytes(b"something else")
    with pytest.raises(OSError, match="checksum"):
        fetch_images("svhn", "test", data_home="home")
    assert not list(Path("home/svhn").iterdir())


def test_offline_says_which_files_to_put_where(server, run):
    server.shutdown()
    server.server_close()
    error = run("study mnist --data-home home", status=1)
    assert "train-images-idx3-ubyte.gz and train-labels-idx1-ubyte.gz" in error
    assert str(Path("home/mnist")) in error
    for file in paper.SOURCES["mnist"].files["train"]:
        Path("home/mnist", file).write_bytes(gzip.compress(gzip.decompress(original_file(file)), 1))
    assert_array_equal(fetch_images("mnist", data_home="home")[0], GREY)
    Path("home/mnist", file).write_bytes(original_file(file)[:-9])
    with pytest.raises(ValueError, match="damaged"):
        fetch_images("mnist", data_home="home")


def test_the_papers_protocol_and_figures(server, run):
    options = "--spc 1 --trials 1 --epochs 1 --n-jobs 1 --methods duq gradient lowshot"
    run(f"study fashion-mnist --ood svhn {options} --out study")
    page = Path("study/report.html").read_text()
    assert page.count("standardize=False") == 2 and page.count("standardize=True") == 1
    assert len(Path("study/aggregations.csv").read_text().splitlines()) == 1 + 6


def test_the_real_mnist():
    shutil.copytree(real_data("mnist"), "home/mnist")
    X, y = fetch_images("mnist", "test", data_home="home", download_if_missing=False)
    assert X.shape == (10_000, 28, 28) and y[:5].tolist() == [7, 2, 1, 0, 4]
