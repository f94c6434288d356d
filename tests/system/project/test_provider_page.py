"""The guide to choosing a provider, on a MinIO behind two different links."""

import re
import tempfile

import pytest
from pytest import approx

from tests.support import servers
from tests.support.browser import Browser
from tests.support.manual import GUIDES, on_stores, run_commands
from tests.support.needs import need_programs
from tests.support.proxy import Proxy


@pytest.mark.paced
@pytest.mark.timeout(600)
@pytest.mark.long
def test_the_guides_commands_rank_two_stores(iobench, tmp_path):
    need_programs("minio", "chromium")
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as folder,
        servers.start_minio(folder) as server,
        Proxy(server.url) as wide,
        Proxy(server.url) as narrow,
    ):
        server.client.create_bucket(Bucket="trial")
        wide.down.rate = wide.up.rate = 40e6
        narrow.down.rate = narrow.up.rate = 10e6
        printed = run_commands(on_stores(GUIDES["provider"], {"north": wide.url, "south": narrow.url}), tmp_path)
    assert re.findall(r"Verdict: (\w+)", printed) == ["Pass", "Fail", "Ranked"]

    north, south = iobench("rank", "south", "north", "--json").json["providers"]
    assert (north["name"], north["place"], south["place"]) == ("north", 1, 2)
    # Two GPUs take 16 MB/s, so south's link feeds 62.5% of that.
    assert (north["utilization"], south["utilization"]) == approx((1, 0.625), abs=0.04)
    # 1,024 GPUs make 20 GETs a second each.
    assert (
        north["metrics"]["job.storage_bill_per_day"]
        > 0.9 * 20_480 * 86_400 * 0.0004 / 1000
        > 10 * south["metrics"]["job.storage_bill_per_day"]
    )
    with Browser() as browser:
        page, printed = browser.open(tmp_path / "ranking.html"), browser.pdf()
    assert (page.console, page.requests, page.scripts, page.overflow) == ([], [], 0, 0)
    assert "north comes first" in page.text and printed.count(b"/Type /Page\n") == 1
    assert page.charts["costs"]["cut_off"] == page.charts["costs"]["crowded"] == []
