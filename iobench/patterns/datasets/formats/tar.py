"""WebDataset's shards. A sample is a run of members with one stem."""

import re
import tarfile
from collections.abc import Iterator
from typing import BinaryIO

from iobench.base.units import counted
from iobench.engine.io.payload import Blob
from iobench.engine.runtime import for_each
from iobench.patterns.datasets.formats import Look, cut_short
from iobench.patterns.datasets.listing import AT_ONCE
from iobench.patterns.datasets.scanning import COMPRESSED, SAMPLED_SHARDS, NotThisFormat, Scanned, codec_of

_MAGIC, _MAGIC_AT = b"ustar", 257
_METADATA = re.compile(r"__[^/]*__($|/)")


def _stem(member: tarfile.TarInfo) -> tuple[str, str] | None:
    """None for what is no part of a sample, such as the `._name` that macOS adds for each file."""
    folder, _, name = member.name.rpartition("/")
    if not member.isreg() or name.startswith(".") or _METADATA.match(member.name):
        return None
    return folder, name.partition(".")[0]


class Tar(Scanned):
    name = "tar"
    names = re.compile(rf"(?i)\.(tar{COMPRESSED}|tgz)$")

    def begins(self, head: bytes) -> bool:
        return head.startswith(_MAGIC, _MAGIC_AT)

    async def check(self, look: Look, files: list[Blob]) -> None:
        """A whole archive ends in a block of zeros."""
        unended = []

        async def look_at_end(file: Blob) -> None:
            is_in_blocks = file.size % tarfile.BLOCKSIZE == 0
            if is_in_blocks and not any(await look.read(file, file.size - tarfile.BLOCKSIZE, tarfile.BLOCKSIZE)):
                return
            if self.begins(await look.read(file, 0, tarfile.BLOCKSIZE)):
                if not is_in_blocks:
                    raise cut_short(file)
                unended.append(file)

        await for_each([file for file in files if not codec_of(file)], look_at_end, AT_ONCE)
        unended.sort(key=lambda file: file.key)
        for file in unended[:SAMPLED_SHARDS]:
            await self.count(look, file, whole=True)
        if unended:
            others = f" and {counted(len(unended) - 1, 'other shard')}" if unended[1:] else ""
            look.assumptions.append(
                f"The end mark of a tar is missing in {unended[0].key}{others}: samples may be too."
            )

    def scan(self, stream: BinaryIO, file: Blob) -> Iterator[int]:
        try:
            archive = tarfile.open(fileobj=stream, mode="r|" if codec_of(file) else "r:")  # noqa: SIM115
        except tarfile.ReadError:
            raise NotThisFormat("it is no tar file, or is compressed though its name does not say so") from None
        previous = None
        try:
            for stem in filter(None, map(_stem, iter(archive.next, None))):
                if previous and stem != previous:
                    yield 1
                previous = stem
                # tarfile would keep every header.
                archive.members = []  # type: ignore[attr-defined]
        except tarfile.TarError as error:
            raise EOFError from error
        if previous:
            yield 1
