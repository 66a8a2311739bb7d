"""Give each member of an ensemble a fold of rows that it does not learn from."""

import torch
from torch import Tensor


def assign_folds(y: Tensor, n_folds: int) -> Tensor:
    """Deal the rows out class by class, so that folds are even in size and in classes."""
    shuffled = torch.randperm(len(y), device=y.device)
    by_class = shuffled[y[shuffled].argsort(stable=True)]
    return by_class.argsort() % n_folds


def has_classmate(y: Tensor) -> Tensor:
    """Mark the rows that can be held out: a class's only row is needed by every member."""
    return y.bincount()[y] > 1


def rows_to_learn(y: Tensor, folds: Tensor, n_folds: int) -> Tensor:
    """Return (members, rows). A member with fewer rows repeats some, to train in step."""
    spare = has_classmate(y)
    own = [torch.nonzero((folds != fold) | ~spare)[:, 0] for fold in range(n_folds)]
    longest = max(map(len, own))
    positions = [torch.randperm(len(rows), device=y.device).repeat(2)[:longest] for rows in own]
    return torch.stack([rows[chosen] for rows, chosen in zip(own, positions, strict=True)])
