"""The paper's four image sets, read from their original files."""

import gzip
import os
import tarfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pooch
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from skuq._utils.constraints import check_argument, one_of

Images = tuple[np.ndarray, np.ndarray]


def _read_idx(path: Path, n_dimensions: int) -> np.ndarray:
    content = gzip.decompress(path.read_bytes())
    if content[:4] != bytes([0, 0, 8, n_dimensions]):
        raise ValueError(f"{path.name} is not an IDX file of {n_dimensions} dimensions")
    shape = np.frombuffer(content, ">u4", n_dimensions, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * n_dimensions).reshape(shape).copy()


def _read_idx_pair(paths: list[Path], split: str) -> Images:
    return _read_idx(paths[0], 3), _read_idx(paths[1], 1)


def _read_cifar(paths: list[Path], split: str) -> Images:
    prefix = "data_batch_" if split == "train" else "test_batch"
    batches = {}
    with tarfile.open(paths[0], "r:gz") as archive:
        for member in archive:
            if Path(member.name).name.startswith(prefix) and (file := archive.extractfile(member)):
                batches[member.name] = np.frombuffer(file.read(), np.uint8).reshape(-1, 3073)
    records = np.concatenate([batches[name] for name in sorted(batches)])
    return records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), records[:, 0]


def _read_svhn(paths: list[Path], split: str) -> Images:
    content = loadmat(paths[0])
    return content["X"].transpose(3, 0, 1, 2), content["y"].ravel() % 10


@dataclass(frozen=True)
class Source:
    """Where a data set lives, each split's files with their MD5 sums, and how to read them."""

    url: str
    files: Mapping[str, Mapping[str, str]]
    read: Callable[[list[Path], str], Images]


def _idx_files(*md5: str) -> dict[str, dict[str, str]]:
    return {
        "train": {"train-images-idx3-ubyte.gz": md5[0], "train-labels-idx1-ubyte.gz": md5[1]},
        "test": {"t10k-images-idx3-ubyte.gz": md5[2], "t10k-labels-idx1-ubyte.gz": md5[3]},
    }


_CIFAR_ARCHIVE = {"cifar-10-binary.tar.gz": "c32a1d4ab5d03f1284b67883e8d87530"}
SOURCES = {
    "fashion-mnist": Source(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        _idx_files(
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
        _read_idx_pair,
    ),
    "mnist": Source(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        _idx_files(
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ),
        _read_idx_pair,
    ),
    "cifar10": Source(
        "https://www.cs.toronto.edu/~kriz/",
        {"train": _CIFAR_ARCHIVE, "test": _CIFAR_ARCHIVE},
        _read_cifar,
    ),
    "svhn": Source(
        "http://ufldl.stanford.edu/housenumbers/",
        {
            "train": {"train_32x32.mat": "e26dedcc434d2e4c54c9b2d4a06d8373"},
            "test": {"test_32x32.mat": "eb5a983be6a315427106f1b164d9cef3"},
        },
        _read_svhn,
    ),
}


def fetch_images(
    name: str,
    split: str = "train",
    *,
    data_home: str | os.PathLike[str] | None = None,
    download_if_missing: bool = True,
) -> Images:
    """Load one split of Fashion-MNIST, MNIST, CIFAR-10 or SVHN, downloading it once.

    A download must match its checksum. Files already in ``<data_home>/<name>/`` are used
    as they are, since distributions repack them.

    Parameters
    ----------
    name : {"fashion-mnist", "mnist", "cifar10", "svhn"}
        The data set. SVHN is for non-commercial use only.
    split : {"train", "test"}, default="train"
        Only this split's files are needed.
    data_home : path, default=None
        By default the environment variable ``SKUQ_DATA``, or else the user's cache folder.
    download_if_missing : bool, default=True
        If False, a missing file is an error.

    Returns
    -------
    X : ndarray of uint8
        Of shape (N, 28, 28) or (N, 32, 32, 3).
    y : ndarray of int
        Labels from 0 to 9.
    """
    check_argument("fetch_images", "name", name, one_of(*SOURCES))
    check_argument("fetch_images", "split", split, one_of("train", "test"))
    source = SOURCES[name]
    home = data_home or os.environ.get("SKUQ_DATA") or pooch.os_cache("skuq")
    folder = Path(home).expanduser() / name
    missing = {
        file: md5 for file, md5 in source.files[split].items() if not (folder / file).exists()
    }
    advice = f"Put {' and '.join(missing)} from {source.url} in {folder}."
    if missing and not download_if_missing:
        raise FileNotFoundError(f"The {split} split of {name} is missing. {advice}")
    for file, md5 in missing.items():
        _download(source.url + file, md5, folder / file, advice)
    paths = [folder / file for file in source.files[split]]
    try:
        X, y = source.read(paths, split)
        if len(X) != len(y):
            raise ValueError(f"{len(X)} images but {len(y)} labels")
    except (
        OSError,
        EOFError,
        KeyError,
        ValueError,
        zlib.error,
        tarfile.TarError,
        MatReadError,
    ) as error:
        raise ValueError(
            f"Cannot read {' or '.join(path.name for path in paths)} in {folder} ({error}). "
            "Delete the damaged file to download it again."
        ) from error
    return np.ascontiguousarray(X), y.astype(np.int64)


def _download(url: str, md5: str, path: Path, advice: str) -> None:
    try:
        pooch.retrieve(url, f"md5:{md5}", path.name, path.parent, progressbar=True)
    except OSError as error:
        raise OSError(f"Cannot download {url} ({type(error).__name__}). {advice}") from error
    except ValueError as error:
        raise OSError(f"The download of {url} does not match its checksum. {advice}") from error
