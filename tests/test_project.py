"""Docstrings against signatures, the direction of imports, and the contributors' example."""

import ast
import importlib
import inspect
from pathlib import Path

import pytest
from numpydoc.docscrape import NumpyDocString
from sklearn.utils.estimator_checks import check_estimator

import skuq
from tests import test_common
from tests.helpers import quick

ROOT = Path(__file__).parents[1]
PACKAGES = [
    "",
    ".metrics",
    ".model_selection",
    ".plot",
    ".preprocessing",
    ".diagnostics",
    ".datasets",
]
# Each part may import only those listed for it, and the private modules that hold no torch.
MAY_IMPORT = {
    "nn": set(),
    "training": {"nn"},
    "metrics": set(),
    "model_selection": {"metrics"},
    "plot": {"metrics", "model_selection"},
    "datasets": set(),
    "preprocessing": {"training"},
    "diagnostics": {"nn", "metrics", "plot"},
    "classification": {"nn", "training", "_base", "_methods"},
    "regression": {"nn", "training", "_base", "_methods"},
}


def public_callables():
    for package in PACKAGES:
        module = importlib.import_module(f"skuq{package}")
        for item in (getattr(module, name) for name in module.__all__):
            yield item
            if inspect.isclass(item):
                for name, method in inspect.getmembers(item, inspect.isroutine):
                    is_ours = str(getattr(method, "__module__", "")).startswith("skuq")
                    if is_ours and not name.startswith("_"):
                        yield method


def test_docstrings_list_the_signatures_parameters():
    for item in public_callables():
        doc = NumpyDocString(inspect.getdoc(item))
        entries = doc["Parameters"] or doc["Attributes"]
        documented = {name.strip(" *") for entry in entries for name in entry.name.split(",")}
        assert documented == set(inspect.signature(item).parameters) - {"self"}, item


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_imports_point_one_way(part):
    imported = {
        node.module.split(".")[1]
        for path in (Path(skuq.__file__).parent / part).glob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("skuq.")
    }
    restricted = {name for name in imported if name[0] != "_" or name in ("_base", "_methods")}
    assert restricted - {part} <= MAY_IMPORT[part]


def test_the_example_method_is_short_and_passes_the_common_checks(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs")
    cls = importlib.import_module("example_method").SmoothedClassifier
    assert len((ROOT / "docs" / "example_method.py").read_text().splitlines()) < 50
    check_estimator(quick(cls, max_epochs=10, lr=0.02), on_skip=None)
    for name, check in vars(test_common).items():
        # Worker processes cannot import the example.
        takes_a_class = name.startswith("test_") and list(inspect.signature(check).parameters) == [
            "cls"
        ]
        if takes_a_class and "parallel" not in name and "scikit_learn" not in name:
            check(cls)
