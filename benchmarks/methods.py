"""The Laplace, SWAG, SNGP and evidential methods beside others, and regressors beyond their data.

The folder holds tables/*.csv and regression/*.csv, each with a column "target".
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import skuq
from benchmarks.lowshot import FEWEST_TEST_ROWS_PER_CLASS, MOST_CLASSES, MOST_TEST_ROWS, scores
from benchmarks.pairs import RESULTS, load_pair, make_parser, publish, spread, trials
from skuq._registry import METHODS
from skuq._utils.groups import rank_within
from skuq.metrics import interval_coverage, interval_score
from skuq.preprocessing import TableEncoder

CLASSIFIERS = "baseline", "ensemble", "laplace", "swag", "sngp", "evidential"
REGRESSORS = [name for name, method in METHODS.items() if method.regressor and name != "lowshot"]
FEWEST_TEST_ROWS, FEWEST_VALUES_OF_A_COLUMN = 25, 5
TRIAL_KEYS = "data", "method", "widens", "rows", "samples_per_class", "trial"


def classifiers(names, seed):
    flatten = FunctionTransformer(lambda rows: rows.reshape(len(rows), -1))
    linear = make_pipeline(flatten, StandardScaler(), LogisticRegression(max_iter=500))
    found = {name: getattr(skuq, METHODS[name].classifier) for name in CLASSIFIERS}
    models = {name: cls(random_state=seed) for name, cls in found.items()} | {"linear": linear}
    return {name: model for name, model in models.items() if name in names}


def read_tables(folder):
    for path in sorted(folder.glob("*.csv*")):
        table = pd.read_csv(path).dropna(subset="target").reset_index(drop=True)
        yield path.name.split(".")[0], table, table.pop("target").to_numpy()


def encoded(table, train, *others):
    encoder = TableEncoder().fit(table.iloc[train])
    return [np.asarray(encoder.transform(table.iloc[rows])) for rows in (train, *others)]


def tables(args, size=10):
    """The classes are equally common in training and in testing."""
    for name, table, y in read_tables(args.folder / "tables"):
        classes, counts = np.unique(y, return_counts=True)
        classes = classes[counts >= size + FEWEST_TEST_ROWS_PER_CLASS][:MOST_CLASSES]
        table, y = table[np.isin(y, classes)], np.searchsorted(classes, y[np.isin(y, classes)])
        for keys, train, seed in trials(y, [size], 5):
            rest = np.random.RandomState(seed).permutation(np.delete(np.arange(len(y)), train))
            per_class = min(np.bincount(y[rest]).min(), MOST_TEST_ROWS // len(classes))
            test = rest[rank_within(y[rest]) < per_class]
            X, X_test = encoded(table, train, test)
            for method, model in classifiers(args.methods, seed).items():
                found = scores(model.fit(X, y[train]), X_test, y[test], {})
                yield {"data": name, "method": method} | keys | found


def fashion(args):
    data = load_pair("fashion-mnist", args)
    test = spread(data.X_test, 1000), spread(data.y_test, 1000)
    unfamiliar = {"auc_test_ood": spread(data.X_ood, 1000)}
    for keys, train, seed in trials(data.y, [5, 10], 3):
        for method, model in classifiers(args.methods, seed).items():
            model.fit(data.X[train], data.y[train])
            yield {"method": method} | keys | scores(model, *test, unfamiliar)


def split_by_a_column(table, y, size, rng):
    """Train and test in the lower half of the most telling column, and test in its top fifth."""
    numbers = table.select_dtypes("number")
    numbers = numbers.loc[:, numbers.nunique() >= FEWEST_VALUES_OF_A_COLUMN]
    column = numbers.corrwith(pd.Series(y), method="spearman").abs().idxmax()
    order = np.lexsort([rng.random(len(y)), table[column]])
    low, top = rng.permutation(order[: len(y) // 2]), rng.permutation(order[-(len(y) // 5) :])
    train, rest = np.split(low, [min(size, len(low) - FEWEST_TEST_ROWS)])
    return train, rest[:MOST_TEST_ROWS], top[:MOST_TEST_ROWS]


def regressors(names, X, y, n_columns, seed):
    """Yield a name, whether the intervals widen, and a fitted model."""
    for name in (name for name in REGRESSORS if name in names):
        model = getattr(skuq, METHODS[name].regressor)(random_state=seed).fit(X, y)
        yield name, True, model
        # This is what widening=0 fits, without a second fit.
        model.widening_ = None
        yield name, False, model
    kernel = 1 * kernels.Matern(n_columns**0.5, nu=2.5) + kernels.WhiteKernel(0.1)
    process = make_pipeline(StandardScaler(), GaussianProcessRegressor(kernel, normalize_y=True))
    if "gaussian process" in names:
        yield "gaussian process", True, process.fit(X, y)


def beyond(args):
    for name, table, y in read_tables(args.folder / "regression"):
        for size, trial in [(size, trial) for size in (20, 50, 200) for trial in range(2)]:
            train, *tests = split_by_a_column(table, y, size, np.random.RandomState([size, trial]))
            X, *others = encoded(table, train, *tests)
            fitted = regressors(args.methods, X, y[train], table.shape[1], trial)
            for method, widens, model in fitted:
                row = {"data": name, "method": method, "widens": widens, "rows": size}
                for place, rows, X_test in zip(("inside", "beyond"), tests, others, strict=True):
                    mean, std = model.predict(X_test, return_std=True)
                    ends = mean[:, None] + np.outer(std, [-1.645, 1.645])
                    row[f"coverage_{place}"] = interval_coverage(y[rows], ends)
                    row[f"score_{place}"] = interval_score(y[rows], ends) / y.std()
                yield row | {"trial": trial}


def replace_trials(name, rows):
    """Publish these methods' trials, and keep the published ones of the others."""
    new, old = pd.DataFrame(rows), pd.read_csv(RESULTS / f"{name}.csv")
    keys = [key for key in TRIAL_KEYS if key in new]
    # Each trial keeps its place in the file.
    table = pd.concat([old, new]).groupby(keys, sort=False, as_index=False).last(skipna=False)
    publish(name, table[new.columns])


if __name__ == "__main__":
    parts = {each.__name__: each for each in (tables, fashion, beyond)}
    parser = make_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts), help=" ".join(parts))
    names = sorted({*CLASSIFIERS, *REGRESSORS, "linear", "gaussian process"})
    parser.add_argument("--methods", nargs="+", choices=names, default=names, help="default: all")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts:
        if rows := list(parts[part](arguments)):
            replace_trials(f"methods/{part}", rows)
