"""Tells which format a dataset has: by the files' names, and by their first bytes where those are unclear."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable

import filetype

from iobench.base.errors import InputError
from iobench.base.units import MIB
from iobench.engine.io.payload import Blob
from iobench.engine.runtime import for_each
from iobench.patterns.datasets.compression import unpacked_start
from iobench.patterns.datasets.formats import Format, Look, formats
from iobench.patterns.datasets.formats.loose import Loose, own_stem, stem_among
from iobench.patterns.datasets.left_out import ANOTHER_FORM
from iobench.patterns.datasets.listing import AT_ONCE, folder_and_name
from iobench.patterns.datasets.names import DESCRIPTION, MEDIA, extension_of
from iobench.patterns.datasets.unclaimed import Media, Unknown

# Enough for a block of bzip2, and for a long first line of JSON.
_HEAD = MIB
# The first bytes are read for so many extensions, and for so many kinds of name within each.
_MOST_EXTENSIONS, _MOST_FAMILIES = 16, 128
_MEDIA, _UNKNOWN = "media", "unknown"
# Those whose magic is long. An array of numbers may well begin as an icon, a bitmap or a bare MP3 does.
_SURE_MEDIA = re.compile("jpg|png|gif|webp|tif|avif|heic|dcm|wav|flac|ogg|m4a|mp4|mkv|webm|mov|avi")
_TAGGED_MP3 = b"ID3"
_CAPTION = re.compile(r"(?i)\.(txt|json|cls|caption|xml|lab|textgrid|ya?ml|srt|vtt)$")
_LFS_POINTER, _LFS_POINTER_SIZES = b"version https://git-lfs", range(125, 141)
Groups = dict[str, list[Blob]]


def _bytes_of(files: Iterable[Blob]) -> int:
    return sum(file.size for file in files)


def _largest(files: list[Blob]) -> Blob:
    return max(files, key=lambda file: file.size)


def _grouped(files: list[Blob], by: Callable[[str], str]) -> list[list[Blob]]:
    """The group with the most bytes comes first."""
    groups = defaultdict(list)
    for file in files:
        groups[by(file.key)].append(file)
    return sorted(groups.values(), key=_bytes_of, reverse=True)


def _without(files: list[Blob], taken: Iterable[Blob]) -> list[Blob]:
    gone = set(taken)
    return [file for file in files if file not in gone]


def _family(key: str) -> str:
    """Names that differ only in their numbers come from one writer."""
    return re.sub(r"\d+", "0", folder_and_name(key)[1])


async def _by_first_bytes(look: Look, file: Blob) -> str:
    head = await look.read(file, 0, _HEAD)
    start = unpacked_start(head, _HEAD)
    for name, format_ in formats().items():
        if format_.begins(head) or (format_.is_read_unpacked and format_.begins(start)):
            return name
    # Under a name such as `.bin`, images may lie end to end.
    is_media = _SURE_MEDIA.fullmatch(filetype.guess_extension(head) or "") or head.startswith(_TAGGED_MP3)
    return _MEDIA if is_media and not extension_of(file.key) else _UNKNOWN


async def _sort_by_content(look: Look, files: list[Blob], groups: Groups) -> None:
    """Of files with one extension. The largest says whether the others are worth a look."""
    main = await _by_first_bytes(look, _largest(files))
    families = _grouped(files, _family) if main != _UNKNOWN else []
    # A stray file, such as a note, is among the smallest.
    doubted = families[-_MOST_FAMILIES:]
    groups[main] += _without(files, (file for family in doubted for file in family))

    async def look_at(family: list[Blob]) -> None:
        name = await _by_first_bytes(look, _largest(family))
        groups[name] += family

    await for_each(doubted, look_at, AT_ONCE)


def _companions(media: list[Blob], others: list[Blob]) -> list[Blob]:
    stems = {own_stem(file.key) for file in media} if others else set()
    return [file for file in others if stem_among(file.key, stems) in stems]


async def _sorted_out(look: Look, files: list[Blob]) -> tuple[Groups, list[Blob]]:
    """The files by format, and apart from them the captions of the media."""
    groups: Groups = defaultdict(list)
    # They go first, since there may be millions, and no format has such names.
    media = [file for file in files if MEDIA.search(file.key)]
    files = _without(files, media)
    for name, format_ in formats().items():
        groups[name] = await format_.claims(look, files)
        files = _without(files, groups[name])
    groups[_MEDIA] = media
    captions = _companions(media, [file for file in files if _CAPTION.search(file.key)])
    by_extension = _grouped(_without(files, captions), extension_of)
    for alike in by_extension[:_MOST_EXTENSIONS]:
        await _sort_by_content(look, alike, groups)
    groups[_UNKNOWN] += [file for alike in by_extension[_MOST_EXTENSIONS:] for file in alike]
    return groups, captions


def _in_order(files: list[Blob]) -> list[Blob]:
    return sorted(files, key=lambda file: file.key)


async def _refuse_pointers(look: Look, files: list[Blob]) -> None:
    smallest = min(files, key=lambda file: file.size)
    if smallest.size in _LFS_POINTER_SIZES and await look.read(smallest, 0, len(_LFS_POINTER)) == _LFS_POINTER:
        raise InputError(f"{smallest.key} is only Git LFS's pointer to a file. Fetch the data with `git lfs pull`")


async def recognise(look: Look, files: list[Blob], given: str | None) -> tuple[Format, list[Blob]]:
    """The format that holds most of the bytes, and its files."""
    if given == Loose.name:
        return formats()[given], files
    groups, captions = await _sorted_out(look, files)
    weights = {name: _bytes_of(group) for name, group in groups.items()}
    weights[_MEDIA] += _bytes_of(captions)
    name = given or max(weights, key=weights.__getitem__)
    chosen = _in_order(groups[name]) or files
    await _refuse_pointers(look, chosen)
    format_: Format
    if name == _MEDIA:
        companions = _companions(chosen, _without(files, chosen))
        format_, chosen = Media(chosen, companions), _in_order(chosen + companions)
    else:
        format_ = Unknown() if name == _UNKNOWN else formats()[name]
    for file in _without(files, chosen):
        look.left_out.add("another format", file.key)
        if DESCRIPTION.search(file.key):
            look.beside.append(file.key)
    return format_, chosen


def in_one_form(look: Look, format_: Format, files: list[Blob], spelt_out: Container[str]) -> list[Blob]:
    """Where a shard lies beside its compressed self, the one that was unpacked to be read."""
    packed = {file.key: name for file in files if (name := format_.unpacked_name(file.key)) != file.key}
    if not packed:
        return files
    taken = set(packed.values()).intersection(file.key for file in files)
    kept = []
    for file in files:
        if packed.get(file.key) in taken and file.key not in spelt_out:
            look.left_out.add(ANOTHER_FORM, file.key)
            continue
        if file.key in packed:
            taken.add(packed[file.key])
        kept.append(file)
    return kept
