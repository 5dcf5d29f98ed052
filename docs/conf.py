"""Sphinx's settings for the manual. The API reference is read from the installed package."""

from typing import Any

from sphinx.application import Sphinx

project = "stumpwise"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
templates_path = ["_templates"]
exclude_patterns = ["_templates"]

# Links such as `python.md#saving` then work both here and where the Markdown is read as it is.
myst_heading_anchors = 3
# Only dashes are typeset. Quotation marks stay as they are typed, since many are around code.
smartquotes_action = "D"

# Docstrings mark code with single backticks, and give the types of their parameters in words.
default_role = "literal"
autodoc_typehints = "none"
autodoc_member_order = "alphabetical"
napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]
toc_object_entries_show_parents = "hide"

html_theme = "pydata_sphinx_theme"
html_title = project
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_copyright = False
html_copy_source = False
html_sidebars: dict[str, list[str]] = {"index": []}
html_theme_options = {"show_toc_level": 2, "footer_start": [], "footer_end": []}

# scikit-learn's routing methods point into its own manual.
ROUTING_METHODS = {"get_metadata_routing", "set_fit_request", "set_score_request"}


def skip_member(_app: Sphinx, _kind: str, name: str, *_: Any) -> bool | None:
    # Fitted attributes, which end in an underscore, are listed in their class's docstring.
    return True if name in ROUTING_METHODS or name.endswith("_") else None


def setup(app: Sphinx) -> None:
    app.connect("autodoc-skip-member", skip_member)
