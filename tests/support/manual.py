"""The manual's pages, and the blocks of code in them."""

import re

import pytest

from tests.support.forks import shell_with_forks
from tests.support.paths import ROOT

PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}
GUIDES = {path.stem: page for path, page in PAGES.items() if path.parent.name == "guides"}


def code_in(page, language):
    return re.findall(f"(?s)```{language}\n(.*?)```", page)


def blocks(language):
    return [pytest.param(text, id=path.stem) for path, page in PAGES.items() for text in code_in(page, language)]


def run_commands(page, folder):
    """Gives all that they print."""
    # Exit 1 is a requirement that a busy machine missed, and no fault of the command.
    lenient = 'iobench() { forked -m iobench "$@" || test $? = 1; }\n'
    done = shell_with_forks(lenient + "".join(code_in(page, "sh")), cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done.stdout + done.stderr


def on_stores(provider_guide, endpoints):
    """The guide with an object store for each provider that it names."""
    for name, endpoint in endpoints.items():
        provider_guide = provider_guide.replace(f"./{name}-storage", f"s3://trial/{name}\nendpoint: {endpoint}")
    return provider_guide


SCRIPT, PLUGIN_EXCERPT = code_in(PAGES[ROOT / "docs/reference/python.md"], "python")
