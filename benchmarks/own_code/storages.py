"""The storage of one case, with its dataset."""

import contextlib
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support import formats, namespaces, servers
from tests.support.proxy import Proxy

_TO_LANCE = (
    "import sys, lance, pyarrow.parquet; lance.write_dataset(pyarrow.parquet.read_table(sys.argv[1]), sys.argv[2])"
)


class Storage(NamedTuple):
    """One of S3, disk and MooseFS. Rates are in bytes or requests a second."""

    kind: str
    rate: float | None = None
    delay: float = 0.0
    stream_rate: float | None = None
    request_rate: float | None = None

    def __str__(self):
        limits = [
            self.rate and f"{self.rate / 1e6:g} MB/s",
            self.delay and f"{1000 * self.delay:g} ms",
            self.stream_rate and f"{self.stream_rate / 1e6:g} MB/s a stream",
            self.request_rate and f"{self.request_rate:g} requests a second",
        ]
        return ", ".join(filter(None, [self.kind, *limits]))


class Opened(NamedTuple):
    url: str
    endpoint: str
    data: str | None


def _write(form, folder, shape, python):
    if form != "lance":
        return formats.written({"files": formats.write_files, "parquet": formats.write_parquet}[form], folder, shape)
    with tempfile.TemporaryDirectory() as scratch:
        parquet = formats.written(formats.write_parquet, Path(scratch, "rows"), shape)
        subprocess.run([python, "-c", _TO_LANCE, parquet, folder], check=True, capture_output=True)
    return folder


@contextlib.contextmanager
def opened(storage, form, shape, python):
    with contextlib.ExitStack() as stack:
        folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(dir=None if storage.kind == "disk" else "/dev/shm"))
        )
        if storage.kind == "MooseFS":
            folder, _ = stack.enter_context(namespaces.moosefs(folder, rate=storage.rate))
        data = form and _write(form, folder / "data", shape, python)
        if storage.kind != "S3":
            yield Opened(str(folder), "http://127.0.0.1:9", data and str(data))
            return
        server = stack.enter_context(servers.start_minio(folder / "store"))
        bucket, proxy = server.new_bucket(), stack.enter_context(Proxy(server.url))
        proxy.down.rate = proxy.up.rate = storage.rate
        proxy.stream_rate = proxy.upload_rate = storage.stream_rate
        proxy.delay, proxy.requests.rate = storage.delay, storage.request_rate
        yield Opened(f"s3://{bucket.name}", proxy.url, data and formats.upload(bucket, data, "data"))
