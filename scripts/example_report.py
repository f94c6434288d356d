"""Makes reports/example from a real run on MinIO behind a link that is too slow, and the README's picture of it."""

import os
import shutil
import tempfile
from pathlib import Path

from tests.support import servers
from tests.support.browser import Browser
from tests.support.command import Command
from tests.support.proxy import Proxy

EXAMPLE = Path(__file__).parent.parent / "reports/example"
LINK = 60e6


def main() -> None:
    servers.isolate_environment()
    with (
        tempfile.TemporaryDirectory() as folder,
        servers.start_minio(f"{folder}/server") as server,
        Proxy(server.url) as proxy,
    ):
        server.client.create_bucket(Bucket="iobench")
        os.environ["MINIO_ENDPOINT"] = proxy.url
        proxy.down.rate = proxy.up.rate = LINK
        shutil.copy(EXAMPLE / "slow-link.yaml", folder)
        print(Command(folder)("run", "slow-link.yaml", "--out", "result", expect=1).out)
        report = Path(shutil.copy(f"{folder}/result/report.html", EXAMPLE))
    with Browser() as browser:
        browser.open(report)
        (EXAMPLE / "report.png").write_bytes(browser.screenshot(1100, 1250))


if __name__ == "__main__":
    main()
