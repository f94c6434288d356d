"""Azure Blob Storage, with adlfs's login and the client that adlfs itself calls."""

import contextlib
import os
import ssl
from collections.abc import AsyncIterator, Sequence
from typing import Any
from urllib.parse import parse_qs, quote, urlsplit

import aiohttp

from iobench.base.errors import InputError, NotFoundError, StorageError, TransientError
from iobench.base.redact import remember_secret
from iobench.base.units import MIB, ceil_div, counted, format_size
from iobench.engine.io.storage import NO_REQUEST
from iobench.engine.io.target import OWN_NAMES, Listing, Read, Retention, Upload, unused_key
from iobench.engine.io.versions import NULL_VERSION, Version, VersionListing, Versions
from iobench.targets.cloud.login import Login
from iobench.targets.cloud.store import (
    CloudTarget,
    Name,
    RefusedError,
    one_line,
    send_once_and_at_once,
    with_what_is_known,
)
from iobench.targets.connect_times import connecting_for
from iobench.targets.s3.errors import xml_field

_MOST_BLOCKS, _LARGEST_BLOCK = 50_000, 4000 * MIB
# The most that one call of `delete` takes.
_PAGE = 1000
_FORBIDDEN, _BEYOND_THE_END = 403, 416
_SOME_VERSION = "2020-01-01T00:00:00.0000000Z"
_SCOPE = "https://storage.azure.com/.default"
# adlfs takes each of these from a variable too, as do other clients.
_LOGIN_OPTIONS = ("account_name", "account_key", "connection_string", "sas_token")
_NO_SOFT_DELETE = "Use an account without soft delete for blobs."
_ALLOW_VERSIONS = "Give it the role Storage Blob Data Owner, or its SAS the permission x, and then run `iobench clean`."


def _block_id(index: int) -> str:
    """All of one blob must be equally long."""
    return f"{index:05d}"


def _container_and_prefix(url: str) -> str:
    """A URL may name the account's host, with or without the container before it. adlfs would cut it at a #."""
    first, _, rest = url.partition("://")[2].partition("/")
    container, has_host, _ = first.partition("@")
    return rest if "." in first and not has_host else f"{container}/{rest}"


def _with_plain_boundary(sending: Any) -> None:
    """The client leaves the = of a batch's boundary unquoted, which a strict server refuses."""
    request = sending.http_request
    kind, _, boundary = request.headers["Content-Type"].partition("boundary=")
    plain = boundary.replace("=", "x")
    request.headers["Content-Type"] = f"{kind}boundary={plain}"
    request.data = request.data.replace(boundary.encode(), plain.encode())


class _FetchedAhead:
    """The credential that the client sees. It never waits."""

    def __init__(self, target: "AzureTarget") -> None:
        self._target = target

    async def get_token(self, *scopes: str, **challenge: Any) -> Any:
        from azure.core.credentials import AccessToken

        assert self._target.login
        if "tenant_id" in challenge:
            # The client got a 401, and would now send the request again, uncounted.
            raise self._target.refusal("", 401)
        # As expired, so that the client keeps no copy.
        return AccessToken(self._target.login.token, 0)


class AzureTarget(CloudTarget):
    client = "adlfs"
    kind = "Azure Blob Storage"
    extra = "azure"
    login_advice = "Check the key, SAS or login in target.options or the AZURE_ variables, and its rights to the data"
    largest_batch = 256
    parts = "parallel"
    hides_uploads = True
    client_bytes = 45 * MIB
    # As the last write showed it.
    _is_versioned: bool | None = None

    def part_size(self, object_size: int, wanted: int | None = None) -> int:
        if object_size > _LARGEST_BLOCK * _MOST_BLOCKS:
            raise InputError(f"an Azure blob cannot hold {format_size(object_size)}. Spread it over more objects")
        needed = ceil_div(object_size, _MOST_BLOCKS)
        return min(_LARGEST_BLOCK, max(needed, super().part_size(object_size, wanted)))

    async def endpoint_from_environment(self) -> str | None:
        if self.spec.options.get("connection_string"):
            return None
        try:
            self.need_library()
            self._find_account()
        except (InputError, StorageError):
            # `open` meets it again, and says what to do.
            return None
        return self.endpoint

    def _options(self) -> dict[str, Any]:
        from adlfs import AzureBlobFileSystem

        # adlfs hands this one to DefaultAzureCredential.
        no_metadata = {} if self.spec.instance_credentials else {"exclude_managed_identity_credential": True}
        return dict(AzureBlobFileSystem._get_kwargs_from_urls(self.spec.url)) | self.spec.options | no_metadata

    def _find_account(self) -> Any:
        """adlfs's client for the account. It has sent nothing yet."""
        from adlfs import AzureBlobFileSystem

        for name in (*_LOGIN_OPTIONS[1:], "client_secret"):
            remember_secret(os.environ.get(f"AZURE_STORAGE_{name.upper()}"))
        try:
            service = AzureBlobFileSystem(**self._options() | {"skip_instance_cache": True}).service_client
        except Exception as error:
            advice = "Give options.account_name with a login, or options.connection_string"
            raise StorageError(f"cannot set up adlfs: {one_line(error).rstrip('!.')}. {advice}") from error
        url = urlsplit(service.url)
        remember_secret(getattr(service.credential, "account_key", None))
        for signature in parse_qs(url.query).get("sig", []):
            for spelling in (signature, quote(signature), quote(signature, safe="")):
                remember_secret(spelling)
        self.endpoint = f"{url.scheme}://{url.netloc}{url.path}".rstrip("/")
        self.set_path(_container_and_prefix(self.spec.url))
        return service

    async def connect(self, opened: contextlib.AsyncExitStack) -> None:
        import adlfs
        from azure.core.pipeline.transport import AioHttpTransport
        from azure.storage.blob.aio import BlobServiceClient

        found = self._find_account()
        credential = found.credential
        if hasattr(credential, "get_token"):
            self._issuer, credential = credential, _FetchedAhead(self)
            if self._issuer is not self.spec.options.get("credential"):
                opened.push_async_callback(self._issuer.close)
            self.login = await opened.enter_async_context(Login(self._fetch_token))
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context())
        session = aiohttp.ClientSession(
            connector=connector, trust_env=True, cookie_jar=aiohttp.DummyCookieJar(), auto_decompress=False
        )
        send_once_and_at_once(await opened.enter_async_context(session))
        waits: dict[str, Any] = dict.fromkeys(("connection_timeout", "read_timeout"), self.spec.timeout)
        # adlfs passes none of these on, so its client is made once more.
        self._service = BlobServiceClient(
            found.url,
            credential,
            transport=AioHttpTransport(session=session, session_owner=False, **waits),
            retry_total=0,
            permit_redirects=False,
            user_agent=f"adlfs/{adlfs.__version__}",
        )
        self._container = self._service.get_container_client(self.bucket)

    async def _fetch_token(self) -> tuple[str, float]:
        from azure.core.exceptions import AzureError, ClientAuthenticationError

        try:
            token = await self._issuer.get_token(_SCOPE)
        except ClientAuthenticationError as error:
            raise StorageError(
                f"Azure gave no token ({one_line(error)}). Give a key or a SAS in target.options, run az login, "
                "or set target.instance_credentials for the machine's own identity"
            ) from error
        except AzureError as error:
            raise TransientError(f"cannot reach Azure's login: {one_line(error)}. Check it", "login") from error
        remember_secret(token.token)
        return token.token, token.expires_on

    def variables(self, rank: int) -> dict[str, str]:
        options = self._options()
        named = {f"AZURE_STORAGE_{name.upper()}": str(options[name]) for name in _LOGIN_OPTIONS if options.get(name)}
        return named | {"FSSPEC_ABFS": self.as_variable(options)}

    @contextlib.asynccontextmanager
    async def _attempt_on(self, key: str, sending: int = 0) -> AsyncIterator[Any]:
        """Around one request. It gives the blob's client."""
        from azure.core.exceptions import AzureError

        try:
            async with self.attempt(sending):
                yield self._container.get_blob_client(self.prefix + key) if key else None
        except AzureError as error:
            raise self._translate(key, error) from error

    def _translate(self, key: str, error: Any) -> StorageError:
        if isinstance(error.inner_exception, aiohttp.ClientError | OSError):
            return self.broken_connection(error.inner_exception)
        if (response := getattr(error, "response", None)) is None:
            return StorageError(f"{self.where(key)}: {one_line(error)}. Check target.options")
        if response.status_code < 300:
            return TransientError(f"{self.where(key)}: the answer is not Blob Storage's. Check the address", "200")
        code = response.headers.get("x-ms-error-code", "")
        if code == "ContainerNotFound":
            return self.missing_bucket("container")
        message = xml_field(response.body() or b"", "Message") or response.reason
        # The later lines quote what was signed.
        return self.refusal(key, response.status_code, code, str(message).partition("\n")[0])

    async def read(self, read: Read) -> None:
        try:
            async with self._attempt_on(read.key) as blob:
                # One level below download_blob, which splits a long range and retries a broken body.
                with connecting_for(read, self.runtime):
                    stream = await blob._client.blob.download(range=read.range_header)
                async with stream.response.internal_response as answer:
                    await self.receive(read, answer)
        except RefusedError as error:
            if error.status != _BEYOND_THE_END:
                raise

    async def put(self, key: str, data: memoryview) -> None:
        async with self._attempt_on(key, len(data)) as blob:
            # One level below upload_blob, which splits a large blob.
            upload = blob._client.block_blob.upload
            headers = await upload(content_length=len(data), body=data, cls=lambda answer, body, headers: headers)
        self._is_versioned = bool(headers.get("x-ms-version-id"))

    async def begin_upload(self, key: str, size: int) -> str:
        return NO_REQUEST

    async def put_part(self, upload: Upload, index: int, data: memoryview) -> str:
        async with self._attempt_on(upload.key, len(data)) as blob:
            await blob.stage_block(_block_id(index), data, length=len(data))
        return _block_id(index)

    async def finish_upload(self, upload: Upload, receipts: Sequence[str]) -> None:
        async with self._attempt_on(upload.key) as blob:
            await blob.commit_block_list(list(receipts))

    async def abort_uploads(self, key: str) -> None:
        """Azure has no request for it, but drops a blob's staged blocks when the blob is written."""
        more = None
        while True:
            blobs, more = await self.page(key, more, include=["uncommittedblobs"])
            for name in (blob.name[len(self.prefix) :] for blob in blobs if not blob.size):
                if (name == key or key.endswith("/")) and await self.size(name) is None:
                    await self.put(name, memoryview(b""))
                    await self.delete([name])
            if not more:
                return

    async def _properties(self, key: str) -> Any:
        try:
            async with self._attempt_on(key) as blob:
                return await blob.get_blob_properties()
        except NotFoundError:
            return None

    async def size(self, key: str) -> int | None:
        found = await self._properties(key)
        return None if found is None else int(found.size)

    async def page(self, start: str, more: Any, by_folder: bool = False, **query: Any) -> tuple[Sequence[Any], Any]:
        listing = self._container.walk_blobs if by_folder else self._container.list_blobs
        async with self._attempt_on(""):
            pages: Any = listing(self.prefix + start, results_per_page=_PAGE, **query).by_page(more)
            return [entry async for entry in await anext(pages)], pages.continuation_token

    async def list(self, folder: str, starting_with: str = "", more: Any = None) -> Listing:
        entries, more = await self.page(folder + starting_with, more, by_folder=True)
        page = Listing(more=more)
        for entry in entries:
            name = entry.name[len(self.prefix + folder) :]
            if name.endswith("/"):
                page.folders.append(name[:-1])
            else:
                page.objects[name] = entry.size
        return page

    async def versions(self) -> Versions | None:
        """Even without versioning, the account may have had it during an earlier run."""
        try:
            if self._is_versioned is not None:
                await self.page(OWN_NAMES, None, by_folder=True, include=["versions"])
            return await with_what_is_known(_BlobVersions(self), self._is_versioned)
        except RefusedError:
            # An account with a hierarchical namespace has no versions, and may refuse the question.
            return None

    async def whole(self, name: Name) -> bytes:
        async with self._attempt_on(name.key) as blob:
            stream = await blob._client.blob.download(version_id=name.version)
            return bytes(await stream.response.read())

    async def delete_one(self, name: Name) -> None:
        async with self._attempt_on(name.key) as blob:
            await blob.delete_blob(version_id=name.version)

    async def delete_batch(self, names: Sequence[Name]) -> Sequence[int]:
        blobs = [{"name": self.prefix + name.key, "version_id": name.version} for name in names]
        async with self._attempt_on(""):
            answers = await self._container.delete_blobs(
                *blobs, raise_on_any_failure=False, raw_request_hook=_with_plain_boundary
            )
            return [answer.status_code async for answer in answers]

    async def remove_folder(self, folder: str, levels_above: int = 0) -> None:
        """Only an account with a hierarchical namespace has folders. It refuses to delete one that is not empty."""
        name = folder.removesuffix("/")
        found = await self._properties(name)
        if found and found.metadata.get("hdi_isfolder") == "true":
            await self.delete([name])

    async def retention(self) -> Retention | None:
        try:
            async with self._attempt_on(""):
                policy = (await self._service.get_service_properties())["delete_retention_policy"]
        except (RefusedError, NotFoundError):
            policy = None
        if policy and policy.enabled:
            return Retention(f"Soft delete keeps deleted blobs for {counted(policy.days, 'day')}.", _NO_SOFT_DELETE)
        may_keep_versions = self._is_versioned is not False and not await self._may_delete_versions()
        if may_keep_versions and self._is_versioned:
            return Retention("The account has versioning, and this login may not delete versions.", _ALLOW_VERSIONS)
        if policy is None:
            cause = "The account may keep deleted blobs, which this login may not look up."
            return Retention(cause, "Check that it has neither soft delete nor versioning.", is_certain=False)
        if may_keep_versions:
            cause = "The account may have versioning, and this login may not delete versions."
            return Retention(cause, _ALLOW_VERSIONS, is_certain=False)
        return None

    async def _may_delete_versions(self) -> bool:
        """It asks to delete a version of a blob that no one has."""
        try:
            await self.delete_all([Name(unused_key(), _SOME_VERSION)])
        except RefusedError as error:
            return error.status != _FORBIDDEN
        return True


class _BlobVersions(Versions):
    def __init__(self, target: AzureTarget) -> None:
        self._target = target

    async def list(self, starting_with: str, by_folder: bool = False, more: Any = None) -> VersionListing:
        entries, more = await self._target.page(starting_with, more, by_folder, include=["versions"])
        versions, folders = [], []
        # Azure lists the oldest first.
        for entry in reversed(entries):
            key = entry.name[len(self._target.prefix) :]
            if by_folder and key.endswith("/"):
                folders.append(key[:-1])
            else:
                is_latest = bool(entry.is_current_version or not entry.version_id)
                versions.append(Version(key, entry.version_id or NULL_VERSION, entry.size, is_latest, False))
        return VersionListing(versions, folders, more)

    async def read(self, version: Version) -> bytes:
        return await self._target.whole(Name(version.key, None if version.id == NULL_VERSION else version.id))

    async def delete(self, versions: Sequence[Version]) -> None:
        # The current version cannot be deleted by its id. A plain delete makes it an old one.
        await self._target.delete([version.key for version in versions if version.is_latest])
        named = [Name(version.key, version.id) for version in versions if version.id != NULL_VERSION]
        await self._target.delete_all(named)
