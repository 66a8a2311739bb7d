"""Uncertainty and decisions for models that are not skuq's."""
