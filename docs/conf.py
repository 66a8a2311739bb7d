"""Sphinx's settings."""

import skuq

project = "skuq"
copyright = "2026, the skuq developers"
version = release = skuq.__version__

extensions = ["sphinx.ext.autosummary", "numpydoc", "sphinx_gallery.gen_gallery"]
exclude_patterns = ["_build", "_templates", "examples"]
templates_path = ["_templates"]
autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "gallery",
    "download_all_examples": False,
    "write_computation_times": False,
    "abort_on_example_error": True,
}

html_theme = "pydata_sphinx_theme"
html_title = "skuq"
html_show_sourcelink = False
html_sidebars = {"**": ["pages"]}
html_theme_options = {"navbar_center": []}
