"""Texts as numbers without a pretrained model, and the choice between ways to embed them."""
