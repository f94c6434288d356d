"""Plans, runs on the virtual clock and the analysis of stored measurements stay as they were pinned."""

import gzip
import json

import pytest

from tests.support import pins


@pytest.fixture(scope="module")
def pinned():
    return json.loads(gzip.decompress(pins.FILE.read_bytes()))


def leaves(value, path=""):
    if isinstance(value, list):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {path: value}
    return {key: leaf for name, item in value.items() for key, leaf in leaves(item, f"{path}/{name}").items()}


@pytest.mark.parametrize("name", pins.PINNED)
def test_no_figure_or_sentence_has_changed(pinned, name, without_html):
    expected = {
        path: pytest.approx(leaf, rel=1e-9) if isinstance(leaf, float) else leaf
        for path, leaf in leaves(pinned[name]).items()
    }
    assert leaves(pins.PINNED[name]()) == expected
