"""The native S3 client. Requests on one object use iobench's own transport; the rest is s3fs's.

That includes HEAD and DELETE: botocore spends 2 ms of CPU on each, which `small-files` would blame on the store.
"""

import os
import ssl
from typing import Any
from urllib.parse import quote

from botocore.exceptions import MissingDependencyException
from botocore.httpsession import create_urllib3_context, get_cert_path
from botocore.utils import get_environ_proxies

from iobench.base.errors import InputError, NotFoundError, StorageError, TransientError
from iobench.base.units import MIB
from iobench.engine.io.payload import Unmade
from iobench.engine.io.target import SMALL_READ, Read, Upload
from iobench.targets.s3 import errors
from iobench.targets.s3.credentials import Lease
from iobench.targets.s3.headers import Headers
from iobench.targets.s3.listing import take_objects
from iobench.targets.s3.plain_answer import PlainAnswer
from iobench.targets.s3.pool import ConnectionPool
from iobench.targets.s3.response import Response, response_to
from iobench.targets.s3.route import WITH_SESSION, Route, route_to
from iobench.targets.s3.s3fs_target import S3fsTarget
from iobench.targets.s3.signing import Signer, quoted
from iobench.targets.s3.transport import HttpConnection

_METHODS = {"GetObject": "GET", "HeadObject": "HEAD", "PutObject": "PUT", "UploadPart": "PUT", "DeleteObject": "DELETE"}
_SIGNATURES = (None, "v4", "s3v4", WITH_SESSION)
# A body this large is sent only once the store has agreed to take it. A smaller one costs less than the round trip.
_ASK_FIRST_FROM = 2 * MIB
_EXPECTATION_FAILED = 417


class NativeS3Target(S3fsTarget):
    client = "native"
    drops_unchecked_bytes = makes_bytes = chains_reads = True
    _pool: ConnectionPool
    _route: Route | None = None
    _answers_expect = True

    async def open(self) -> None:
        await super().open()
        self.s3.meta.events.register("before-parse.s3.ListObjectsV2", take_objects, unique_id="take-objects")
        route = await self._servable_route()
        self._root = route.url.path + quote(self.prefix)
        headers = Headers(self.spec, self.s3.meta.service_model)
        self._signers = {
            name: Signer(route.host_header, route.region, headers.of(name), route.service) for name in _METHODS
        }
        self._head_of_get = self._signers["GetObject"].head_of_get
        tls = self._tls_context() if route.url.scheme == "https" else None
        self._pool = ConnectionPool(route.url.hostname or "", route.port, tls, self.spec.timeout, self.runtime)
        self._route = route
        self._signs = not self.spec.anonymous

    async def warm_up(self) -> None:
        await self._pool.sound_out()

    async def _servable_route(self) -> Route:
        with self.explained(""):
            try:
                route = await route_to(self.s3, self.bucket)
            except MissingDependencyException:
                route = None
        if route is None or route.signature not in _SIGNATURES:
            signature = route.signature if route else "v4a"
            needs = ", after `pip install awscrt`" if route is None else ""
            raise InputError(
                f"{self.spec.label} takes the signature {signature}, which the native client cannot make. "
                f"Give the target `client: s3fs`{needs}"
            )
        if route.url.scheme in get_environ_proxies(route.url.geturl()):
            raise InputError(
                f"{route.url.scheme.upper()}_PROXY applies to {self.endpoint}, and the native client uses no proxy. "
                f"Add {route.url.hostname} to NO_PROXY, or give the target `client: s3fs`"
            )
        return route

    def _tls_context(self) -> ssl.SSLContext:
        """botocore's own. Since 3.13, Python's default refuses CAs that the user's other programs accept."""
        in_config = self._system.session.get_config_variable("ca_bundle")
        bundle = in_config or os.environ.get("REQUESTS_CA_BUNDLE")
        context: ssl.SSLContext = create_urllib3_context()
        context.check_hostname = True
        try:
            context.load_verify_locations(bundle or get_cert_path(True))
        except OSError as error:
            raise StorageError(f"cannot load the CA bundle {bundle}: {error}. Check AWS_CA_BUNDLE") from error
        return context

    async def close(self) -> None:
        if self._route:
            self._pool.close()
        await super().close()

    async def describe(self) -> dict[str, Any]:
        assert self._route
        is_in_path = self._route.url.path.endswith(f"/{quote(self.bucket)}/")
        return await super().describe() | {
            "addressing": "path" if is_in_path else "virtual",
            "region": self._route.region,
        }

    async def _exchange(
        self,
        operation: str,
        key: str,
        response: Response,
        extra: str = "",
        query: str = "",
        body: memoryview | Unmade | None = None,
        read: Read | None = None,
    ) -> None:
        method, path, lease = _METHODS[operation], self._root + quoted(key), self.keys.lease
        headers = self._signers[operation].header_lines(method, path, query, lease.keys if self._signs else None)
        asks_first = self._answers_expect and len(body or b"") >= _ASK_FIRST_FROM
        if asks_first:
            extra += "expect: 100-continue\r\n"
        head = f"{method} {path}{'?' if query else ''}{query} HTTP/1.1\r\n{headers}{extra}\r\n"
        connection = self._pool.take_idle() or await self._connect(read)
        try:
            await connection.send(head.encode(), body, response, asks_first)
        except BaseException as error:
            self._give_up(connection, error)
            raise
        self._pool.give_back(connection)
        if asks_first and not response.was_told_to_continue:
            self._note_unanswered_expect(key, response.status)
        await self._raise_refusal(operation, key, response, lease)

    async def _connect(self, read: Read | None) -> HttpConnection:
        began = self.runtime.now()
        try:
            connection = await self._pool.connect()
        except OSError as error:
            raise errors.broken_connection(self.endpoint, error) from error
        if read:
            read.connect_time += self.runtime.now() - began
        return connection

    def _give_up(self, connection: HttpConnection, error: BaseException) -> None:
        self._pool.drop(connection, error)
        if isinstance(error, OSError):
            raise errors.broken_connection(self.endpoint, error) from error

    def _note_unanswered_expect(self, key: str, status: int) -> None:
        """A store that ignores the question would cost every part a second's wait, so it is asked only once."""
        if status < 300 or status == _EXPECTATION_FAILED:
            self._answers_expect = False
        if status == _EXPECTATION_FAILED:
            raise TransientError(f"{self.where(key)}: the store refuses `Expect: 100-continue`", str(status))

    async def _raise_refusal(self, operation: str, key: str, response: Response, lease: Lease) -> None:
        if response.status >= 300 or b"<Error>" in response.body:
            code, message = (errors.xml_field(response.body, name) for name in ("Code", "Message"))
            region = response.header(b"x-amz-bucket-region") or errors.xml_field(response.body, "Region")
            refusal = errors.refusal(self.where(key), response.status, code, message, region)
            await self.raise_if_expired(refusal, operation, key, response.status, self.keys, lease)
            raise refusal

    async def read(self, read: Read) -> None:
        if read.length > SMALL_READ or read.start or read.streamed_body or not read.may_move:
            await self._read_any(read)
            return
        lease = self.keys.lease

        def signed(key: str) -> bytes:
            nonlocal lease
            lease = self.keys.lease
            return self._head_of_get(self._root, key, lease.keys if self._signs else None)

        connection = self._pool.take_idle() or await self._connect(read)
        plain = PlainAnswer(read, signed)
        try:
            response = await connection.get(plain)
        except BaseException as error:
            read.received = plain.delivered
            self._give_up(connection, error)
            raise
        self._pool.give_back(connection)
        if response is None:
            read.received = read.length
            return
        read.received = response.delivered
        await self._raise_refusal("GetObject", read.key, response, lease)
        if response.rejected:
            raise errors.range_ignored(self.where(read.key))

    async def _read_any(self, read: Read) -> None:
        response = response_to(read)
        wanted = f"range: {byte_range}\r\n" if (byte_range := read.range_header) else ""
        try:
            await self._exchange("GetObject", read.key, response, wanted, read=read)
        finally:
            read.received = response.delivered
            read.first_byte = response.first_byte
        if response.rejected:
            raise errors.range_ignored(self.where(read.key))

    async def _upload(self, operation: str, key: str, query: str, data: memoryview | Unmade) -> str:
        response = Response()
        await self._exchange(operation, key, response, f"content-length: {len(data)}\r\n", query, data)
        return response.header(b"etag")

    async def put(self, key: str, data: memoryview | Unmade) -> None:
        await self._upload("PutObject", key, "", data)

    async def put_part(self, upload: Upload, index: int, data: memoryview | Unmade) -> str:
        query = f"partNumber={index + 1}&uploadId={quote(upload.token, safe='')}"
        if not (receipt := await self._upload("UploadPart", upload.key, query, data)):
            raise TransientError(f"{self.where(upload.key)}: the store took a part without an ETag", "200")
        return receipt

    async def put_unmade(self, key: str, body: Unmade, part: tuple[Upload, int] | None = None) -> str:
        if part:
            return await self.put_part(*part, body)
        await self.put(key, body)
        return ""

    async def size(self, key: str) -> int | None:
        response = Response(to_head=True)
        try:
            await self._exchange("HeadObject", key, response)
        except NotFoundError:
            return None
        return int(response.header(b"content-length") or 0)

    async def delete_one(self, key: str) -> None:
        response = Response()
        await self._exchange("DeleteObject", key, response)
        made_a_marker = response.header(b"x-amz-delete-marker").lower() == "true"
        self._versions.note_delete(made_a_marker, response.header(b"x-amz-version-id"))
