"""`dataset.url`: one place or several, each of which may have globs and ranges in braces."""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import islice, takewhile
from typing import Annotated, NamedTuple

from braceexpand import braceexpand
from pydantic import AfterValidator, BeforeValidator, ValidationError, WithJsonSchema

from iobench.base.errors import InputError
from iobench.base.urls import scheme_of, tidy_url
from iobench.engine.io.target_registry import target_at
from iobench.engine.io.target_spec import TargetSpec

GLOB = re.compile(r"[*?\[]")
MOST_NAMES = 1_000_000
# WebDataset's way to write a list. An IPv6 address has these colons too.
_BETWEEN_PLACES = re.compile(r"::(?![0-9a-fA-F:]*\])")
_NUMBER_RANGE = re.compile(r"\{(-?\d+)\.\.(-?\d+)")
# A glob, braces, or the gap of a `//`.
_ENDS_THE_ROOT = re.compile(r"[*?\[{]|^$")
# A table may keep its log above its partitions.
PARTITION = re.compile(r"\w+=")


def _places(url: str) -> list[str]:
    return [url] if re.match(r"\w+::", url) else _BETWEEN_PLACES.split(url)


def expanded(place: str) -> list[str]:
    too_many = ValueError(f"its braces stand for over {MOST_NAMES:,} names. Use a glob")
    # The library builds each range whole before it gives the first name.
    if math.prod(abs(int(last) - int(first)) + 1 for first, last in _NUMBER_RANGE.findall(place)) > MOST_NAMES:
        raise too_many
    try:
        names = list(islice(braceexpand(place, escape=False), MOST_NAMES + 1))
    except ValueError:  # a brace without its partner
        return [place]
    if len(names) > MOST_NAMES:
        raise too_many
    return names


def _fixed_parts(place: str) -> int:
    """A bucket or a server is always part of the root."""
    return 3 if "://" in place else 1


def _joined(value: object) -> object:
    is_list = isinstance(value, list) and value and all(isinstance(item, str) for item in value)
    return "::".join(value) if is_list and isinstance(value, list) else value


def _tidy(url: str) -> str:
    if url.lstrip().startswith("pipe:"):
        raise ValueError("iobench runs no command to fetch a shard. Give only the URL that the command reads")
    places = [tidy_url(place, may_have_gaps=True) for place in _places(url)]
    if len({tuple(place.split("/")[: _fixed_parts(place)]) for place in places}) > 1:
        raise ValueError("all the places of a dataset must be in one bucket, or all be folders")
    for place in places:
        expanded(place)
    return "::".join(places)


DatasetUrl = Annotated[
    str,
    BeforeValidator(_joined),
    AfterValidator(_tidy),
    WithJsonSchema({"type": ["string", "array"], "items": {"type": "string"}}),
]


class Location(NamedTuple):
    # The folder to open, and the paths inside it as they were written.
    root: str
    paths: list[str]


def _root_of(place: str) -> list[str]:
    fixed, parts = _fixed_parts(place), place.split("/")
    last = max(fixed, len(parts) - 1)
    cut = next((at for at in range(fixed, len(parts)) if _ENDS_THE_ROOT.search(parts[at])), last)
    while cut > fixed and PARTITION.match(parts[cut - 1]):
        cut -= 1
    return parts[:cut]


def shared_start(sequences: Iterable[Sequence[str]]) -> list[str]:
    columns = zip(*sequences, strict=False)
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]


def location_of(url: str) -> Location:
    places = _places(url)
    root = shared_start(map(_root_of, places))
    return Location("/".join(root) or "/", ["/".join(place.split("/")[len(root) :]) for place in places])


def target_like(folder: str, target: TargetSpec) -> TargetSpec:
    """The user's own files are reached with the target's settings where both are the same kind of storage."""
    if scheme_of(folder) == target.scheme:
        return target.model_copy(update={"url": folder})
    return target_at(folder, cache=target.cache, **target.patience)


def target_for(url: str, target: TargetSpec) -> TargetSpec:
    try:
        return target_like(location_of(url).root, target).with_data_at(_places(url)[0])
    except ValidationError as error:
        raise InputError(f"dataset.url: {error.errors()[0]['ctx']['error']}") from None
