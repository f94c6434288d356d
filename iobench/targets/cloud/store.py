"""What the two clouds share: their URLs, the meaning of a failure, reading an answer, and deleting in batches."""

import asyncio
import contextlib
import json
import re
import ssl
from abc import abstractmethod
from collections.abc import AsyncIterator, Sequence
from importlib.util import find_spec
from typing import Any, ClassVar, NamedTuple

import aiohttp
from pydantic import field_validator

from iobench.base.errors import InputError, NotFoundError, StorageError, TransientError
from iobench.base.open_files import OUT_OF_FILES, too_many
from iobench.base.redact import redact_echo
from iobench.base.urls import port_of, scheme_of
from iobench.engine.io.target import OWN_NAMES, Read, Target
from iobench.engine.io.target_spec import OptionsSpec
from iobench.engine.io.versions import Versions
from iobench.engine.runtime import Runtime, for_each
from iobench.targets.cloud.login import Login
from iobench.targets.connect_times import watch_connections
from iobench.targets.s3.errors import answers_range, range_ignored

# aiohttp cannot tell whether an upload moves, so one may take as long as this rate needs.
_SLOWEST_UPLOAD = 1e6
_DELETES_AT_ONCE = 16
_LONGEST_QUOTE = 200
# These say what the server will never do, unlike the other 5xx.
_UNSUPPORTED = (501, 505)


class Name(NamedTuple):
    """Of an object, or of one of its versions."""

    key: str
    version: str | None = None


class RefusedError(StorageError):
    """The store has answered, and would answer the same again."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class CloudSpec(OptionsSpec):
    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        bucket, *parts = url.partition("://")[2].split("/")
        if not re.fullmatch(r"[\w.$-]+(@[\w.-]+)?", bucket, re.ASCII) or re.search(r"\?[\w-]+=", url):
            raise ValueError(f"write {scheme_of(url)}://name/prefix, with the login and the address in `options`")
        if {".", ".."} & set(parts):
            raise ValueError("a prefix cannot have a '.' or '..' part. Remove it")
        return url


def one_line(text: object) -> str:
    return "".join(filter(str.isprintable, " ".join(redact_echo(str(text)).split())))[:_LONGEST_QUOTE]


async def with_what_is_known(versions: Versions, is_versioned: bool | None) -> Versions:
    """Where the store does not say whether it keeps versions, what iobench has deleted there shows it."""
    if is_versioned is None:
        is_versioned = not all(version.is_latest for version in (await versions.list(OWN_NAMES)).versions)
    versions.keeps_bytes = is_versioned
    return versions


def send_once_and_at_once(session: aiohttp.ClientSession) -> None:
    """aiohttp would send a request again when its connection breaks, and queue any beyond 100."""
    assert session.connector
    session._retry_connection = False
    session.connector._limit = 0
    watch_connections(session)


class CloudTarget(Target):
    spec_class = CloudSpec
    spec: CloudSpec
    is_object_store = True
    streams = True
    # For the result, and for messages.
    kind: ClassVar[str]
    extra: ClassVar[str]
    login_advice: ClassVar[str]
    largest_batch: ClassVar[int]

    def __init__(self, spec: CloudSpec, runtime: Runtime) -> None:
        super().__init__(spec, runtime)
        self.endpoint = self.bucket = self.prefix = ""
        self.login: Login[Any] | None = None
        self._opened = contextlib.AsyncExitStack()
        self._takes_batches = True

    @abstractmethod
    async def connect(self, opened: contextlib.AsyncExitStack) -> None:
        """Log in, and set `endpoint`, `bucket` and `prefix`."""

    @abstractmethod
    async def delete_one(self, name: Name) -> None: ...

    @abstractmethod
    async def delete_batch(self, names: Sequence[Name]) -> Sequence[int]:
        """Returns the status of each."""

    def need_library(self) -> None:
        if not find_spec(self.client):
            raise InputError(
                f"{self.spec.scheme}:// needs {self.client}. In iobench's folder, run pip install '.[{self.extra}]'"
            )

    def set_path(self, path: str) -> None:
        self.bucket, _, prefix = path.partition("/")
        self.prefix = f"{prefix}/" if prefix else ""

    async def open(self) -> None:
        self.need_library()
        async with contextlib.AsyncExitStack() as opened:
            await self.connect(opened)
            self._opened = opened.pop_all()

    async def close(self) -> None:
        await self._opened.aclose()

    async def reach(self) -> None:
        await self.list("", OWN_NAMES)

    async def describe(self) -> dict[str, Any]:
        return {"kind": self.kind, "endpoint": self.endpoint}

    def ports(self) -> set[int]:
        return {port_of(self.endpoint)}

    def as_variable(self, options: dict[str, Any]) -> str:
        """fsspec takes a backend's options from a variable. An object, which a script may give, cannot be in it."""
        plain = (str, int, float, dict, list)
        return json.dumps({name: value for name, value in options.items() if isinstance(value, plain)}, default=str)

    def where(self, key: str) -> str:
        return f"{self.spec.label}/{key}".rstrip("/") + f" at {self.endpoint}"

    def refusal(self, key: str, status: int, code: str = "", message: str = "") -> StorageError:
        """The error for an answer that is no success."""
        where, answer = self.where(key), one_line(f"{status} {code}")
        if status == 401 and self.login:
            self.login.renew_now()
            cause = self.login.failure or f"the token was refused ({answer}). {self.login_advice}"
            return TransientError(f"{where}: {cause}", "expired")
        if status == 404:
            return NotFoundError(f"{where} does not exist. Check the URL ({answer})")
        if status in (429, 503):
            problem = f"the store is throttling or unavailable ({answer}). Ask the provider why"
            return TransientError(f"{where}: {problem}", str(status))
        if status == 408 or (status >= 500 and status not in _UNSUPPORTED):
            return TransientError(f"{where}: the store failed ({answer}). Check its health", str(status))
        reason = one_line(message).rstrip(".") or "no reason given"
        if status in (401, 403):
            return RefusedError(f"{where}: access denied ({answer}: {reason}). {self.login_advice}", status)
        return RefusedError(f"{where}: the store answered {answer}: {reason}. Check target.options", status)

    def missing_bucket(self, noun: str) -> StorageError:
        advice = "Create it (iobench never does), or fix its name"
        return StorageError(f"{self.where('')}: the {noun} does not exist. {advice}")

    def broken_connection(self, error: BaseException) -> StorageError:
        """The error for an attempt that got no whole answer."""
        text = one_line(error) or type(error).__name__
        if isinstance(error, OSError) and error.errno in OUT_OF_FILES:
            return StorageError(f"cannot connect to {self.endpoint}: {too_many()}")
        if isinstance(error, ssl.SSLCertVerificationError):
            cause = getattr(getattr(error, "certificate_error", error), "verify_message", text)
            advice = "Point SSL_CERT_FILE at its CA"
            return StorageError(f"{self.endpoint} has a certificate that is not trusted here ({cause}). {advice}")
        if isinstance(error, aiohttp.InvalidURL | aiohttp.NonHttpUrlClientError):
            return StorageError(f"{self.endpoint} is no address. Write it as https://host in target.options")
        if isinstance(error, TimeoutError):
            advice = "Check it, or raise target.timeout"
            return TransientError(f"{self.endpoint} made no progress in time. {advice}", "timeout")
        advice = "Check that it is up, and the address in target.options"
        return TransientError(f"cannot reach {self.endpoint}: {text}. {advice}", "connection")

    @contextlib.asynccontextmanager
    async def attempt(self, sending: int = 0) -> AsyncIterator[None]:
        """Around one request, which sends so many bytes."""
        try:
            async with asyncio.timeout(self.spec.timeout + sending / _SLOWEST_UPLOAD if sending else None):
                yield
        except (aiohttp.ClientError, OSError) as error:
            raise self.broken_connection(error) from error

    async def receive(self, read: Read, answer: aiohttp.ClientResponse) -> None:
        read.first_byte = self.runtime.now()
        served = answer.headers.get("Content-Range", "")
        if not answers_range(answer.status, served, answer.content_length, read.offset, read.length):
            raise range_ignored(self.where(read.key))
        while chunk := await answer.content.readany():
            if read.received + len(chunk) > read.length:
                raise range_ignored(self.where(read.key))
            read.deliver(chunk)
            if read.streamed_body and read.received < read.length:
                read.streamed_body.note(read.offset + read.received)
                await read.streamed_body.demand()

    async def delete(self, keys: Sequence[str]) -> None:
        await self.delete_all([Name(key) for key in keys])

    async def delete_all(self, names: Sequence[Name]) -> None:
        async def delete_if_there(name: Name) -> None:
            with contextlib.suppress(NotFoundError):
                await self.delete_one(name)

        for first in range(0, len(names), self.largest_batch):
            left = await self._left_by_batch(names[first : first + self.largest_batch])
            await for_each(left, delete_if_there, min(_DELETES_AT_ONCE, len(left)))

    async def _left_by_batch(self, names: Sequence[Name]) -> Sequence[Name]:
        """A request of its own then removes each of these, or says why it cannot."""
        if len(names) == 1 or not self._takes_batches:
            return names
        try:
            statuses = await self.delete_batch(names)
        except (RefusedError, NotFoundError):
            self._takes_batches = False
            return names
        if len(statuses) != len(names):
            return names
        return [name for name, status in zip(names, statuses, strict=True) if status >= 300 and status != 404]
