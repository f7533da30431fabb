"""Configures Sphinx to build the manual as a site. `make docs` runs the build.

The source folder is the whole checkout, so that README.md and CHANGELOG.md are pages of the site and their links are
checked. A link to any other file of the checkout, such as a schema, becomes a download.
"""

import re
from pathlib import Path

from sphinx.application import Sphinx

project = "Concelier pipeline"
extensions = ["myst_parser"]
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md"]
# Sphinx would otherwise search the virtual environments and its own output.
exclude_patterns = [".*", "site"]

# Headings get the same anchors as on GitHub.
myst_heading_anchors = 6
# Smart quotes would turn the two hyphens of an option into a dash.
smartquotes = False
highlight_language = "text"
# Some JSON examples are shortened with "...", which the highlighter does not accept.
suppress_warnings = ["misc.highlighting_failure"]

html_theme = "furo"
html_title = project
html_copy_source = False
html_show_copyright = False

_LISTED_PAGE = re.compile(r"^- \[[^]]+\]\(([^)#]+)\.md\)", re.MULTILINE)


def add_navigation(app: Sphinx, docname: str, source: list[str]) -> None:
    """Builds the site's navigation from the lists of pages in index.md, so that the page stays plain Markdown.

    Each heading above a list becomes a caption. Sphinx warns of any page that no list has.
    """
    if docname != root_doc:
        return
    for section in re.split(r"^#+ ", source[0], flags=re.MULTILINE):
        if pages := _LISTED_PAGE.findall(section):
            caption = section.partition("\n")[0]
            source[0] += "\n".join(["", "```{toctree}", ":hidden:", f":caption: {caption}", "", *pages, "```", ""])


def add_front_page(app: Sphinx, error: Exception | None) -> None:
    """Writes an index.html at the top of the site, which leads to the manual's index."""
    redirect = f'<!doctype html><meta http-equiv="refresh" content="0; url={root_doc}.html">\n'
    Path(app.outdir, "index.html").write_text(redirect)


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_navigation)
    app.connect("build-finished", add_front_page)
