"""Reports each of botocore's and aiobotocore's S3 requests."""

from __future__ import annotations

import contextvars
import functools
import os
import sys
import time

from .notes import harmless, note
from .patching import on_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_OPERATIONS = {
    "GetObject": "read",
    "PutObject": "write",
    "UploadPart": "write",
    "HeadObject": "stat",
    "ListObjects": "list",
    "ListObjectsV2": "list",
    "DeleteObject": "delete",
    "DeleteObjects": "delete",
    "CreateMultipartUpload": "commit",
    "CompleteMultipartUpload": "commit",
}
_is_in_request = contextvars.ContextVar("is_in_request", default=False)


class _Request:
    """One S3 request. Its time is the time spent inside the client, not the job's pauses between reads."""

    done, is_s3 = True, False
    computing = 0.0

    def __init__(self, client: Any, name: str, parameters: dict[str, Any]) -> None:
        with harmless():
            self.is_s3 = client.meta.service_model.service_name == "s3"
            if self.is_s3 and name in _OPERATIONS:
                self.operation, self.pid = _OPERATIONS[name], os.getpid()
                self.url = f"s3://{parameters['Bucket']}/{parameters.get('Key', parameters.get('Prefix', ''))}"
                self.offset = self.length = self.expected = self.retries = 0
                if self.operation == "write":
                    self.length = parameters.get("ContentLength") or _length_of(parameters.get("Body", b""))
                self.start, self.seconds, self.done = time.time(), 0.0, False

    def __enter__(self) -> None:
        _is_in_request.set(self.is_s3)

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        _is_in_request.set(False)
        if isinstance(error, Exception):
            self.answered(getattr(error, "response", None), failed=True)
        elif error is not None:
            self.done = True

    def answered(self, answer: Any, failed: bool = False) -> None:
        if self.done:
            return
        with harmless():
            self.seconds = time.time() - self.start
            facts = (answer or {}).get("ResponseMetadata", {})
            self.retries = facts.get("RetryAttempts", 0)
            if failed:
                self.operation, self.length = "miss" if facts.get("HTTPStatusCode") == 404 else "error", 0
            elif self.operation == "read":
                self.offset = int(answer.get("ContentRange", "bytes 0-").split()[1].split("-")[0])
                self.expected = answer.get("ContentLength", float("inf"))
                if self.expected:
                    _watch_body(answer["Body"], self)
                    return
        self.finish()

    def received(self, data: Any, began: float) -> None:
        with harmless():
            self.seconds += time.time() - began
            self.length += data if isinstance(data, int) else len(data)
            if self.length >= self.expected:
                self.finish()

    def finish(self) -> None:
        with harmless():
            if not self.done and self.pid == os.getpid():
                self.done = True
                # An upload's CPU time overlaps its transfer, so it cannot be told apart.
                computing = 0 if self.operation == "write" else min(self.computing, self.seconds)
                times = (max(0, round(seconds * 1e6)) for seconds in (self.start, self.seconds, computing))
                url = sys.modules["urllib.parse"].quote(self.url, safe="")
                note("s3", self.operation, *times, self.offset, self.length, self.retries, url)

    # A body that is dropped before its end.
    __del__ = finish


def _length_of(body: Any) -> int:
    if isinstance(body, str):
        return len(body.encode())
    return sys.modules["botocore.utils"].determine_content_length(body) or 0


def _watch_body(body: Any, request: _Request) -> None:
    is_async = hasattr(body, "__aiter__")
    # Every way of reading a botocore body ends in `read` of the HTTP response under it.
    stream = body if is_async else body._raw_stream
    kind = type(stream)
    if "_iobench_watched" not in vars(kind):
        kind._iobench_watched = True
        for name in ("read", "readinto") if is_async else ("read",):
            if hasattr(kind, name):
                setattr(kind, name, (_timed_async_read if is_async else _timed_read)(getattr(kind, name)))
    # aiobotocore's proxies keep attributes with this prefix for themselves.
    stream._self_iobench = request


def _timed_read(read: Any) -> Any:
    @functools.wraps(read)
    def timed(self: Any, *arguments: Any, **options: Any) -> Any:
        began, data = time.time(), read(self, *arguments, **options)
        if request := getattr(self, "_self_iobench", None):
            request.received(data, began)
        return data

    return timed


def _timed_async_read(read: Any) -> Any:
    @functools.wraps(read)
    async def timed(self: Any, *arguments: Any, **options: Any) -> Any:
        if not (request := getattr(self, "_self_iobench", None)):
            return await read(self, *arguments, **options)
        # Hidden meanwhile, since one way of reading may call another.
        began, self._self_iobench = time.time(), None
        try:
            data = await read(self, *arguments, **options)
        finally:
            self._self_iobench = request
        request.received(data, began)
        return data

    return timed


def _watch_connections() -> None:
    """A socket that is made for a reported request must not be counted again by its bytes."""
    kind = sys.modules["socket"].socket
    connect = kind.connect

    @functools.wraps(connect)
    def noted(self: Any, address: Any) -> None:
        if _is_in_request.get():
            with harmless():
                note("socket", os.fstat(self.fileno()).st_ino)
        connect(self, address)

    kind.connect = noted


@on_import("botocore.client")
def _patch_botocore(module: Any) -> None:
    call = module.BaseClient._make_api_call
    _watch_connections()

    @functools.wraps(call)
    def timed(self: Any, operation_name: str, api_params: dict[str, Any]) -> Any:
        request, used = _Request(self, operation_name, api_params), time.thread_time()
        with request:
            answer = call(self, operation_name, api_params)
            request.computing = time.thread_time() - used
        request.answered(answer)
        return answer

    module.BaseClient._make_api_call = timed


@on_import("aiobotocore.client")
def _patch_aiobotocore(module: Any) -> None:
    call = module.AioBaseClient._make_api_call

    @functools.wraps(call)
    async def timed(self: Any, operation_name: str, api_params: dict[str, Any]) -> Any:
        request = _Request(self, operation_name, api_params)
        with request:
            answer = await call(self, operation_name, api_params)
        request.answered(answer)
        return answer

    module.AioBaseClient._make_api_call = timed
