"""Any other URL, through fsspec. Retries and caches inside the backend are out of iobench's sight."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import fsspec
from pydantic import field_validator

from iobench.base.errors import InputError, IobenchError, NotFoundError, StorageError, TransientError
from iobench.base.redact import redact_echo
from iobench.base.section import nearest
from iobench.base.urls import scheme_of
from iobench.base.users_code import set_for_iobench
from iobench.engine.io.target import Listing, Read, Target, Upload
from iobench.engine.io.target_spec import OptionsSpec
from iobench.engine.runtime import Runtime
from iobench.engine.threads import show_progress


class FsspecSpec(OptionsSpec):
    @field_validator("url")
    @classmethod
    def _refuse_http(cls, url: str) -> str:
        if scheme_of(url) in ("http", "https"):
            raise ValueError("for an S3 server, write s3://bucket as url and this address as endpoint")
        return url


class FsspecTarget(Target):
    client = "fsspec"
    spec_class: ClassVar[type[OptionsSpec]] = FsspecSpec
    spec: OptionsSpec
    blocking = True
    parts = "in-order"
    # False where a folder need not be made before it is written in.
    has_folders = True

    def __init__(self, spec: OptionsSpec, runtime: Runtime) -> None:
        super().__init__(spec, runtime)
        self.check_backend()
        self.process_local = spec.scheme == "memory"
        self._files: dict[str, Any] = {}

    def check_backend(self) -> None:
        spec = self.spec
        # Before the backend is imported, since some read these then.
        if not spec.instance_credentials:
            for name in ("AWS_EC2_METADATA_DISABLED", "NO_GCE_CHECK"):
                set_for_iobench(name, "true")
                # Even where the shell says otherwise.
                os.environ[name] = "true"
        try:
            fsspec.get_filesystem_class(spec.scheme)
        except ImportError as error:
            raise InputError(f"{spec.scheme}:// needs another package: {error}") from error
        except ValueError as error:
            advice = nearest(spec.scheme, {"s3", "null", *fsspec.available_protocols()})
            raise InputError(f"{spec.scheme}:// is not a known kind of storage. {advice}") from error

    @contextlib.contextmanager
    def _explained(self, key: str, final: bool = False) -> Iterator[str]:
        where = f"{self.spec.label}/{key}"
        try:
            yield f"{self._root}/{key}".rstrip("/") if key else self._root
        except IobenchError:
            raise
        except FileNotFoundError as error:
            raise NotFoundError(f"{where} does not exist. Check the URL") from error
        except (ConnectionError, TimeoutError) as error:
            message = f"{where}: {redact_echo(str(error))}. Check the server"
            raise (StorageError(message) if final else TransientError(message, "connection")) from error
        except Exception as error:
            raise StorageError(f"{where}: {redact_echo(repr(error))}. Check the URL and target.options") from error

    def new_system(self) -> tuple[Any, str]:
        options = {"skip_instance_cache": True, "use_listings_cache": False} | self.spec.options
        system, root = fsspec.core.url_to_fs(self.spec.url, **options)
        return system, root

    async def open(self) -> None:
        self._root = ""
        with self._explained(""):
            self._system, root = self.new_system()
        self._root = root.rstrip("/")

    async def describe(self) -> dict[str, Any]:
        return {"kind": f"fsspec ({type(self._system).__name__})"}

    async def read(self, read: Read) -> None:
        with self._explained(read.key) as path:
            data = self._system.cat_file(path, start=read.offset, end=read.offset + read.length)
        if len(data) > read.length:
            raise StorageError(f"{self.spec.label} ignores byte ranges, which iobench needs. Use another backend")
        read.deliver(data)

    def _make_parents(self, key: str) -> None:
        # One level at a time, and only inside the run's folder: makedirs can create a bucket.
        parts = key.split("/") if self.has_folders else []
        for depth in range(1, len(parts)):
            with contextlib.suppress(OSError):
                self._system.mkdir("/".join([self._root, *parts[:depth]]), create_parents=False)

    async def put(self, key: str, data: memoryview) -> None:
        with self._explained(key) as path:
            self._make_parents(key)
            self._system.pipe_file(path, bytes(data))

    async def begin_upload(self, key: str, size: int) -> str:
        with self._explained(key) as path:
            self._make_parents(key)
            self._files[key] = self._system.open(path, "wb")
        return ""

    async def put_part(self, upload: Upload, index: int, data: memoryview) -> str:
        # How much of a failed write or close went in is unknown, so neither is tried again.
        with self._explained(upload.key, final=True):
            self._files[upload.key].write(bytes(data))
        return ""

    async def finish_upload(self, upload: Upload, receipts: Sequence[str]) -> None:
        with self._explained(upload.key, final=True):
            self._files.pop(upload.key).close()

    async def size(self, key: str) -> int | None:
        with contextlib.suppress(NotFoundError), self._explained(key) as path:
            return int(self._system.info(path)["size"])
        return None

    async def list(self, folder: str, starting_with: str = "", more: Any = None) -> Listing:
        page = Listing()
        with contextlib.suppress(NotFoundError), self._explained(folder) as path:
            for entry in self._system.ls(path, detail=True):
                name = entry["name"].rstrip("/").rpartition("/")[2]
                if entry["name"].strip("/") == path.strip("/") or not name.startswith(starting_with):
                    continue
                if entry["type"] == "directory" and not entry.get("islink"):
                    page.folders.append(name)
                else:
                    page.objects[name] = entry.get("size")
        return page

    async def delete(self, keys: Sequence[str]) -> None:
        for key in keys:
            show_progress()
            # rm_file, because rm expands glob characters.
            with contextlib.suppress(NotFoundError), self._explained(key) as path:
                self._system.rm_file(path)

    async def remove_folder(self, folder: str, levels_above: int = 0) -> None:
        # Object stores have no folders, and refuse this in many ways.
        with contextlib.suppress(StorageError), self._explained(folder) as path:
            self._system.rmdir(path)
