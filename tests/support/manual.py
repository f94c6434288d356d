"""The manual's pages, and the blocks of code in them."""

import re

import pytest

from tests.support.paths import ROOT

PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
README = PAGES[ROOT / "README.md"]
SCRIPT, *PLUGIN_EXCERPTS = re.findall(r"(?s)```python\n(.*?)```", PAGES[ROOT / "docs/architecture.md"])


def blocks(language):
    found = [
        (path.stem, text) for path, page in PAGES.items() for text in re.findall(f"(?s)```{language}\n(.*?)```", page)
    ]
    return [pytest.param(text, id=name) for name, text in found]
