"""Measures of a trained network itself."""

from skuq.diagnostics.spectra import CPSEResult, cpse

__all__ = ["CPSEResult", "cpse"]
