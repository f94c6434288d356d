"""S3 through s3fs: what an ordinary Python loader would get from the same storage."""

import asyncio
import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import Any

import aiohttp
from aiobotocore.credentials import AioCredentials
from botocore import exceptions as boto_errors
from botocore.parsers import ResponseParserError

from iobench.base.errors import InputError, NotFoundError, StorageError, TransientError, one_a_line
from iobench.base.redact import redact, redact_echo
from iobench.base.units import MIB, ceil_div, format_size
from iobench.base.urls import port_of
from iobench.engine.io.payload import Blob
from iobench.engine.io.target import OWN_NAMES, Listing, Read, Retention, Target, Upload
from iobench.engine.io.versions import Versions
from iobench.engine.runtime import Runtime, for_each
from iobench.targets.connect_times import connecting_for
from iobench.targets.s3 import errors, session
from iobench.targets.s3.credentials import Lease, Renewed, UsersKeys
from iobench.targets.s3.keys import LARGEST_PART, MOST_PARTS, SMALLEST_PART, S3Spec
from iobench.targets.s3.route import WITH_SESSION, is_directory_bucket, route_to, split_url
from iobench.targets.s3.signing import Credentials
from iobench.targets.s3.versions import S3Versions

# botocore cannot tell whether an upload moves, so one may take as long as this rate needs.
_SLOWEST_UPLOAD = 1e6
# The least that shows whether parts must be equal.
_UNEQUAL_PARTS, _EQUAL_PARTS = (SMALLEST_PART + 1, SMALLEST_PART, 1), (SMALLEST_PART, 1)


class S3fsTarget(Target):
    client = "s3fs"
    spec_class = S3Spec
    spec: S3Spec
    parts = "parallel"
    is_object_store = True
    hides_uploads = True
    streams = True
    client_bytes = 42 * MIB

    def __init__(self, spec: S3Spec, runtime: Runtime) -> None:
        super().__init__(spec, runtime)
        self.bucket, prefix = split_url(spec.url)
        self._is_directory = is_directory_bucket(self.bucket)
        self.prefix = f"{prefix}/" if prefix else ""
        self.endpoint = spec.first_endpoint or "the S3 endpoint"
        self._own_keys = Renewed(UsersKeys(spec, runtime).fetch)
        # A directory bucket takes the keys of a session in place of the user's own.
        self._session_keys = Renewed(self._create_session)
        self.keys = self._own_keys
        self._versions = S3Versions(self)
        self._needs_equal_parts = False
        self._batch_deletes = True
        self._finish_sent: set[str] = set()
        self.s3: Any = None

    def part_size(self, object_size: int, wanted: int | None = None) -> int:
        if object_size > LARGEST_PART * MOST_PARTS:
            raise InputError(f"an S3 object cannot hold {format_size(object_size)}. Spread it over more objects")
        needed = ceil_div(object_size, MOST_PARTS * MIB) * MIB
        return min(LARGEST_PART, max(SMALLEST_PART, needed, super().part_size(object_size, wanted)))

    def where(self, key: str) -> str:
        return f"{self.spec.label}/{key}".rstrip("/") + f" at {self.endpoint}"

    async def open(self) -> None:
        if not self.spec.anonymous:
            await self._own_keys.start()
        try:
            if self.s3 is None:
                self._system, self.s3 = await session.connect(self.spec, self._own_keys.for_botocore)
        except (boto_errors.BotoCoreError, ValueError) as error:
            raise StorageError(f"cannot set up S3: {error}. Check the AWS variables and ~/.aws/config") from error
        self.endpoint = redact(self.s3.meta.endpoint_url)
        if self._is_directory:
            await self._begin_sessions()

    async def _begin_sessions(self) -> None:
        def sign_with_them(request: Any, **_: Any) -> None:
            if "identity_cache" in (signing := request.context.get("signing", {})):
                signing["identity_cache"] = self._session_keys

        with self.explained(""):
            route = await route_to(self.s3, self.bucket)
        if route.signature == WITH_SESSION:
            await self._session_keys.start()
            self.keys = self._session_keys
            self.s3.meta.events.register_last("before-sign.s3", sign_with_them)

    async def _create_session(self, is_refused: bool) -> Lease:
        given = (await self.call("create_session", ""))["Credentials"]
        keys = Credentials(
            given["AccessKeyId"], given["SecretAccessKey"], given["SessionToken"], "x-amz-s3session-token"
        )
        return Lease(keys, given["Expiration"].timestamp())

    async def endpoint_from_environment(self) -> str | None:
        if self.spec.endpoint:
            return None
        try:
            _, client = await session.connect(self.spec, AioCredentials("", ""))
        except (boto_errors.BotoCoreError, ValueError):
            # `open` meets it again, and says what to do.
            return None
        await client.close()
        return redact(client.meta.endpoint_url)

    async def reach(self) -> None:
        await self.list("", OWN_NAMES)

    async def close(self) -> None:
        self._own_keys.stop()
        self._session_keys.stop()
        if self.s3:
            await self.s3.close()

    async def describe(self) -> dict[str, Any]:
        endpoints = ", ".join(self.spec.by_endpoint()) or self.endpoint
        region = self.s3.meta.region_name
        return {
            "kind": "S3",
            "endpoint": endpoints,
            "region": region,
            "hidden_cache": self.spec.hidden_cache(self.endpoint),
        }

    @contextlib.contextmanager
    def explained(self, key: str) -> Iterator[None]:
        try:
            yield
        except (
            boto_errors.ClientError,
            boto_errors.BotoCoreError,
            ResponseParserError,
            aiohttp.ClientError,
            OSError,
        ) as error:
            # s3fs wraps botocore's error in an OSError.
            cause = error.__cause__ if isinstance(error.__cause__, boto_errors.ClientError) else error
            raise self._translate(key, cause) from error

    def _translate(self, key: str, error: BaseException) -> StorageError:
        if isinstance(error, boto_errors.ClientError):
            details, metadata = error.response.get("Error", {}), error.response.get("ResponseMetadata", {})
            region = metadata.get("HTTPHeaders", {}).get("x-amz-bucket-region") or details.get("Region", "")
            status = metadata.get("HTTPStatusCode", 500)
            return errors.refusal(
                self.where(key), status, details.get("Code") or "", details.get("Message") or "", region
            )
        if isinstance(error, boto_errors.ReadTimeoutError | boto_errors.ConnectTimeoutError):
            return errors.broken_connection(self.endpoint, TimeoutError())
        connection_errors = (boto_errors.ConnectionError, boto_errors.HTTPClientError, boto_errors.IncompleteReadError)
        if isinstance(error, boto_errors.BotoCoreError) and not isinstance(error, connection_errors):
            return StorageError(
                f"{self.where(key)}: {redact_echo(' '.join(str(error).split()))}. Check the target and the AWS settings"
            )
        return errors.broken_connection(self.endpoint, getattr(error, "kwargs", {}).get("error") or error)

    async def call(self, method: str, key: str, through_s3fs: bool = False, **arguments: Any) -> Any:
        keys = self._own_keys if method == "create_session" else self.keys
        lease = keys.lease
        try:
            with self.explained(key):
                if through_s3fs:
                    return await self._system._call_s3(method, Bucket=self.bucket, **arguments)
                return await getattr(self.s3, method)(Bucket=self.bucket, **arguments)
        except StorageError as error:
            answer = error.__cause__ and (error.__cause__.__cause__ or error.__cause__)
            if isinstance(answer, boto_errors.ClientError):
                status = answer.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
                await self.raise_if_expired(error, answer.operation_name, key, status, keys, lease)
            raise

    async def raise_if_expired(
        self, refusal: StorageError, operation: str, key: str, status: int, keys: Renewed, lease: Lease
    ) -> None:
        """The next attempt then has new keys, if there are any. `lease` is what the request was signed with."""
        if self.spec.anonymous:
            return
        if not (isinstance(refusal, TransientError) and refusal.reason == "expired"):
            if not errors.may_mean_expired(operation, status, time.time() >= lease.ends):
                return
            refusal = errors.expired(self.where(key), f"the likely cause of a {status}")
        await keys.replace(lease)
        raise TransientError(one_a_line([str(refusal), str(keys.failure)]), "expired") if keys.failure else refusal

    async def on_object(self, method: str, key: str, through_s3fs: bool = False, **arguments: Any) -> Any:
        return await self.call(method, key, through_s3fs, Key=self.prefix + key, **arguments)

    async def read(self, read: Read) -> None:
        # This is s3fs's ranged cat_file, opened up to see the first byte and the status.
        wanted = {"Range": byte_range} if (byte_range := read.range_header) else {}
        with connecting_for(read, self.runtime):
            answer = await self.on_object("get_object", read.key, through_s3fs=True, **wanted)
        read.first_byte = self.runtime.now()
        try:
            status, served = answer["ResponseMetadata"]["HTTPStatusCode"], answer.get("ContentRange", "")
            if not errors.answers_range(status, served, answer.get("ContentLength"), read.offset, read.length):
                raise errors.range_ignored(self.where(read.key))
            with self.explained(read.key):
                while chunk := await answer["Body"].read(read.length + 1):
                    if read.received + len(chunk) > read.length:
                        raise errors.range_ignored(self.where(read.key))
                    read.deliver(chunk)
                    if read.streamed_body and read.received < read.length:
                        read.streamed_body.note(read.offset + read.received)
                        await read.streamed_body.demand()
        finally:
            answer["Body"].close()

    async def _send(self, method: str, key: str, data: memoryview, **arguments: Any) -> str:
        with self.explained(key):
            async with asyncio.timeout(self.spec.timeout + len(data) / _SLOWEST_UPLOAD):
                answer = await self.on_object(method, key, through_s3fs=True, Body=bytes(data), **arguments)
        return str(answer.get("ETag", ""))

    async def put(self, key: str, data: memoryview) -> None:
        await self._send("put_object", key, data)

    async def put_part(self, upload: Upload, index: int, data: memoryview) -> str:
        return await self._send("upload_part", upload.key, data, UploadId=upload.token, PartNumber=index + 1)

    async def begin_upload(self, key: str, size: int) -> str:
        answer = await self.on_object("create_multipart_upload", key)
        if not answer.get("UploadId"):
            raise TransientError(f"{self.where(key)}: the store began an upload without naming it", "200")
        return str(answer["UploadId"])

    async def finish_upload(self, upload: Upload, receipts: Sequence[str]) -> None:
        parts = [{"PartNumber": index + 1, "ETag": tag} for index, tag in enumerate(receipts)]
        repeated = upload.token in self._finish_sent
        self._finish_sent.add(upload.token)
        try:
            await self.on_object(
                "complete_multipart_upload", upload.key, UploadId=upload.token, MultipartUpload={"Parts": parts}
            )
        except NotFoundError:
            # An earlier attempt may have worked, and only its answer was lost.
            if not repeated or await self.size(upload.key) != upload.size:
                raise
        self._finish_sent.discard(upload.token)

    async def try_unequal_parts(self, key: str) -> int:
        try:
            await self._upload_zeros(key, _UNEQUAL_PARTS)
        except TransientError:
            raise
        except StorageError:
            # Stores word it in many ways. The sizes were the cause if equal ones are taken.
            await self._upload_zeros(key, _EQUAL_PARTS)
            self._needs_equal_parts = True
        return sum(_EQUAL_PARTS if self._needs_equal_parts else _UNEQUAL_PARTS)

    async def _upload_zeros(self, key: str, sizes: Sequence[int]) -> None:
        upload = Upload(key, sum(sizes), sizes[0], await self.begin_upload(key, sum(sizes)))
        try:
            receipts = [await self.put_part(upload, at, memoryview(bytes(size))) for at, size in enumerate(sizes)]
            await self.finish_upload(upload, receipts)
        except StorageError:
            with contextlib.suppress(NotFoundError):
                await self.on_object("abort_multipart_upload", key, UploadId=upload.token)
            raise

    def learnt(self) -> dict[str, Any]:
        return {"equal_parts": True} if self._needs_equal_parts else {}

    async def abort_uploads(self, key: str) -> None:
        whole, is_folder = self.prefix + key, key.endswith("/")
        uploads = await self._uploads(self._listable(whole), has_pages=is_folder or self._is_directory)
        if is_folder and not uploads:
            # MinIO takes a prefix for a whole key, and lists the others only without one. A login may forbid that.
            with contextlib.suppress(StorageError):
                uploads = await self._uploads("", has_pages=True)
        for name, upload in uploads:
            if name == whole or (is_folder and name.startswith(whole)):
                with contextlib.suppress(NotFoundError):
                    await self.on_object("abort_multipart_upload", name.removeprefix(self.prefix), UploadId=upload)

    async def _uploads(self, prefix: str, has_pages: bool) -> list[tuple[str, str]]:
        """The keys and the ids of unfinished ones."""
        uploads, more = [], dict[str, Any]()
        while True:
            found = await self.call("list_multipart_uploads", prefix.removeprefix(self.prefix), Prefix=prefix, **more)
            uploads += [(upload["Key"], upload["UploadId"]) for upload in found.get("Uploads", [])]
            if not (has_pages and found.get("IsTruncated") and found.get("NextKeyMarker")):
                return uploads
            more = {"KeyMarker": found["NextKeyMarker"]}

    def ports(self) -> set[int]:
        return {port_of(self.s3.meta.endpoint_url)}

    def variables(self, rank: int) -> dict[str, str]:
        found = dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), self.s3.meta.region_name)
        if self.spec.endpoint:
            # Libraries differ in the name that they look for.
            names = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "S3_ENDPOINT_URL")
            found |= dict.fromkeys(names, self.s3.meta.endpoint_url)
        if not self.spec.instance_credentials:
            found["AWS_EC2_METADATA_DISABLED"] = "true"
        # Keys that expire are left for the other client to renew, from the same source.
        if self._own_keys.is_lasting:
            names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
            found |= {name: key for name, key in zip(names, self._own_keys.lease.keys, strict=False) if key}
        return found

    def _listable(self, prefix: str) -> str:
        """A directory bucket lists only whole folders."""
        return prefix[: prefix.rfind("/") + 1] if self._is_directory else prefix

    async def retention(self) -> Retention | None:
        return None if self._is_directory else await self._versions.retention()

    async def versions(self) -> Versions | None:
        return self._versions if not self._is_directory and await self._versions.may_exist() else None

    async def size(self, key: str) -> int | None:
        try:
            return int((await self.on_object("head_object", key))["ContentLength"])
        except NotFoundError:
            return None

    async def prestage(self, key: str, blob: Blob) -> None:
        """The request that makes CoreWeave's LOTA fetch an object."""
        if self.spec.prestages_in_provider_cache:
            await self.on_object("head_object", key, Range="bytes=0-0")

    async def list(self, folder: str, starting_with: str = "", more: Any = None) -> Listing:
        inside = self.prefix + folder
        token = {"ContinuationToken": more} if more else {}
        wanted = inside + starting_with
        answer = await self.call("list_objects_v2", folder, Prefix=self._listable(wanted), Delimiter="/", **token)
        if "IsTruncated" not in answer:
            raise TransientError(f"{self.where(folder)}: the answer is no S3 listing. Check the endpoint", "200")
        objects = [item for item in answer.get("Contents", []) if item["Key"].startswith(wanted)]
        folders = [item["Prefix"] for item in answer.get("CommonPrefixes", []) if item["Prefix"].startswith(wanted)]
        return Listing(
            {item["Key"][len(inside) :]: item["Size"] for item in objects},
            [name[len(inside) : -1] for name in folders],
            more=answer.get("NextContinuationToken") if answer["IsTruncated"] else None,
        )

    async def delete(self, keys: Sequence[str]) -> None:
        await self.delete_many([(key, None) for key in keys])

    async def delete_many(self, wanted: Sequence[tuple[str, str | None]]) -> None:
        """Each is a key, with the id of a version if that is what must go."""
        if len(wanted) > 1 and self._batch_deletes:
            named = [{"Key": self.prefix + key} | ({"VersionId": id} if id else {}) for key, id in wanted]
            try:
                answer = await self.call("delete_objects", "", Delete={"Objects": named, "Quiet": True})
                refused = {failure.get("Key") for failure in answer.get("Errors", [])}
                wanted = [one for one in wanted if self.prefix + one[0] in refused]
            except TransientError:
                raise
            except StorageError:
                # Some stores refuse the batch for its checksum.
                self._batch_deletes = False

        async def delete_if_there(one: tuple[str, str | None]) -> None:
            key, id = one
            with contextlib.suppress(NotFoundError):
                await (self.on_object("delete_object", key, VersionId=id) if id else self.delete_one(key))

        await for_each(wanted, delete_if_there, min(16, len(wanted)))

    async def delete_one(self, key: str) -> None:
        answer = await self.on_object("delete_object", key)
        self._versions.note_delete(answer.get("DeleteMarker", False), answer.get("VersionId", ""))
