"""Regenerate the figures of Valdenegro-Toro's study, arXiv:2111.09808."""
