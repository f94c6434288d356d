"""Looks at a dataset that exists: its format, its shards and their samples. It is only ever read."""

from iobench.base.errors import InputError
from iobench.engine.io.connection import Connection
from iobench.engine.io.payload import Blob
from iobench.patterns.datasets.formats import Look, Shard
from iobench.patterns.datasets.formats.loose import Loose, by_stem
from iobench.patterns.datasets.index import ExistingParquet, ExistingShards
from iobench.patterns.datasets.indexed import Indexed
from iobench.patterns.datasets.left_out import LeftOut
from iobench.patterns.datasets.listing import Search
from iobench.patterns.datasets.locations import location_of
from iobench.patterns.datasets.recognition import in_one_form, recognise
from iobench.patterns.datasets.spec import DatasetSpec
from iobench.patterns.datasets.tables import delta_tables, refuse_tables
from iobench.patterns.plan import Survey


def _no_data(url: str, left_out: LeftOut) -> InputError:
    aside = f" Left out: {left_out}. To read those, name them in dataset.url with a glob" if left_out.counts else ""
    return InputError(
        f"dataset.url, {url}, matches no file with data in it. Check the path, and end the start of a name "
        f"with *.{aside}"
    )


async def _find(url: str, search: Search, may_be_a_prefix: bool = False) -> list[Blob]:
    files = await search.files(location_of(url).paths, may_be_a_prefix)
    if not files:
        raise _no_data(url, search.left_out)
    return files


async def as_files(url: str, connection: Connection) -> ExistingShards:
    """For code that knows the format itself."""
    search = Search(connection)
    files = await _find(url, search)
    return ExistingShards(Loose.name, by_stem(Look(connection, search.left_out), files))


def _as_often_as_named(look: Look, shards: list[Shard], search: Search) -> list[Shard]:
    """WebDataset reads a shard as often as it is named."""
    kept = []
    for shard in shards:
        if shard.samples:
            kept += [shard] * search.times_named.get(shard.file.key, 1)
        else:
            look.left_out.add("no samples", shard.file.key)
    return kept


async def index(spec: DatasetSpec, connection: Connection, may_be_a_prefix: bool) -> tuple[ExistingShards, Survey]:
    assert spec.url
    search = Search(connection)
    files = await _find(spec.url, search, may_be_a_prefix)
    look = Look(connection, search.left_out, spec.columns, delta_tables(search.logs), search.beside)
    format_, files = await recognise(look, files, spec.format)
    await refuse_tables(connection, [file for file in files if file.key not in search.times_named], search.logs)
    if spec.columns and format_.name != "parquet":
        raise InputError(f"dataset.columns applies to Parquet, but the files are {format_.name}. Remove the key")
    is_given = format_.takes_a_given_count and (spec.samples_per_shard or spec.sample_size)
    # An index knows its shards' forms itself.
    if is_given or not isinstance(format_, Indexed):
        files = in_one_form(look, format_, files, search.times_named)
    await format_.check(look, files)
    if is_given:
        shards = format_.as_given(look, files, spec.samples_per_shard, spec.sample_size)
    else:
        shards = await format_.shards(look, files)
    shards = _as_often_as_named(look, shards, search)
    if not shards:
        raise _no_data(spec.url, look.left_out)
    footers = [shard.footer for shard in shards if shard.footer]
    data = ExistingParquet(format_.name, shards, footers) if footers else ExistingShards(format_.name, shards)
    if not footers and data.samples > data.shards:
        look.assumptions.append("Sample boundaries inside a file are taken to be evenly spaced.")
    data.assumptions = look.assumptions
    data.document_size = look.document_size if is_given else None
    found_by = "estimated" if look.is_estimate else "counted"
    source = "given" if is_given else found_by
    return data, Survey(format_.name, data.shards, data.samples, source, data.total_bytes, str(look.left_out))
