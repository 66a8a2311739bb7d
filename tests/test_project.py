"""Docstrings against signatures, the direction of imports, and the contributors' example."""

import ast
import graphlib
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
from numpydoc.docscrape import NumpyDocString
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import skuq
import skuq.base
from skuq._registry import METHODS
from skuq.model_selection import low_shot_curve
from tests import test_common
from tests.helpers import blobs, quick

ROOT = Path(__file__).parents[1]
PACKAGES = [
    "",
    ".metrics",
    ".model_selection",
    ".plot",
    ".preprocessing",
    ".diagnostics",
    ".datasets",
    ".base",
    ".heldout",
    ".explanation",
    ".report",
]
SOURCE = Path(skuq.__file__).parent
# What each part may import, besides itself, _utils and _registry. "skuq" is the top level.
MAY_IMPORT = {
    "_utils": set(),
    "_registry": set(),
    "nn": set(),
    "novelty": set(),
    "metrics": set(),
    "datasets": set(),
    "training": {"nn"},
    "base": {"training", "nn", "preprocessing"},
    "methods": {"base", "training", "nn"},
    "preprocessing": {"training"},
    "sample": {"preprocessing"},
    "committee": {"sample", "novelty", "preprocessing", "base", "training", "nn"},
    "heldout": {"committee", "sample", "novelty", "metrics"},
    "explanation": {"heldout", "committee", "sample", "preprocessing", "novelty"},
    "active": {"heldout", "committee", "sample"},
    "estimators": {
        "active",
        "metrics",
        "preprocessing",
        "explanation",
        "heldout",
        "committee",
        "sample",
        "novelty",
        "training",
    },
    "model_selection": {"metrics"},
    "audit": {"skuq", "model_selection", "metrics", "preprocessing"},
    "plot": {"model_selection", "metrics"},
    "diagnostics": {"plot", "metrics", "nn"},
    "io": {"datasets"},
    "persistence": {
        "skuq",
        "io",
        "committee",
        "sample",
        "novelty",
        "heldout",
        "metrics",
        "model_selection",
        "preprocessing",
        "base",
        "training",
    },
    "study": {
        "report",
        "skuq",
        "persistence",
        "io",
        "model_selection",
        "plot",
        "datasets",
        "preprocessing",
        "base",
        "training",
        "nn",
    },
    "report": {"skuq", "audit", "explanation", "io", "plot", "metrics"},
    "cli": {
        "report",
        "audit",
        "active",
        "heldout",
        "novelty",
        "model_selection",
        "skuq",
        "study",
        "io",
        "persistence",
        "datasets",
        "preprocessing",
        "metrics",
        "training",
    },
    "__main__": {"cli"},
}


def public_callables():
    for package in PACKAGES:
        module = importlib.import_module(f"skuq{package}")
        for item in (getattr(module, name) for name in module.__all__):
            if item is skuq.Note or not (inspect.isclass(item) or inspect.isfunction(item)):
                continue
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


def imported_parts(path):
    """Yield the part of skuq behind each import in a file, in any form and at any depth."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        for package, part, *_ in (f"{name}.".split(".") for name in names):
            if package == "skuq":
                yield part if part in MAY_IMPORT else "skuq"


@pytest.mark.parametrize(
    "part",
    sorted(
        path.stem
        for path in SOURCE.glob("*")
        if path.suffix == ".py" or (path / "__init__.py").exists()
    ),
)
def test_imports_point_one_way(part):
    if part == "__init__":
        script = "import skuq, sys; sys.exit(bool({'torch', 'sklearn'} & set(sys.modules)))"
        subprocess.run([sys.executable, "-c", script], check=True)
        return
    files = [*SOURCE.glob(f"{part}/**/*.py"), *SOURCE.glob(f"{part}.py")]
    imported = {name for path in files for name in imported_parts(path)}
    assert imported - {part, "_utils", "_registry"} <= MAY_IMPORT[part]


def test_no_modules_import_each_other():
    """Imports inside functions count too."""
    order = list(graphlib.TopologicalSorter(import_graph(SOURCE)).static_order())
    assert order.index("skuq.heldout.stacking") < order.index("skuq.estimators.posthoc")


def test_a_cycle_through_a_function_would_be_found():
    Path("skuq").mkdir()
    Path("skuq/a.py").write_text("from skuq import b")
    Path("skuq/b.py").write_text("def late():\n    import skuq.a")
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(import_graph(Path("skuq"))).prepare()


def import_graph(source):
    files = {
        ".".join(path.relative_to(source.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in source.rglob("*.py")
    }

    def imported(node):
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            return
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in files else node.module for name in names)
        for child in ast.iter_child_nodes(node):
            yield from imported(child)

    return {
        name: set(imported(ast.parse(path.read_text(encoding="utf-8"))))
        for name, path in files.items()
    }


@pytest.mark.parametrize(
    "name", [kind + task for kind in ("LowShot", "PostHoc") for task in ("Classifier", "Regressor")]
)
def test_a_committee_estimator_has_few_ancestors(name):
    assert len([each for each in getattr(skuq, name).__mro__[1:] if "skuq" in each.__module__]) <= 3


def test_a_small_table_needs_no_torch_in_python_or_in_the_commands():
    script = """
import sys, numpy as np, pandas as pd, skuq
from skuq.cli import main
table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("abc"))
gaps = table.assign(a=np.nan)
for model, y in (skuq.LowShotClassifier(), table.a > 0), (skuq.LowShotRegressor(), table.a):
    skuq.save(model.fit(table, y), "model")
    skuq.load("model").explain(gaps)
table.assign(kind=np.where(table.a > 0, "up", "down")).to_csv("in.csv", index=False)
gaps.to_csv("new.csv", index=False)
for command in (
    "fit in.csv --target kind --out model --report report.html",
    "predict model new.csv --out out.csv",
    "suggest model new.csv --n 3 --out next.csv",
    "suggest new.csv --n 3 --out first.csv",
    "audit new.csv --out audit",
):
    assert main(command.split()) == 0
sys.exit("torch" in sys.modules)
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True)


def test_posthoc_around_a_scikit_learn_model_imports_no_torch():
    script = """
import sys, pandas, skuq
from sklearn.linear_model import LogisticRegression, Ridge
X, y = pandas.DataFrame({"a": [0.1, 0.5, 0.2, 0.9, 0.4, 0.8]}), [0, 1, 0, 1, 0, 1]
for model in skuq.PostHocClassifier(LogisticRegression()), skuq.PostHocRegressor(Ridge()):
    skuq.predict_decisions(model.fit(X, y), X)
sys.exit("torch" in sys.modules)
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True)


def test_every_method_file_is_in_the_registry_and_the_api_reference():
    files = {f"methods.{path.stem}" for path in SOURCE.glob("methods/[!_]*.py")}
    assert files <= {method.module for method in METHODS.values()}
    listed = set((ROOT / "docs" / "api.rst").read_text(encoding="utf-8").split())
    assert set(skuq.__all__) <= listed


def test_the_manual_describes_hooks_that_exist():
    page = (ROOT / "docs" / "extending.rst").read_text(encoding="utf-8")
    hooks = set(re.findall(r"``(_[a-z_]+)\(", page))
    assert len(hooks) > 5
    assert all(inspect.getdoc(getattr(skuq.base.NetworkRegressor, name)) for name in hooks)


@pytest.fixture
def cls(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs")
    return importlib.import_module("example_method").SmoothedClassifier


def test_the_example_method_needs_only_public_names():
    tree = ast.parse((ROOT / "docs" / "example_method.py").read_text(encoding="utf-8"))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    (ours,) = (node for node in imports if node.module.startswith("skuq"))
    assert ours.module == "skuq.base"
    assert {alias.name for alias in ours.names} <= set(skuq.base.__all__)


def test_the_example_method_reaches_its_smoothed_targets(cls):
    X, y = blobs()
    model = quick(cls, smoothing=0.3, max_epochs=150, lr=0.01).fit(X, y)
    assert model.predict_proba(X).max(axis=1).mean() == pytest.approx(0.8, abs=0.02)


def test_the_example_method_joins_a_curve_and_is_saved_and_loaded(cls):
    X, y = blobs()
    table = low_shot_curve(
        quick(cls, max_epochs=40, lr=0.01), X, y, samples_per_class=3, n_trials=2, random_state=0
    )
    assert table["method"].tolist() == ["SmoothedClassifier"] * 2
    assert table["accuracy"].min() > 0.8
    model = make_pipeline(quick(cls, smoothing=0.3)).fit(X, y)
    skuq.save(model, "model")
    with pytest.raises(ValueError, match=r"classes=\[SmoothedClassifier\]"):
        skuq.load("model")
    loaded = skuq.load("model", classes=[cls])
    assert loaded[0].smoothing == 0.3
    assert (loaded.predict_proba(X) == model.predict_proba(X)).all()


def test_an_outside_class_is_never_taken_for_skuqs_of_the_same_name():
    namesake = type("BaselineClassifier", (skuq.BaselineClassifier,), {})
    skuq.save(quick(namesake).fit(*blobs()), "model")
    with pytest.raises(ValueError, match="classes="):
        skuq.load("model")
    assert type(skuq.load("model", classes=[namesake])) is namesake


def test_the_example_method_passes_the_common_checks(cls):
    check_estimator(quick(cls, max_epochs=10, lr=0.02), on_skip=None)
    for name, check in vars(test_common).items():
        # Worker processes cannot import the example.
        takes_a_class = name.startswith("test_") and list(inspect.signature(check).parameters) == [
            "cls"
        ]
        if takes_a_class and "parallel" not in name and "scikit_learn" not in name:
            check(cls)
