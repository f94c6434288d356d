"""Makes reports/example and the manual's pictures, from real runs on a MinIO behind throttled links."""

import os
import shutil
import tempfile
from pathlib import Path

from tests.support import servers
from tests.support.browser import Browser
from tests.support.command import Command
from tests.support.manual import GUIDES, code_in, on_stores, run_commands
from tests.support.paths import ROOT
from tests.support.proxy import Proxy

EXAMPLE, PICTURES = ROOT / "reports/example", ROOT / "docs/pictures"
WIDTH = 1000


def throttle(link: Proxy, rate: float) -> None:
    link.down.rate = link.up.rate = rate


def slow_link(folder: Path, link: Proxy) -> Path:
    throttle(link, 60e6)
    shutil.copy(EXAMPLE / "slow-link.yaml", folder)
    print(Command(folder)("run", "slow-link.yaml", "--out", "result", expect=1).out)
    return Path(shutil.copy(folder / "result/report.html", EXAMPLE))


def ranking(folder: Path, wide: Proxy, narrow: Proxy) -> Path:
    throttle(wide, 40e6)
    throttle(narrow, 10e6)
    run_commands(on_stores(GUIDES["provider"], {"north": wide.url, "south": narrow.url}), folder)
    return folder / "ranking.html"


def trend(folder: Path, link: Proxy) -> Path:
    writes_the_contract = code_in(GUIDES["keep-watch"], "sh")[0]
    run_commands(f"```sh\n{writes_the_contract}```", folder)
    for rate in (120e6, 120e6, 120e6, 60e6, 60e6):
        throttle(link, rate)
        Command(folder)("nightly", "contract.yaml", "--target", "minio", "--history", "nights", expect=None)
    return folder / "nights/trend.html"


def main() -> None:
    servers.isolate_environment()
    with (
        tempfile.TemporaryDirectory() as name,
        servers.start_minio(f"{name}/server") as server,
        Proxy(server.url) as link,
        Proxy(server.url) as other_link,
    ):
        for bucket in ("iobench", "trial"):
            server.client.create_bucket(Bucket=bucket)
        os.environ["MINIO_ENDPOINT"] = link.url
        folder = Path(name)
        # By picture, the page and how much of its height to show.
        pages = {
            "report": (slow_link(folder, link), 582),
            "ranking": (ranking(folder, link, other_link), 765),
            "trend": (trend(folder, link), 650),
        }
        with Browser() as browser:
            for picture, (page, height) in pages.items():
                browser.open(page)
                (PICTURES / f"{picture}.png").write_bytes(browser.screenshot(WIDTH, height))


if __name__ == "__main__":
    main()
