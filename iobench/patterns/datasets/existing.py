"""Looks at a dataset that exists: its format, its shards and their samples. It is only ever read."""

from collections import Counter
from statistics import median

from iobench.base.errors import InputError
from iobench.engine.io.connection import Connection
from iobench.engine.io.payload import Blob
from iobench.engine.runtime import for_each
from iobench.patterns.datasets.formats import Format, Look, Shard, formats
from iobench.patterns.datasets.formats.loose import EXTENSION, Loose
from iobench.patterns.datasets.index import ExistingParquet, ExistingShards
from iobench.patterns.datasets.listing import AT_ONCE, Search
from iobench.patterns.datasets.locations import location_of
from iobench.patterns.datasets.spec import DatasetSpec
from iobench.patterns.plan import Survey

# Enough for the magic bytes of every format.
_HEAD = 512
# Beside shards of one kind, a file of another that is under this share of their size is no shard.
_SIDE_FILE = 0.1


def _bytes_of(files: list[Blob]) -> int:
    return sum(file.size for file in files)


async def _by_first_bytes(look: Look, files: list[Blob]) -> dict[str, list[Blob]]:
    """For names without an extension. The largest file says whether the others are worth a look."""
    unnamed = [file for file in files if not EXTENSION.search(file.key)]
    head = await look.read(max(unnamed, key=lambda file: file.size), 0, _HEAD) if unnamed else b""
    format_ = next((one for one in formats().values() if one.begins(head)), None)
    if format_ is None:
        return {}
    alike = set()

    async def look_at(file: Blob) -> None:
        if format_.begins(await look.read(file, 0, _HEAD)):
            alike.add(file.key)

    await for_each(unnamed, look_at, AT_ONCE)
    return {format_.name: [file for file in unnamed if file.key in alike]}


async def _by_format(look: Look, files: list[Blob]) -> dict[str, list[Blob]]:
    found = {}
    for name, format_ in formats().items():
        found[name] = await format_.claims(look, files)
        claimed = {file.key for file in found[name]}
        files = [file for file in files if file.key not in claimed]
    for name, more in (await _by_first_bytes(look, files)).items():
        found[name] = sorted(found[name] + more, key=lambda file: file.key)
        claimed = {file.key for file in more}
        files = [file for file in files if file.key not in claimed]
    return found | {Loose.name: files}


async def _choose(look: Look, files: list[Blob], given: str | None) -> tuple[Format, list[Blob]]:
    """The format that holds most of the bytes, and its files."""
    if given == Loose.name:
        return formats()[given], files
    by_format = await _by_format(look, files)
    name = given or max(by_format, key=lambda name: _bytes_of(by_format[name]))
    if not by_format[name]:
        return formats()[name], files
    for other in by_format.keys() - {name}:
        for file in by_format[other]:
            look.left_out.add("another format", file.key)
    return formats()[name], by_format[name]


def _kind(file: Blob) -> str:
    match = EXTENSION.search(file.key)
    return match[0] if match else ""


def _without_side_files(look: Look, files: list[Blob]) -> list[Blob]:
    sizes: Counter[str] = Counter()
    for file in files:
        sizes[_kind(file)] += file.size
    main = max(sizes, key=sizes.__getitem__)
    smallest = _SIDE_FILE * median(file.size for file in files if _kind(file) == main)
    kept = []
    for file in files:
        if _kind(file) == main or file.size >= smallest:
            kept.append(file)
        else:
            look.left_out.add("too small for a shard", file.key)
    return kept


async def _shards(look: Look, format_: Format, files: list[Blob], spec: DatasetSpec) -> list[Shard]:
    await format_.check(look, files)
    is_a_file_each = isinstance(format_, Loose) and spec.samples_per_shard == 1
    if not (format_.takes_a_given_count and (spec.samples_per_shard or spec.sample_size)):
        return await format_.shards(look, files)
    if isinstance(format_, Loose) and not is_a_file_each:
        files = _without_side_files(look, files)
    if spec.samples_per_shard:
        return [Shard(file, min(spec.samples_per_shard, file.size)) for file in files]
    return [Shard(file, max(1, round(file.size / (spec.sample_size or 1)))) for file in files]


def _no_data(spec: DatasetSpec, look: Look) -> InputError:
    aside = f" Left out: {look.left_out}" if look.left_out.counts else ""
    return InputError(f"dataset.url, {spec.url}, matches no file with data in it; check the path.{aside}")


async def index(spec: DatasetSpec, connection: Connection) -> tuple[ExistingShards, Survey]:
    assert spec.url
    search = Search(connection)
    files = await search.files(location_of(spec.url).paths)
    look = Look(connection, search.left_out, spec.columns, search.tables)
    if not files:
        raise _no_data(spec, look)
    format_, files = await _choose(look, files, spec.format)
    if spec.columns and format_.name != "parquet":
        raise InputError(f"dataset.columns applies to Parquet, but the files are {format_.name}; remove the key")
    shards = []
    for shard in await _shards(look, format_, files, spec):
        if shard.samples:
            # WebDataset reads a shard as often as it is named.
            shards += [shard] * search.times_named.get(shard.file.key, 1)
        else:
            look.left_out.add("no samples", shard.file.key)
    if not shards:
        raise _no_data(spec, look)
    footers = [shard.footer for shard in shards if shard.footer]
    data = ExistingParquet(format_.name, shards, footers) if footers else ExistingShards(format_.name, shards)
    if not footers and data.samples > data.shards:
        look.assumptions.append("Sample boundaries inside a file are taken to be evenly spaced.")
    data.assumptions = look.assumptions
    is_given = format_.takes_a_given_count and (spec.samples_per_shard or spec.sample_size)
    data.document_size = look.document_size if is_given else None
    found_by = "estimated" if look.is_estimate else "counted"
    source = "given" if is_given else found_by
    return data, Survey(format_.name, data.shards, data.samples, source, data.total_bytes, str(look.left_out))
