"""Decisions from held-out scores. Plain NumPy, with no knowledge of networks."""

from skuq.heldout.assessment import Assessment
from skuq.heldout.decisions import Decisions

__all__ = ["Assessment", "Decisions"]
