"""Finds a model's own files, and reads their headers. Nothing else of them is read, and nothing is changed."""

import json
import re
from collections import Counter
from typing import Any, NamedTuple

from iobench.analysis.models import headers
from iobench.analysis.models.headers import LENGTH, Header
from iobench.base.errors import InputError
from iobench.base.units import MIB, format_size
from iobench.base.urls import scheme_of
from iobench.engine.io.connection import Connection
from iobench.engine.io.payload import Blob
from iobench.engine.runtime import for_each

CONFIG, _INDEX, _WEIGHTS = "config.json", "model.safetensors.index.json", ".safetensors"
# Each limit is several times what a model of a trillion parameters has.
_MOST_NAMES, _MOST_HEADER_BYTES, _LARGEST_JSON = 100_000, 128 * MIB, 64 * MIB
_AT_ONCE = 16
_NUMBERED = re.compile(r"(.*)-(\d{1,6})-of-(\d{1,6})\.safetensors")
# Mistral's models have a second copy of their weights under this name, and an adapter is no part of its model.
_BESIDE_THE_WEIGHTS = ("consolidated", "adapter_model")


class WeightsFile(NamedTuple):
    blob: Blob
    header: Header


def folder_and_file(url: str) -> tuple[str, str]:
    """The file's name is empty where the URL names a folder."""
    folder, _, name = url.rpartition("/")
    is_a_file = name.lower().endswith((".json", _WEIGHTS)) and (scheme_of(url) == "file" or not folder.endswith("/"))
    return (folder or "/", name) if is_a_file else (url, "")


class ModelFolder:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._header_bytes = connection, 0

    def error(self, name: str, message: object) -> InputError:
        return InputError(f"{self._connection.spec.label}/{name}".rstrip("/") + f": {message}")

    async def _blob(self, name: str) -> Blob | None:
        size = await self._connection.call(lambda: self._connection.target.size(name))
        return None if size is None else Blob(name, size)

    async def _read(self, file: Blob, offset: int, length: int) -> bytes:
        return await self._connection.get_range(file.key, file.size, offset, length) if length else b""

    async def mapping(self, name: str) -> dict[str, Any] | None:
        """That of a JSON file. None if there is no such file."""
        if (file := await self._blob(name)) is None:
            return None
        if file.size > _LARGEST_JSON:
            raise self.error(name, f"it has over {format_size(_LARGEST_JSON)}, which no model's has. Check the path")
        try:
            found = json.loads(await self._read(file, 0, file.size))
        except (ValueError, RecursionError) as error:
            raise self.error(name, f"this is not valid JSON ({error}). Fetch it again") from None
        if not isinstance(found, dict):
            raise self.error(name, "expected a JSON object. Check the path")
        return found

    async def _listed(self) -> list[str]:
        names: list[str] = []
        async for page in self._connection.pages(""):
            names += page.objects
            if len(names) > _MOST_NAMES:
                raise self.error("", f"it has over {_MOST_NAMES:,} files. Name the model's own folder")
        return sorted(name for name in names if name.endswith(_WEIGHTS) and not name.startswith("."))

    def _named_in(self, name: str, index: dict[str, Any]) -> list[str]:
        files = index.get("weight_map")
        if not (isinstance(files, dict) and all(isinstance(file, str) for file in files.values())):
            raise self.error(name, "it has no weight_map. Fetch it again")
        names = sorted(set(files.values()))
        if any({"", ".."} & set(file.split("/")) or not file.isprintable() for file in names):
            raise self.error(name, "it names a file outside its folder. Fetch it again")
        return names

    async def _names(self, file: str) -> list[str]:
        if file.lower().endswith(_WEIGHTS):
            return [file]
        listed = await self._listed()
        # A download of the small files alone has the index too.
        if (file or listed) and (index := await self.mapping(file or _INDEX)):
            return self._named_in(file or _INDEX, index)
        names = [name for name in listed if not name.startswith(_BESIDE_THE_WEIGHTS)] or listed
        sets = Counter((match[1], int(match[3])) for match in filter(None, map(_NUMBERED.fullmatch, names)))
        for (stem, count), found in sets.items():
            if found < count:
                raise self.error("", f"only {found} of the {count} files of {stem} are there. Fetch the others")
        return names

    async def _weights_file(self, name: str) -> WeightsFile:
        if (file := await self._blob(name)) is None:
            raise self.error(name, "there is no such file. Check the path, or fetch it")
        try:
            length = headers.header_length(await self._read(file, 0, min(file.size, LENGTH.size)), file.size)
            self._header_bytes += length
            if self._header_bytes > _MOST_HEADER_BYTES:
                raise ValueError(f"the headers have over {format_size(_MOST_HEADER_BYTES)} in all. Give a size instead")
            return WeightsFile(file, headers.parsed(await self._read(file, LENGTH.size, length), file.size))
        except ValueError as error:
            raise self.error(name, error) from None

    async def weights(self, file: str = "") -> list[WeightsFile]:
        """The folder's own, or those of one safetensors file or index."""
        found: dict[str, WeightsFile] = {}

        async def read(name: str) -> None:
            found[name] = await self._weights_file(name)

        names = await self._names(file)
        await for_each(names, read, _AT_ONCE)
        homes: dict[str, str] = {}
        for name in names:
            for tensor in found[name].header.tensors:
                if (other := homes.setdefault(tensor.name, name)) != name:
                    both = f"{other} has the tensor {tensor.name[:80]!r} too"
                    raise self.error(name, f"{both}, so these are not one model. Name one file, or the index")
        return [found[name] for name in names]
