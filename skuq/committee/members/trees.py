"""A few decision trees for each fold. They find the thresholds that smooth members blur."""

import math

import numpy as np
from sklearn import config_context

from skuq._utils.parts import part
from skuq._utils.threads import side_by_side
from skuq.committee.crossfit import Member, OutOfFold, Output, Views
from skuq.sample.preparation import Sample

_TREES_PER_FOLD = 4
# A split tries this share of the columns, or of many columns this multiple of their root.
_SHARE_OF_THE_COLUMNS, _ROOTS_OF_THE_COLUMNS = 0.4, 2
_MOST_ROWS_OF_A_TREE = 500
_ROUNDING = 1e-12


@part
class Trees:
    """All trees' nodes end to end, as plain arrays that a model file can hold safely."""

    # (folds, trees per fold)
    roots: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray
    # (nodes, 2), with -1 at a leaf.
    children: np.ndarray
    labels: np.ndarray
    n_classes: int

    def output(self, views: Views, by_fold: bool) -> Output:
        votes = self.votes(views["columns"], self.roots)
        return Output(_scores(votes.mean(axis=0)), _scores(votes) if by_fold else None)

    def votes(self, rows: np.ndarray, roots: np.ndarray) -> np.ndarray:
        """Return (folds, rows, classes): the share of a fold's trees that name each class."""
        cells, children = rows.astype(np.float32).ravel(), self.children.ravel()
        leaves = np.repeat(roots.ravel(), len(rows))
        starts = np.tile(np.arange(len(rows)) * rows.shape[1], roots.size)
        walking = np.arange(len(leaves))
        while len(walking := walking[children[2 * leaves[walking]] >= 0]):
            nodes = leaves[walking]
            goes_right = cells[starts[walking] + self.columns[nodes]] > self.thresholds[nodes]
            leaves[walking] = children[2 * nodes + goes_right]
        ballots = np.arange(len(roots) * len(rows)).reshape(len(roots), 1, -1) * self.n_classes
        marks = ballots + self.labels[leaves].reshape(*roots.shape, -1)
        counts = np.bincount(marks.ravel(), minlength=ballots.size * self.n_classes)
        return counts.reshape(len(roots), len(rows), -1) / roots.shape[1]


def _scores(votes: np.ndarray) -> np.ndarray:
    return np.log(votes + 1 / votes.shape[-1])


def fit_trees(sample: Sample, views: Views) -> tuple[Member, OutOfFold]:
    from sklearn.tree import DecisionTreeRegressor  # Loading a model does not need it.

    folds, rows = sample.reference_folds, views["columns"].astype(np.float32)
    width, n_classes = rows.shape[1], int(folds.y.max()) + 1
    n_tried = math.ceil(min(_SHARE_OF_THE_COLUMNS * width, _ROOTS_OF_THE_COLUMNS * width**0.5))
    # Regression on these splits by Gini impurity, in a fraction of a classifier's time.
    indicators, class_sizes = np.eye(n_classes)[folds.y], np.bincount(folds.y)[folds.y]

    def grow(fold: int) -> list[DecisionTreeRegressor]:
        rng, learned, trees = np.random.RandomState([sample.seed, fold]), folds.learned(fold), []
        for _ in range(_TREES_PER_FOLD):
            # Random weights vary the trees as a bootstrap would, and cost few rows none of them.
            weights = rng.exponential(size=len(rows)) * learned / class_sizes
            weights[np.argsort(-weights)[_MOST_ROWS_OF_A_TREE:]] = 0
            tree = DecisionTreeRegressor(
                max_features=n_tried, min_impurity_decrease=_ROUNDING, random_state=rng
            )
            with config_context(skip_parameter_validation=True):
                trees.append(tree.fit(rows, indicators, weights, check_input=False))
        return trees

    grown = side_by_side(grow, range(folds.n_folds), len(rows))
    trees = [each.tree_ for of_a_fold in grown for each in of_a_fold]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum(sizes) - sizes
    children = np.vstack([np.column_stack([t.children_left, t.children_right]) for t in trees])
    member = Trees(
        roots.reshape(folds.n_folds, -1),
        np.concatenate([tree.feature for tree in trees]),
        np.concatenate([tree.threshold for tree in trees]),
        np.where(children < 0, -1, children + np.repeat(roots, sizes)[:, None]),
        np.concatenate([tree.value[..., 0].argmax(axis=1) for tree in trees]),
        n_classes,
    )
    return member, (
        lambda views, _, fold: Output(
            _scores(member.votes(views["columns"], member.roots[[fold]])[0])
        )
    )
