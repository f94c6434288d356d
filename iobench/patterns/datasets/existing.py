"""A dataset that exists: a file per sample, WebDataset tar shards or Parquet. It is only ever read."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from iobench.base.errors import InputError
from iobench.base.units import ceil_div
from iobench.base.urls import scheme_of
from iobench.engine.connection import Connection
from iobench.engine.payload import Blob
from iobench.engine.permutation import Permutation
from iobench.engine.runtime import for_each
from iobench.engine.storage import Range
from iobench.engine.target_registry import target_at
from iobench.engine.target_spec import TargetSpec
from iobench.patterns.datasets import scanning
from iobench.patterns.datasets.shards import Piece, Shards, split
from iobench.patterns.datasets.spec import DatasetSpec

MOST_FILES = 20_000_000
_AT_ONCE = 16
_GLOB = re.compile(r"[*?\[]")
_EXTENSIONS = {"parquet": (".parquet", ".parq", ".pq"), "tar": (".tar",)}
_NOT_DATA = re.compile(r"(?i)(readme|license)(\.\w+)?$|.*(\.crc|_\$folder\$)$")


def _root_and_glob(url: str) -> tuple[str, str]:
    """The folder to open, and the name or glob inside it. A bucket or a server is always in the first."""
    fixed = 3 if "://" in url else 1
    parts = url.split("/")
    cut = next((at for at in range(fixed, len(parts)) if _GLOB.search(parts[at])), max(fixed, len(parts) - 1))
    return "/".join(parts[:cut]) or "/", "/".join(parts[cut:])


def target_for(url: str, target: TargetSpec) -> TargetSpec:
    """The dataset is reached with the target's settings where both are the same kind of storage."""
    root = _root_and_glob(url)[0]
    if scheme_of(root) == target.scheme:
        return target.model_copy(update={"url": root})
    try:
        return target_at(root, cache=target.cache, **target.patience)
    except ValidationError as error:
        raise InputError(f"dataset.url: {error.errors()[0]['ctx']['error']}") from None


def _is_hidden(name: str) -> bool:
    return not name or name[0] in "._"


class _Search:
    """Finds the files that match a glob. It follows links, but enters no folder twice and none above itself."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._entered: set[tuple[str, int]] = set()
        self.found: dict[str, int | None] = {}

    async def real_path(self, path: str) -> str:
        spec = self._connection.spec
        if spec.scheme != "file":
            return path
        return await self._connection.runtime.threads.run(lambda: os.path.realpath(path), spec.timeout, spec.label)

    async def _holds(self, folder: str, name: str) -> bool:
        """Brackets are part of a name, and no glob, where that very name exists."""
        return any(
            [name in page.objects or name in page.folders async for page in self._connection.pages(folder, name)]
        )

    async def walk(self, folder: str, real: str, glob: list[str]) -> None:
        """Add the files under `folder` that match the parts of a glob. No parts match everything."""
        if (real, len(glob)) in self._entered:
            return
        self._entered.add((real, len(glob)))
        if glob[:1] == ["**"] and glob[1:]:
            await self.walk(folder, real, glob[1:])
        wanted = glob[0] if glob else "*"
        matches: Callable[[str], bool] = partial(fnmatchcase, pat=wanted)
        if "[" in wanted and await self._holds(folder, wanted):
            matches = wanted.__eq__
        async for page in self._connection.pages(folder, _GLOB.split(wanted)[0]):
            candidates = page.objects if len(glob) <= 1 else {}
            for name, size in candidates.items():
                if name == wanted or (matches(name) and not _is_hidden(name) and not _NOT_DATA.match(name)):
                    self.found[folder + name] = size
            if len(self.found) > MOST_FILES:
                raise InputError(f"the dataset has over {MOST_FILES:,} files; choose a part of it with a glob")
            for name in page.folders + page.links:
                if name == wanted or (matches(name) and not _is_hidden(name)):
                    self.found.pop(folder + name, None)
                    inner = await self.real_path(f"{real}/{name}") if name in page.links else f"{real}/{name}"
                    if name == wanted or not f"{real}/".startswith(f"{inner.rstrip('/')}/"):
                        await self.walk(f"{folder}{name}/", inner, glob if wanted == "**" else glob[1:])


async def _list_files(url: str, connection: Connection) -> list[Blob]:
    glob, search = _root_and_glob(url)[1], _Search(connection)
    await search.walk("", await search.real_path(connection.spec.url), glob.split("/") if glob else [])
    found = search.found

    async def look_up(key: str) -> None:
        found[key] = await connection.call(lambda: connection.target.size(key))

    await for_each([key for key, size in found.items() if size is None], look_up, _AT_ONCE)
    return [Blob(key, size) for key, size in sorted(found.items()) if size]


def _detect_format(files: list[Blob]) -> str:
    """The format that holds most of the bytes, so that an index or a card beside the shards does not count."""
    total = sum(file.size for file in files)
    for name, extensions in _EXTENSIONS.items():
        if 2 * sum(file.size for file in files if file.key.lower().endswith(extensions)) > total:
            return name
    return "raw"


async def index(spec: DatasetSpec, connection: Connection, order: str) -> Shards:
    assert spec.url
    files = await _list_files(spec.url, connection)
    if not files:
        raise InputError(f"dataset.url, {spec.url}, matches no file with data in it; check the path")
    format_ = spec.format or _detect_format(files)
    files = [file for file in files if file.key.lower().endswith(_EXTENSIONS.get(format_, ""))] or files
    if spec.columns and format_ != "parquet":
        raise InputError(f"dataset.columns applies to Parquet, but the files are {format_}; remove the key")
    if format_ == "parquet":
        if order == "random-samples":
            raise InputError("Parquet is read by row group, not by sample; set order to shuffled-shards")
        footers = await scanning.read_footers(connection, files, spec.columns)
        files = [file for file in files if footers[file.key].rows]
        return ExistingParquet(files, [footers[file.key] for file in files])
    note = "Sample boundaries inside a file are taken to be evenly spaced."
    if spec.samples_per_shard:
        counts = [min(spec.samples_per_shard, file.size) for file in files]
    elif spec.sample_size:
        counts = [max(1, round(file.size / spec.sample_size)) for file in files]
    elif format_ == "tar":
        counts, estimated = await scanning.count_tar_samples(connection, files)
        if estimated:
            note += " Their number is estimated from the start of a few shards."
    else:
        counts, note = [1] * len(files), ""
    shards = ExistingShards([file for file, n in zip(files, counts, strict=True) if n], [n for n in counts if n])
    shards.assumptions = [note] if note else []
    return shards


@lru_cache(maxsize=4)
def _samples_before(data: "ExistingShards", order: Permutation | None) -> NDArray[np.int64]:
    counts = data.counts if order is None else data.counts[order.between(0, data.count)]
    return np.concatenate([[0], np.cumsum(counts)])


class ExistingShards(Shards):
    def __init__(self, files: list[Blob], counts: list[int]) -> None:
        self._keys = [file.key for file in files]
        self._sizes = np.array([file.size for file in files], dtype=np.int64)
        self.counts = np.array(counts, dtype=np.int64)
        self.count, self.samples, self.total_bytes = len(files), sum(counts), int(self._sizes.sum())
        self.sample_bytes = self.total_bytes / max(1, self.samples)
        self.largest_sample = int((self._sizes // self.counts).max(initial=0)) + 1

    def blob(self, index: int) -> Blob:
        return Blob(self._keys[index], int(self._sizes[index]))

    def samples_in(self, shard: int) -> int:
        return int(self.counts[shard])

    def locate(self, order: Permutation | None, position: int) -> tuple[int, int]:
        before = _samples_before(self, order)
        slot = int(np.searchsorted(before, position, side="right")) - 1
        return slot, position - int(before[slot])

    def _start(self, shard: int, sample: int) -> int:
        return ceil_div(sample * int(self._sizes[shard]), self.samples_in(shard))

    def sample(self, index: int) -> Range:
        shard, sample = self.locate(None, index)
        start = self._start(shard, sample)
        return self.blob(shard), start, self._start(shard, sample + 1) - start

    def pieces(self, shard: int, samples: range, request_size: int) -> Iterator[Piece]:
        for offset, length in split(self._start(shard, samples.start), self._start(shard, samples.stop), request_size):
            yield offset, length, offset * self.samples_in(shard) // int(self._sizes[shard])


class ExistingParquet(ExistingShards):
    def __init__(self, files: list[Blob], footers: list[scanning.Footer]) -> None:
        super().__init__(files, [footer.rows for footer in footers])
        self._footers = footers
        wanted = sum(stop - start for footer in footers for _, start, stop in footer.chunks)
        self.sample_bytes = wanted / max(1, self.samples)
        groups: Counter[tuple[int, int]] = Counter()
        for shard, footer in enumerate(footers):
            for first_row, start, stop in footer.chunks:
                groups[shard, first_row] += stop - start
        self.groups, self.largest_group = len(groups), max(groups.values(), default=0)

    def pieces(self, shard: int, samples: range, request_size: int) -> Iterator[Piece]:
        footer = self._footers[shard]
        yield footer.start, int(self._sizes[shard]) - footer.start, samples.start
        # A row group belongs to the reader that has its first row, so none is fetched twice.
        for first_row, start, stop in footer.chunks:
            if first_row in samples:
                for offset, length in split(start, stop, request_size):
                    yield offset, length, first_row
