"""Google Cloud Storage, with gcsfs's login and session. Its calls cannot be kept from retrying, so none is used."""

import contextlib
import json
import os
import re
import secrets
from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
from yarl import URL

from iobench.base.errors import InputError, NotFoundError, TransientError
from iobench.base.redact import redact
from iobench.base.units import KIB, MIB, TIB, ceil_div, counted, format_size, format_time
from iobench.engine.io.storage import NO_REQUEST
from iobench.engine.io.target import Listing, Read, Retention, Upload
from iobench.engine.io.versions import Version, VersionListing, Versions
from iobench.engine.runtime import Runtime
from iobench.targets.any_fsspec import FsspecTarget
from iobench.targets.cloud import google_login
from iobench.targets.cloud.login import Login
from iobench.targets.cloud.store import (
    CloudSpec,
    CloudTarget,
    Name,
    RefusedError,
    send_once_and_at_once,
    with_what_is_known,
)
from iobench.targets.connect_times import connecting_for

# Every part of a resumable upload but the last is a multiple of this.
_CHUNK = 256 * KIB
_LARGEST_OBJECT = 5 * TIB
_INCOMPLETE, _BEYOND_THE_END = 308, 416
_DAY = 86_400
_BYTES = "application/octet-stream"
_NO_SOFT_DELETE = "Use a bucket without soft delete, or run `gcloud storage buckets update --clear-soft-delete` on it."


def _part_of_url(name: str) -> str:
    return quote(name, safe="")


def _reason_and_message(body: bytes) -> tuple[str, str]:
    try:
        error = json.loads(body)["error"]
        return str(error.get("errors", [{}])[0].get("reason", "")), str(error.get("message", ""))
    except (ValueError, LookupError, TypeError, AttributeError):
        return "", body.decode(errors="replace")


class GcsTarget(CloudTarget):
    client = "gcsfs"
    kind = "Google Cloud Storage"
    extra = "gcs"
    login_advice = google_login.ADVICE
    largest_batch = 100
    parts = "in-order"
    client_bytes = 70 * MIB

    def __init__(self, spec: CloudSpec, runtime: Runtime) -> None:
        super().__init__(spec, runtime)
        # The uploads whose last attempt failed, so that it is unknown how much of it the store holds.
        self._in_doubt: set[str] = set()

    def part_size(self, object_size: int, wanted: int | None = None) -> int:
        if object_size > _LARGEST_OBJECT:
            raise InputError(f"a GCS object cannot hold {format_size(object_size)}. Spread it over more objects")
        return ceil_div(super().part_size(object_size, wanted), _CHUNK) * _CHUNK

    async def endpoint_from_environment(self) -> str | None:
        return None if self.spec.options.get("endpoint_url") else os.environ.get("STORAGE_EMULATOR_HOST")

    async def connect(self, opened: contextlib.AsyncExitStack) -> None:
        system = await self._in_thread(partial(google_login.new_system, self.spec, asynchronous=True))
        import gcsfs

        self.set_path(self.spec.url.partition("://")[2])
        self._address = system._location.rstrip("/")
        self.endpoint = redact(self._address)
        self._query = system._get_params({})
        self._headers = {"User-Agent": f"python-gcsfs/{gcsfs.__version__}", "Accept-Encoding": "identity"}
        self._timeout = aiohttp.ClientTimeout(sock_connect=self.spec.timeout, sock_read=self.spec.timeout)
        self._session: aiohttp.ClientSession = await opened.enter_async_context(await system._set_session())
        send_once_and_at_once(self._session)
        # gcsfs closes the session when it is collected.
        self._system = system
        credentials = system.credentials.credentials
        if credentials and google_login.can_be_renewed(credentials):
            renew = partial(self._in_thread, partial(google_login.renewed, credentials))
            self.login = await opened.enter_async_context(Login(renew))
        elif credentials:
            self._headers |= google_login.headers_of(credentials)

    async def _in_thread(self, call: Any) -> Any:
        return await self.runtime.threads.run(call, self.spec.longest_silence, "Google's login")

    def variables(self, rank: int) -> dict[str, str]:
        options = google_login.options_of(self.spec)
        found = {"FSSPEC_GS": self.as_variable(options)}
        if options.get("endpoint_url"):
            found["STORAGE_EMULATOR_HOST"] = self._address
        if isinstance(token := options.get("token"), str) and os.path.isfile(token):
            found["GOOGLE_APPLICATION_CREDENTIALS"] = os.path.abspath(token)
        return found if self.spec.instance_credentials else found | google_login.NO_METADATA

    def _path(self, *parts: str, api: str = "", **query: Any) -> str:
        """Of the bucket, or of something in it."""
        path = "/".join([f"{api}/storage/v1/b", *map(_part_of_url, [self.bucket, *parts])])
        given = {name: value for name, value in (self._query | query).items() if value}
        return f"{path}?{urlencode(given, quote_via=quote)}" if given else path

    def _object_path(self, name: Name, **query: Any) -> str:
        return self._path("o", self.prefix + name.key, generation=name.version, **query)

    @contextlib.asynccontextmanager
    async def _request(
        self, method: str, path: str, key: str, headers: dict[str, str], body: Any = None, sending: int = 0
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        async with (
            self.attempt(sending),
            self._session.request(
                method,
                URL(self._address + path if path.startswith("/") else path, encoded=True),
                headers=self._headers | headers | (self.login.token if self.login else {}),
                data=body,
                timeout=self._timeout,
                allow_redirects=False,
                auto_decompress=False,
            ) as answer,
        ):
            is_an_upload_under_way = answer.status == _INCOMPLETE and "Content-Range" in headers
            if answer.status >= 300 and not is_an_upload_under_way:
                raise self.refusal(key, answer.status, *_reason_and_message(await answer.read()))
            yield answer

    async def _send(self, method: str, path: str, key: str, *request: Any) -> tuple[aiohttp.ClientResponse, bytes]:
        async with self._request(method, path, key, *request or [{}]) as answer:
            return answer, await answer.read()

    async def _get(self, path: str, key: str, kind: str) -> dict[str, Any]:
        _, body = await self._send("GET", path, key)
        with contextlib.suppress(ValueError):
            if isinstance(found := json.loads(body), dict) and found.get("kind") == f"storage#{kind}":
                return found
        raise TransientError(f"{self.where(key)}: the answer is not Cloud Storage's. Check the address", "200")

    async def read(self, read: Read) -> None:
        # An object that is stored compressed would otherwise be unpacked, and its range ignored.
        headers = {"Accept-Encoding": "gzip"} | ({"Range": wanted} if (wanted := read.range_header) else {})
        path = self._object_path(Name(read.key), api="/download", alt="media")
        try:
            with connecting_for(read, self.runtime):
                async with self._request("GET", path, read.key, headers) as answer:
                    await self.receive(read, answer)
        except RefusedError as error:
            if error.status != _BEYOND_THE_END:
                raise

    async def put(self, key: str, data: memoryview) -> None:
        body = aiohttp.MultipartWriter("related")
        body.append_json({"name": self.prefix + key})
        body.append(data, {"Content-Type": _BYTES})
        await self._send("POST", self._path("o", api="/upload", uploadType="multipart"), key, {}, body, len(data))

    async def begin_upload(self, key: str, size: int) -> str:
        path = self._path("o", api="/upload", uploadType="resumable")
        headers = {"Content-Type": "application/json", "X-Upload-Content-Type": _BYTES}
        answer, _ = await self._send("POST", path, key, headers, json.dumps({"name": self.prefix + key}))
        if "Location" not in answer.headers:
            raise TransientError(f"{self.where(key)}: the store began an upload without naming it", "200")
        return answer.headers["Location"]

    async def put_part(self, upload: Upload, index: int, data: memoryview) -> str:
        start = held = index * upload.part_size
        end = start + len(data)
        if upload.token in self._in_doubt:
            held = max(start, await self._held_after_failure(upload, end))
        self._in_doubt.add(upload.token)
        if held < end:
            # The store passes over bytes that it holds already.
            held -= held % _CHUNK
            held = await self._extend(upload, f"{held}-{end - 1}", data[held - start :])
        if held < end:
            raise TransientError(f"{self.where(upload.key)}: the store kept only some of a part. Check it", "308")
        self._in_doubt.remove(upload.token)
        return NO_REQUEST if end == upload.size else ""

    async def _extend(self, upload: Upload, byte_range: str, data: memoryview) -> int:
        """Returns how many bytes of the object the store then holds."""
        headers = {"Content-Range": f"bytes {byte_range}/{upload.size}", "Content-Type": _BYTES}
        answer, _ = await self._send("PUT", upload.token, upload.key, headers, data, len(data))
        if answer.status != _INCOMPLETE:
            return upload.size
        last = re.fullmatch(r"bytes=0-(\d+)", answer.headers.get("Range", ""))
        # With every byte, and still incomplete, the last must be sent again.
        return min(int(last[1]) + 1, upload.size - 1) if last else 0

    async def _held_after_failure(self, upload: Upload, end: int) -> int:
        try:
            return await self._extend(upload, "*", memoryview(b""))
        except NotFoundError:
            # The last part may have arrived, and only its answer was lost.
            if end < upload.size or await self.size(upload.key) != upload.size:
                raise
            return upload.size

    async def size(self, key: str) -> int | None:
        try:
            return int((await self._get(self._object_path(Name(key)), key, "object"))["size"])
        except NotFoundError:
            return None

    async def objects(self, folder: str, starting_with: str, **query: Any) -> dict[str, Any]:
        fields = "kind,nextPageToken,prefixes,items(name,size,generation,timeDeleted)"
        path = self._path("o", prefix=self.prefix + folder + starting_with, fields=fields, **query)
        try:
            return await self._get(path, folder, "objects")
        except NotFoundError:
            raise self.missing_bucket("bucket") from None

    async def list(self, folder: str, starting_with: str = "", more: Any = None) -> Listing:
        page, inside = await self.objects(folder, starting_with, delimiter="/", pageToken=more), self.prefix + folder
        return Listing(
            {item["name"][len(inside) :]: int(item["size"]) for item in page.get("items", [])},
            [name[len(inside) : -1] for name in page.get("prefixes", [])],
            more=page.get("nextPageToken"),
        )

    async def versions(self) -> Versions | None:
        """Any login that may list and delete objects may do so with their versions."""
        bucket = await self._settings()
        if bucket and "versioning" not in bucket:
            return None
        return await with_what_is_known(
            _Generations(self), bool(bucket["versioning"].get("enabled")) if bucket else None
        )

    async def delete_one(self, name: Name) -> None:
        await self._send("DELETE", self._object_path(name), name.key)

    async def whole(self, name: Name) -> bytes:
        return (await self._send("GET", self._object_path(name, api="/download", alt="media"), name.key))[1]

    async def delete_batch(self, names: Sequence[Name]) -> Sequence[int]:
        boundary = f"batch_{secrets.token_hex(16)}"
        head = f"--{boundary}\r\nContent-Type: application/http\r\n\r\n"
        requests = "".join(f"{head}DELETE {self._object_path(name)} HTTP/1.1\r\n\r\n\r\n" for name in names)
        headers = {"Content-Type": f"multipart/mixed; boundary={boundary}"}
        _, answers = await self._send("POST", "/batch/storage/v1", "", headers, f"{requests}--{boundary}--\r\n")
        return [int(status) for status in re.findall(rb"(?m)^HTTP/[\d.]+ (\d{3})", answers)]

    async def remove_folder(self, folder: str, levels_above: int = 0) -> None:
        """Only a bucket with a hierarchical namespace has folders, and it lists none that is empty among objects."""
        if folder.count("/") > 1:
            return
        with contextlib.suppress(RefusedError, NotFoundError):
            layout = await self._get(self._path("storageLayout"), "", "storageLayout")
            if layout.get("hierarchicalNamespace", {}).get("enabled"):
                for name in sorted(await self._folders_in(folder), reverse=True):
                    await self._send("DELETE", self._path("folders", name), folder)

    async def _folders_in(self, folder: str) -> set[str]:
        names, more = {self.prefix + folder}, None
        while True:
            page = await self._get(self._path("folders", prefix=self.prefix + folder, pageToken=more), "", "folders")
            names |= {item["name"] for item in page.get("items", [])}
            if not (more := page.get("nextPageToken")):
                return names

    async def _settings(self) -> dict[str, Any] | None:
        """None where the login may not see them."""
        try:
            return await self._get(self._path(), "", "bucket")
        except (RefusedError, NotFoundError):
            return None

    async def retention(self) -> Retention | None:
        if (bucket := await self._settings()) is None:
            cause = "This login cannot look up soft delete, with which a new bucket keeps deleted objects for 7 days."
            return Retention(cause, _NO_SOFT_DELETE, is_certain=False)
        if seconds := int(bucket.get("retentionPolicy", {}).get("retentionPeriod", 0)):
            cause = f"The bucket's retention policy forbids deleting an object for {format_time(seconds)}."
            return Retention(cause, "Use a bucket without one.")
        if bucket.get("defaultEventBasedHold"):
            return Retention("The bucket puts a hold on every new object.", "Use a bucket that does not.")
        if seconds := int(bucket.get("softDeletePolicy", {}).get("retentionDurationSeconds", 0)):
            return Retention(
                f"Soft delete keeps deleted objects for {counted(round(seconds / _DAY), 'day')}.", _NO_SOFT_DELETE
            )
        return None


class _Generations(Versions):
    def __init__(self, target: GcsTarget) -> None:
        self._target = target

    async def list(self, starting_with: str, by_folder: bool = False, more: Any = None) -> VersionListing:
        page = await self._target.objects(
            "", starting_with, versions="true", delimiter="/" if by_folder else None, pageToken=more
        )
        root = len(self._target.prefix)
        versions = [
            Version(item["name"][root:], item["generation"], int(item["size"]), "timeDeleted" not in item, False)
            for item in page.get("items", [])
        ]
        versions.sort(key=lambda version: (version.key, -int(version.id)))
        return VersionListing(versions, [name[root:-1] for name in page.get("prefixes", [])], page.get("nextPageToken"))

    async def read(self, version: Version) -> bytes:
        return await self._target.whole(Name(version.key, version.id))

    async def delete(self, versions: Sequence[Version]) -> None:
        await self._target.delete_all([Name(version.key, version.id) for version in versions])


class ZonalGcsTarget(FsspecTarget):
    """gcsfs with all its own ways. A zonal bucket can be written only so, over gRPC."""

    spec_class = CloudSpec
    spec: CloudSpec
    has_folders = False

    def check_backend(self) -> None:
        """A plan needs no library."""

    def new_system(self) -> tuple[Any, str]:
        GcsTarget(self.spec, self.runtime).need_library()
        system = google_login.new_system(self.spec, with_grpc=self.spec.instance_credentials)
        return system, system._strip_protocol(self.spec.url)
