"""Table formats keep replaced files beside the live ones. iobench reads only Delta's log, and refuses the others."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from iobench.base.errors import InputError
from iobench.engine.io.connection import Connection
from iobench.engine.io.payload import Blob
from iobench.patterns.datasets.above import first_page, from_the_top, path_of_root

DELTA_LOG = "_delta_log"
_ICEBERG_LOG = "metadata"
_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_OF_ICEBERG = re.compile(r"(?i)\.(parquet|orc|avro)$")
# A warehouse has many tables, and a few show whether they are Iceberg's.
_MOST_GUESSES = 8


class _Table(NamedTuple):
    name: str
    # The folder of its log, and a name that is always in there.
    log: str | None
    in_log: str | None
    # The end of a data file's path, where no other format's looks so.
    data_file: str | None


_TABLES = (
    _Table("an Iceberg table", _ICEBERG_LOG, r".*\.metadata\.json(\.gz)?|snap-.*\.avro|.*-m\d+\.avro", None),
    _Table("a Hudi table", ".hoodie", r".+", rf"{_UUID}-\d+_\d+-\d+-\d+_\d{{14,17}}\.(parquet|orc)"),
    _Table("a Paimon table", "snapshot", r"snapshot-\d+", rf"bucket-\d+/data-{_UUID}-\d+\.\w+"),
    _Table("a Lance table", "_versions", r".*\.manifest", r"data/[^/]+\.lance"),
    _Table("a Spark stream's table", "_spark_metadata", r"\d+(\.compact)?", None),
    _Table("a DuckLake table", None, None, rf"ducklake-{_UUID}(-delete)?\.parquet"),
    _Table("a Hive ACID table", None, None, r"(base|(delete_)?delta_\d{7,})_\d{7,}[^/]*/bucket_\d+[^/]*"),
)
LOGS = {DELTA_LOG, *(table.log for table in _TABLES if table.log)}
_BY_LOG = {table.log: table for table in _TABLES}
_DATA_FILES = "|".join(f"(?P<t{at}>{one.data_file})$" for at, one in enumerate(_TABLES) if one.data_file)
# With the slash outside the choices, a search looks only where a name begins.
_DATA_FILE = re.compile(f"/(?:{_DATA_FILES})")


def delta_tables(logs: set[str]) -> set[str]:
    return {log.removesuffix(DELTA_LOG) for log in logs if log.endswith(DELTA_LOG)}


def _refusal(file: Blob, table: _Table) -> InputError:
    return InputError(
        f"{file.key} is in {table.name}, and iobench cannot tell its live files from replaced ones. Ask the table's "
        "own library for the live files and list them in dataset.url, or export the table to plain Parquet"
    )


def _logs_beside_data(root: str, files: list[Blob]) -> Iterator[str]:
    """Iceberg's data is in `data`, so a URL may begin below the table's folder."""
    seen = set()
    for key in filter(_OF_ICEBERG.search, (file.key for file in files)):
        table, found, _ = f"/{root}{key}".rpartition("/data/")
        if found and table not in seen:
            seen.add(table)
            yield f"{table}/{_ICEBERG_LOG}".removeprefix("/")


async def refuse_tables(connection: Connection, files: list[Blob], logs: set[str]) -> None:
    # Delta may write Iceberg's log beside its own.
    root, readable = path_of_root(connection), tuple(delta_tables(logs))
    files = [file for file in files if not file.key.startswith(readable)]
    for file in files:
        if (match := _DATA_FILE.search(f"/{root}{file.key}")) and match.lastgroup:
            raise _refusal(file, _TABLES[int(match.lastgroup[1:])])
    suspects = {root + log for log in logs if not log.endswith(DELTA_LOG)}
    suspects.update(islice(_logs_beside_data(root, files), _MOST_GUESSES))
    if not suspects:
        return
    async with from_the_top(connection) as top:
        for log in sorted(suspects):
            name = log.rpartition("/")[2]
            table, listing = _BY_LOG[name], await first_page(top, f"{log}/")
            if any(re.fullmatch(table.in_log or "", entry) for entry in [*listing.objects, *listing.folders]):
                inside = (file for file in files if (root + file.key).startswith(log.removesuffix(name)))
                if first := next(inside, None):
                    raise _refusal(first, table)
