"""Files that are samples. Those that share a stem, such as an image and its caption, are one."""

from collections import Counter, defaultdict
from statistics import median

from iobench.engine.io.payload import Blob
from iobench.patterns.datasets.formats import Format, Look, Shard
from iobench.patterns.datasets.names import EXTENSION, extension_of

# Beside shards of one kind, a file of another that is under this share of their size is no shard.
_SIDE_FILE = 0.1


def own_stem(key: str) -> str:
    return EXTENSION.sub("", key)


def stem_among(key: str, stems: set[str]) -> str:
    """`a.meta.json` goes with `a.jpg`, if there is one."""
    return _shortest(own_stem(key), stems)


def _shortest(stem: str, stems: set[str]) -> str:
    return shorter if "." in stem and (shorter := own_stem(stem)) in stems else stem


def _without_side_files(look: Look, files: list[Blob]) -> list[Blob]:
    sizes: Counter[str] = Counter()
    for file in files:
        sizes[extension_of(file.key)] += file.size
    main = max(sizes, key=sizes.__getitem__)
    smallest = _SIDE_FILE * median(file.size for file in files if extension_of(file.key) == main)
    kept = []
    for file in files:
        if extension_of(file.key) == main or file.size >= smallest:
            kept.append(file)
        else:
            look.left_out.add("too small for a shard", file.key)
    return kept


def by_stem(look: Look, files: list[Blob]) -> list[Shard]:
    own_stems = [own_stem(file.key) for file in files]
    distinct = set(own_stems)
    stems = [_shortest(stem, distinct) for stem in own_stems]
    if len(set(stems)) == len(files):
        return [Shard(file, 1) for file in files]
    together = defaultdict(list)
    for stem, file in zip(stems, files, strict=True):
        together[stem].append(file)
    samples = [sorted(parts, key=lambda file: -file.size) for parts in together.values()]
    look.assumptions.append(f"Files that share a stem are one sample: {len(files):,} make {len(samples):,}.")
    return [Shard(first, 1, others or ()) for first, *others in samples]


class Loose(Format):
    """As `format: raw`, it is the user's word that the files are samples."""

    name = "raw"

    async def shards(self, look: Look, files: list[Blob]) -> list[Shard]:
        return by_stem(look, files)

    def as_given(self, look: Look, files: list[Blob], per_shard: int | None, sample_size: int | None) -> list[Shard]:
        shards = files if per_shard == 1 else _without_side_files(look, files)
        return super().as_given(look, shards, per_shard, sample_size)
