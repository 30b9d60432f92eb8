"""Sphinx's settings. Build the manual with `make docs`."""

import inspect
import re
import tomllib
from annotationlib import Format
from pathlib import Path

_package = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text(encoding="utf-8"))["project"]

project = _package["name"]
release = _package["version"]

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_argparse_cli"]

# The table of contents has a file of its own, so that index.md stays plain Markdown.
root_doc = "contents"
myst_heading_anchors = 3
smartquotes = False  # they would turn the two hyphens of an option into a dash
highlight_language = "none"

default_role = "code"  # docstrings quote code in single backticks, as Markdown does
autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give the types in words
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]  # which allows several names on one line
toc_object_entries_show_parents = "hide"

html_title = f"{project} {release}"
html_show_copyright = False
html_theme_options = {"page_width": "1200px", "sidebar_width": "280px", "body_max_width": "none"}


def _keep_bars(app, what, name, obj, options, lines):
    """Docstrings write a norm as |x|, which reStructuredText would take for a substitution."""
    lines[:] = [re.sub(r"\|(?=\S)|(?<=\S)\|", "\N{DIVIDES}", line) for line in lines]


def _show_init(app, what, name, obj, options, shown, returns):
    """For a class with a catch-all `__new__`, autodoc would show that and hide the settings."""
    if what == "class" and inspect.isfunction(obj.__init__):
        _, *settings = inspect.signature(obj.__init__, annotation_format=Format.STRING).parameters.values()
        return str(inspect.Signature([each.replace(annotation=each.empty) for each in settings])), None
    return None


def setup(app):
    app.connect("autodoc-process-signature", _show_init)
    app.connect("autodoc-process-docstring", _keep_bars)
