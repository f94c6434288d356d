"""S3 through s3fs: what an ordinary Python loader would get from the same storage."""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from botocore import exceptions as boto_errors
from botocore.parsers import ResponseParserError

from iobench.base.errors import InputError, NotFoundError, StorageError, TransientError
from iobench.base.redact import redact, remember_secret
from iobench.base.units import MIB, ceil_div, format_size
from iobench.engine.io.payload import Blob
from iobench.engine.io.target import Listing, Read, Target, Upload
from iobench.engine.runtime import Runtime, for_each
from iobench.targets.s3 import errors, session
from iobench.targets.s3.keys import LARGEST_PART, MOST_PARTS, SMALLEST_PART, S3Spec
from iobench.targets.s3.route import is_directory_bucket, split_url
from iobench.targets.s3.signing import Credentials

_CREDENTIAL_CHECK_INTERVAL = 1.0
# botocore cannot tell whether an upload moves, so one may take as long as this rate needs.
_SLOWEST_UPLOAD = 1e6
_USUAL_PORTS = {"http": 80, "https": 443}


class S3fsTarget(Target):
    client = "s3fs"
    spec_class = S3Spec
    spec: S3Spec
    parts = "parallel"
    hides_uploads = True
    streams = True
    client_bytes = 42 * MIB

    def __init__(self, spec: S3Spec, runtime: Runtime) -> None:
        super().__init__(spec, runtime)
        self.bucket, prefix = split_url(spec.url)
        self._is_directory = is_directory_bucket(self.bucket)
        self.prefix = f"{prefix}/" if prefix else ""
        self.endpoint = spec.first_endpoint or "the S3 endpoint"
        self.credentials: Credentials | None = None
        self.credentials_due = 0.0
        self._credential_source: Any = None
        self._batch_deletes = True
        self._finish_sent: set[str] = set()
        self.s3: Any = None
        self.named_a_version = False

    def part_size(self, object_size: int, wanted: int | None = None) -> int:
        if object_size > LARGEST_PART * MOST_PARTS:
            raise InputError(f"an S3 object cannot hold {format_size(object_size)}; spread it over more objects")
        needed = ceil_div(object_size, MOST_PARTS * MIB) * MIB
        return min(LARGEST_PART, max(SMALLEST_PART, needed, super().part_size(object_size, wanted)))

    def where(self, key: str) -> str:
        return f"{self.spec.label}/{key}".rstrip("/") + f" at {self.endpoint}"

    async def open(self) -> None:
        try:
            self.session = session.new_session(self.spec)
            self._system, self.s3 = await session.connect(self.spec, self.session)
            self.endpoint = redact(self.s3.meta.endpoint_url)
            self._credential_source = None if self.spec.anonymous else await self.session.get_credentials()
        except (boto_errors.BotoCoreError, ValueError) as error:
            raise StorageError(f"cannot set up S3: {error}; check the AWS variables and ~/.aws/config") from error
        if not self.spec.anonymous and self._credential_source is None:
            raise StorageError(
                "no S3 credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or AWS_PROFILE, "
                "or target.instance_credentials for the machine's own role"
            )
        await self.refresh_credentials()

    async def endpoint_from_environment(self) -> str | None:
        if self.spec.endpoint:
            return None
        try:
            _, client = await session.connect(self.spec, session.new_session(self.spec))
        except (boto_errors.BotoCoreError, ValueError):
            # `open` meets it again, and says what to do.
            return None
        await client.close()
        return redact(client.meta.endpoint_url)

    async def reach(self) -> None:
        await self.list("", "iobench-")

    async def close(self) -> None:
        if self.s3:
            await self.s3.close()

    async def refresh_credentials(self) -> None:
        # Set first, so that other requests go on with the present ones meanwhile.
        self.credentials_due = self.runtime.now() + _CREDENTIAL_CHECK_INTERVAL
        self.credentials = await self.current_credentials()

    async def current_credentials(self) -> Credentials | None:
        """botocore renews the kinds that can be renewed, shortly before they expire."""
        if not self._credential_source:
            return None
        with self.explained(""):
            frozen = await self._credential_source.get_frozen_credentials()
        for secret in (frozen.access_key, frozen.secret_key, frozen.token):
            remember_secret(secret)
        return Credentials(frozen.access_key, frozen.secret_key, frozen.token)

    async def reload_credentials(self) -> None:
        """After the store called them expired: another program may have written new ones to the files."""
        with self.explained(""):
            if self._credential_source and (fresh := await session.new_session(self.spec).get_credentials()):
                self._credential_source = self.s3._request_signer._credentials = fresh
        await self.refresh_credentials()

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
                f"{self.where(key)}: {' '.join(str(error).split())}; check the target and the AWS settings"
            )
        return errors.broken_connection(self.endpoint, getattr(error, "kwargs", {}).get("error") or error)

    async def _call(self, method: str, key: str, through_s3fs: bool = False, **arguments: Any) -> Any:
        try:
            with self.explained(key):
                if through_s3fs:
                    return await self._system._call_s3(method, Bucket=self.bucket, **arguments)
                return await getattr(self.s3, method)(Bucket=self.bucket, **arguments)
        except TransientError as error:
            if error.reason == "expired":
                await self.reload_credentials()
            raise

    async def _on_object(self, method: str, key: str, through_s3fs: bool = False, **arguments: Any) -> Any:
        return await self._call(method, key, through_s3fs, Key=self.prefix + key, **arguments)

    async def read(self, read: Read) -> None:
        # This is s3fs's ranged cat_file, opened up to see the first byte and the status.
        wanted = {"Range": byte_range} if (byte_range := read.range_header) else {}
        answer = await self._on_object("get_object", read.key, through_s3fs=True, **wanted)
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
                answer = await self._on_object(method, key, through_s3fs=True, Body=bytes(data), **arguments)
        self.named_a_version = answer.get("VersionId") not in (None, "", "null")
        return str(answer.get("ETag", ""))

    async def put(self, key: str, data: memoryview) -> None:
        await self._send("put_object", key, data)

    async def put_part(self, upload: Upload, index: int, data: memoryview) -> str:
        return await self._send("upload_part", upload.key, data, UploadId=upload.token, PartNumber=index + 1)

    async def begin_upload(self, key: str, size: int) -> str:
        answer = await self._on_object("create_multipart_upload", key)
        if not answer.get("UploadId"):
            raise TransientError(f"{self.where(key)}: the store began an upload without naming it", "200")
        return str(answer["UploadId"])

    async def finish_upload(self, upload: Upload, receipts: Sequence[str]) -> None:
        parts = [{"PartNumber": index + 1, "ETag": tag} for index, tag in enumerate(receipts)]
        repeated = upload.token in self._finish_sent
        self._finish_sent.add(upload.token)
        try:
            await self._on_object(
                "complete_multipart_upload", upload.key, UploadId=upload.token, MultipartUpload={"Parts": parts}
            )
        except NotFoundError:
            # An earlier attempt may have worked, and only its answer was lost.
            if not repeated or await self.size(upload.key) != upload.size:
                raise
        self._finish_sent.discard(upload.token)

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
                    await self._on_object("abort_multipart_upload", name.removeprefix(self.prefix), UploadId=upload)

    async def _uploads(self, prefix: str, has_pages: bool) -> list[tuple[str, str]]:
        """The keys and the ids of unfinished ones."""
        uploads, more = [], dict[str, Any]()
        while True:
            found = await self._call("list_multipart_uploads", prefix.removeprefix(self.prefix), Prefix=prefix, **more)
            uploads += [(upload["Key"], upload["UploadId"]) for upload in found.get("Uploads", [])]
            if not (has_pages and found.get("IsTruncated") and found.get("NextKeyMarker")):
                return uploads
            more = {"KeyMarker": found["NextKeyMarker"]}

    def ports(self) -> set[int]:
        url = urlsplit(self.s3.meta.endpoint_url)
        return {url.port or _USUAL_PORTS[url.scheme]}

    def variables(self, rank: int) -> dict[str, str]:
        found = dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), self.s3.meta.region_name)
        if self.spec.endpoint:
            # Libraries differ in the name that they look for.
            names = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "S3_ENDPOINT_URL")
            found |= dict.fromkeys(names, self.s3.meta.endpoint_url)
        if not self.spec.instance_credentials:
            found["AWS_EC2_METADATA_DISABLED"] = "true"
        # Keys that expire are left for the other client to renew, from the same source.
        if self.credentials and not hasattr(self._credential_source, "refresh_needed"):
            names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
            found |= {name: key for name, key in zip(names, self.credentials, strict=False) if key}
        return found

    def _listable(self, prefix: str) -> str:
        """A directory bucket lists only whole folders."""
        return prefix[: prefix.rfind("/") + 1] if self._is_directory else prefix

    async def keeps_versions(self) -> bool | None:
        # R2 names a version for every upload, though it keeps none.
        if not self.named_a_version:
            return False
        try:
            return bool((await self._call("get_bucket_versioning", "")).get("Status") == "Enabled")
        except StorageError:
            return None

    async def size(self, key: str) -> int | None:
        try:
            return int((await self._on_object("head_object", key))["ContentLength"])
        except NotFoundError:
            return None

    async def prestage(self, key: str, blob: Blob) -> None:
        """The request that makes CoreWeave's LOTA fetch an object."""
        if self.spec.prestages_in_provider_cache:
            await self._on_object("head_object", key, Range="bytes=0-0")

    async def list(self, folder: str, starting_with: str = "", more: Any = None) -> Listing:
        inside = self.prefix + folder
        token = {"ContinuationToken": more} if more else {}
        wanted = inside + starting_with
        answer = await self._call("list_objects_v2", folder, Prefix=self._listable(wanted), Delimiter="/", **token)
        if "IsTruncated" not in answer:
            raise TransientError(f"{self.where(folder)}: the answer is no S3 listing; check the endpoint", "200")
        objects = [item for item in answer.get("Contents", []) if item["Key"].startswith(wanted)]
        folders = [item["Prefix"] for item in answer.get("CommonPrefixes", []) if item["Prefix"].startswith(wanted)]
        return Listing(
            {item["Key"][len(inside) :]: item["Size"] for item in objects},
            [name[len(inside) : -1] for name in folders],
            more=answer.get("NextContinuationToken") if answer["IsTruncated"] else None,
        )

    async def delete(self, keys: Sequence[str]) -> None:
        if len(keys) > 1 and self._batch_deletes:
            wanted = {"Objects": [{"Key": self.prefix + key} for key in keys], "Quiet": True}
            try:
                answer = await self._call("delete_objects", "", Delete=wanted)
                refused = {failure.get("Key") for failure in answer.get("Errors", [])}
                keys = [key for key in keys if self.prefix + key in refused]
            except TransientError:
                raise
            except StorageError:
                # Some stores refuse the batch for its checksum.
                self._batch_deletes = False

        async def delete_if_there(key: str) -> None:
            with contextlib.suppress(NotFoundError):
                await self.delete_one(key)

        await for_each(keys, delete_if_there, min(16, len(keys)))

    async def delete_one(self, key: str) -> None:
        await self._on_object("delete_object", key)
