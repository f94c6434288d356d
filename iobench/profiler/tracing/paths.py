"""Tells a job's data from its libraries and system files. Paths hold one character for each byte."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

DATA, LIBRARY, SYSTEM, STANDARD_STREAM, EXCLUDED = (
    "data",
    "libraries and programs",
    "system files",
    "standard output and error",
    "outside --include",
)
_SYSTEM_FOLDER = re.compile(
    r"/(proc|sys|etc|run(?!/media/)|var/(run|cache/(ldconfig|fontconfig))|dev(?!/shm/))/"
    r"|/usr/(local/)?share/(locale|zoneinfo|terminfo|fonts|ca-certificates)/|.*/(\.aws|\.config|pymp-[^/]*)/"
)
_LIBRARY_FOLDER = re.compile(
    r"/(usr/(local/)?)?(s?bin|lib(32|64|exec)?|include|cuda[^/]*)/"
    r"|.*/((site|dist)-packages|__pycache__|lib(64)?/python\d[\d.t]*|[^/]*\.(egg|dist)-info|\.triton|\.nv"
    r"|torchinductor_[^/]*|glibc-hwcaps)/|.*/s?bin/$"
)
_LIBRARY_NAME = re.compile(
    r"(\.(py[ci]?|sh|so(\.\d+)*|_pth)|^(pyvenv\.cfg|pybuilddir\.txt|python\d+\.zip|openssl\.cnf))$"
)
_PART_OF_AN_INSTALLATION = re.compile(r"/(conda-meta|etc|fonts|include|lib(64|exec)?|share|ssl|targets)(?=/)")
_SHARED_MEMORY = re.compile(r"/memfd:|/dev/shm/(torch_|sem\.|psm_|pym-|nccl-|cuda\.|__KMP)")


def as_traced(path: str) -> str:
    return os.fsencode(path).decode("latin-1")


@lru_cache(maxsize=4096)
def _is_conda_environment(folder: str) -> bool:
    return os.path.isdir(f"{folder}/conda-meta".encode("latin-1", "replace"))


@lru_cache(maxsize=4096)
def _kind_of_folder(folder: str) -> str:
    if _SYSTEM_FOLDER.match(folder):
        return SYSTEM
    # Only folders with such names are looked at, so that the job's storage gets next to no extra requests.
    roots = (folder[: part.start()] for part in _PART_OF_AN_INSTALLATION.finditer(folder))
    return LIBRARY if _LIBRARY_FOLDER.match(folder) or any(map(_is_conda_environment, roots)) else DATA


class Classifier:
    def __init__(self, include: Sequence[str] = (), standard_streams: Iterable[str] = ()) -> None:
        """With `include`, data is what lies under those paths and URLs, and nothing else."""
        roots = {path for path in include if "://" in path}
        for path in (os.path.expanduser(path) for path in include if "://" not in path):
            roots |= {os.path.abspath(path), os.path.realpath(path)}
        self._roots = tuple(as_traced(root).rstrip("/") + "/" for root in roots)
        self._standard_streams = set(map(as_traced, standard_streams))
        self.is_limited = bool(include)
        self.admits_stores = not include or any("://" in path for path in include)

    def kind(self, path: str) -> str:
        if path in self._standard_streams:
            return STANDARD_STREAM
        if self._roots and (path + "/").startswith(self._roots):
            return DATA
        kind = DATA
        if path.startswith("/"):
            folder, _, name = path.rpartition("/")
            kind = _kind_of_folder(folder + "/")
            if kind == DATA and _LIBRARY_NAME.search(name):
                kind = LIBRARY
            elif kind == DATA and _SHARED_MEMORY.match(path):
                kind = SYSTEM
        return EXCLUDED if kind == DATA and self._roots else kind
