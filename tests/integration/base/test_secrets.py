"""Secrets reach no file of a result."""

import gzip
from pathlib import Path

import pyarrow.parquet

from tests.support.files import sets

# Too short to be remembered, so each place must hide it by its position alone.
SECRET = "hunter2"


def test_a_result_folder_holds_no_secret(iobench, tmp_path):
    target = {"url": f"memory://id:{SECRET}@host/a?sig={SECRET}", "options": {"password": SECRET}}
    pattern = {"pattern": "checkpoint", "size_per_gpu": "64KiB", "count": 1, "interval": 0, "processes": 1}
    outcome = iobench.run(
        pattern | {"target": target}, "--out", "out", "--verbose", *sets(f"target.options.other={SECRET}")
    )
    assert SECRET not in outcome.out + outcome.err
    files = list((tmp_path / "out").iterdir())
    readers = {
        ".parquet": lambda path: str(pyarrow.parquet.read_table(path).to_pydict()),
        ".gz": lambda path: gzip.decompress(path.read_bytes()).decode(),
    }
    assert {".json", ".html", ".log", *readers} == {path.suffix for path in files}
    for path in files:
        assert SECRET not in readers.get(path.suffix, Path.read_text)(path), path.name
