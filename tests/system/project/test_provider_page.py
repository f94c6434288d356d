"""The walk from a job to a ranking, as docs/provider.md has it, on two MinIOs behind different links."""

import contextlib
import re
import shlex
import tempfile

import pytest
from pytest import approx

from tests.support import servers
from tests.support.browser import Browser
from tests.support.needs import need_programs
from tests.support.paths import ROOT
from tests.support.proxy import Proxy

PAGE = (ROOT / "docs/provider.md").read_text()
LINKS = {"http://127.0.0.1:9001": 40e6, "http://127.0.0.1:9002": 10e6}


@pytest.fixture
def two_providers(tmp_path):
    """The page's files, with the endpoints of real servers."""
    need_programs("minio", "chromium")
    page = PAGE
    with contextlib.ExitStack() as running:
        for endpoint, rate in LINKS.items():
            folder = running.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm"))
            server = running.enter_context(servers.start_minio(folder))
            server.client.create_bucket(Bucket="trial")
            proxy = running.enter_context(Proxy(server.url))
            proxy.down.rate = proxy.up.rate = rate
            page = page.replace(endpoint, proxy.url)
        for name, text in re.findall(r"(?s)```yaml\n# (\S+)\n(.*?)```", page):
            (tmp_path / name).write_text(text)
        yield


@pytest.mark.paced
@pytest.mark.long
def test_the_pages_commands_rank_two_minios(iobench, tmp_path, two_providers):
    commands = [
        shlex.split(line) for block in re.findall(r"(?s)```bash\n(.*?)```", PAGE) for line in block.splitlines()
    ]
    outcomes = [iobench(*words[1:], expect=None) for words in commands]
    assert [outcome.code for outcome in outcomes] == [0, 0, 0, 0, 1, 0], [outcome.out for outcome in outcomes]
    shown_totals = re.search(r"(?s)```text\n(For 95.*?)```", PAGE)[1]
    assert " ".join(shown_totals.split()) in " ".join(outcomes[0].out.split())

    north, south = iobench("rank", "south", "north", "--json").json["providers"]
    assert (north["name"], north["place"], south["place"]) == ("north", 1, 2)
    # Two GPUs take 16 MB/s, so south's link feeds 62.5% of that.
    assert (north["utilization"], south["utilization"]) == approx((1, 0.625), abs=0.04)
    # 1,024 GPUs make 20 GETs a second each.
    assert (
        north["metrics"]["job.storage_bill_per_day"]
        > 0.9 * 20_480 * 86_400 * 0.0004 / 1000
        > 100 * south["metrics"]["job.storage_bill_per_day"]
    )
    with Browser() as browser:
        page, printed = browser.open(tmp_path / "ranking.html"), browser.pdf()
    assert (page.console, page.requests, page.scripts, page.overflow) == ([], [], 0, 0)
    assert "north comes first" in page.text and printed.count(b"/Type /Page\n") == 1
    assert page.charts["costs"]["cut_off"] == page.charts["costs"]["crowded"] == []
