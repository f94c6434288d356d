"""The native S3 client. Requests on one object use iobench's own transport; the rest is s3fs's.

That includes HEAD and DELETE: botocore spends 2 ms of CPU on each, which `small-files` would blame on the store.
"""

import os
import re
import ssl
from typing import Any
from urllib.parse import quote, urlsplit

from botocore.httpsession import get_cert_path
from botocore.utils import get_environ_proxies

from iobench.base.errors import InputError, NotFoundError, StorageError, TransientError
from iobench.engine.target import Read, Upload
from iobench.targets.s3 import errors
from iobench.targets.s3.response import Response
from iobench.targets.s3.s3fs_target import S3fsTarget
from iobench.targets.s3.signing import Signer
from iobench.targets.s3.transport import ConnectionPool

_needs_quoting = re.compile(r"[^A-Za-z0-9/_.~-]").search


class NativeS3Target(S3fsTarget):
    client = "native"
    drops_unchecked_bytes = True
    _pool: ConnectionPool | None = None

    async def open(self) -> None:
        await super().open()
        # botocore knows every rule for turning a bucket into a host and a path, so it is asked.
        with self.explained(""):
            example = await self.s3.generate_presigned_url("get_object", {"Bucket": self.bucket, "Key": "k"})
        url = urlsplit(example)
        proxies = get_environ_proxies(example)
        if url.scheme in proxies:
            raise InputError(
                f"{url.scheme.upper()}_PROXY applies to {self.endpoint}, and the native client uses no proxy; "
                f"add {url.hostname} to NO_PROXY, or set target.client to s3fs"
            )
        default_port = 443 if url.scheme == "https" else 80
        self._root = url.path.removesuffix("k") + quote(self.prefix)
        self._virtual = not url.path.endswith(f"/{self.bucket}/k")
        self._signer = Signer(url.netloc.removesuffix(f":{default_port}"), self.s3.meta.region_name, self.spec.headers)
        tls = self._tls_context() if url.scheme == "https" else None
        self._pool = ConnectionPool(url.hostname or "", url.port or default_port, tls, self.spec.timeout, self.runtime)

    def _tls_context(self) -> ssl.SSLContext:
        bundle = self.session.get_config_variable("ca_bundle") or os.environ.get("REQUESTS_CA_BUNDLE")
        try:
            return ssl.create_default_context(cafile=bundle or get_cert_path(True))
        except OSError as error:
            raise StorageError(f"cannot load the CA bundle {bundle}: {error}; check AWS_CA_BUNDLE") from error

    async def close(self) -> None:
        if self._pool:
            self._pool.close()
        await super().close()

    async def describe(self) -> dict[str, Any]:
        return await super().describe() | {"addressing": "virtual" if self._virtual else "path"}

    async def _exchange(
        self, method: str, key: str, query: str, extra: str, body: memoryview | None, response: Response
    ) -> None:
        assert self._pool
        if self.runtime.now() > self.credentials_due:
            await self.refresh_credentials()
        path = self._root + (quote(key) if _needs_quoting(key) else key)
        headers = self._signer.header_lines(method, path, query, self.credentials)
        head = f"{method} {path}{'?' if query else ''}{query} HTTP/1.1\r\n{headers}{extra}\r\n\r\n"
        try:
            await self._pool.exchange(head.encode(), body, response)
        except OSError as error:
            raise errors.broken_connection(self.endpoint, error) from error
        if response.status >= 300 or b"<Error>" in response.body:
            code, message = (errors.xml_field(response.body, name) for name in ("Code", "Message"))
            region = response.header(b"x-amz-bucket-region") or errors.xml_field(response.body, "Region")
            if code in errors.EXPIRED:
                await self.reload_credentials()
            raise errors.refusal(self.where(key), response.status, code, message, region)

    async def read(self, read: Read) -> None:
        def is_the_range(answer: Response) -> bool:
            served = answer.header(b"content-range")
            return errors.answers_range(answer.status, served, answer.length, read.offset, read.length)

        response = Response(read.into, is_the_range)
        if read.spots is not None:
            response.spots = [spot - read.offset for spot in read.spots]
        response.tap, response.offset = read.tap, read.offset
        wanted = f"range: {byte_range}" if (byte_range := read.range_header) else "accept: */*"
        try:
            await self._exchange("GET", read.key, "", wanted, None, response)
        finally:
            read.received = response.delivered
            read.first_byte = response.first_byte
        if response.rejected:
            raise errors.range_ignored(self.where(read.key))

    async def _upload(self, key: str, query: str, data: memoryview) -> str:
        response = Response()
        await self._exchange("PUT", key, query, f"content-length: {len(data)}", data, response)
        self.keeps_versions = response.header(b"x-amz-version-id") not in ("", "null")
        return response.header(b"etag")

    async def put(self, key: str, data: memoryview) -> None:
        await self._upload(key, "", data)

    async def put_part(self, upload: Upload, index: int, data: memoryview) -> str:
        query = f"partNumber={index + 1}&uploadId={quote(upload.token, safe='')}"
        if not (receipt := await self._upload(upload.key, query, data)):
            raise TransientError(f"{self.where(upload.key)}: the store took a part without an ETag", "200")
        return receipt

    async def size(self, key: str) -> int | None:
        response = Response(to_head=True)
        try:
            await self._exchange("HEAD", key, "", "accept: */*", None, response)
        except NotFoundError:
            return None
        return int(response.header(b"content-length") or 0)

    async def delete_one(self, key: str) -> None:
        await self._exchange("DELETE", key, "", "accept: */*", None, Response())
