"""Keys that are renewed in the background, so that no request waits for them."""

import asyncio
import contextlib
import math
import os
import random
import time
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import botocore.session
from aiobotocore.credentials import AioCredentials

from iobench.base.errors import StorageError
from iobench.base.log import log
from iobench.base.redact import redact_echo, remember_secret
from iobench.engine.runtime import Runtime
from iobench.targets.s3.keys import S3Spec
from iobench.targets.s3.signing import Credentials

# In seconds before the end of their life. Only from here on does botocore fetch new keys and report a failure.
_EARLIEST_RENEWAL = 600.0
# Of the time that is left. Chance keeps a cluster's workers from all asking at once.
_WAITED_SHARE = (0.4, 0.6)
# In seconds. A source may hand out the same keys until they have ended, and may be down for long.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.1, 30.0
# In seconds.
_BETWEEN_LOOKS_AT_FILES = 1.0
_FILES = {"shared-credentials-file": "credentials_file", "config-file": "config_file"}


class Lease(NamedTuple):
    keys: Credentials
    # As time.time() counts.
    ends: float = math.inf
    # Where another program may write the next ones.
    file: str | None = None


class Renewed:
    """A lease, and the task that fetches the next one. `fetch` is told whether the store has refused the last."""

    def __init__(self, fetch: Callable[[bool], Awaitable[Lease]]) -> None:
        self._fetch = fetch
        self.lease = Lease(Credentials("", "", None))
        # The same keys, for botocore to sign with.
        self.for_botocore = AioCredentials("", "")
        # Why the last fetch failed.
        self.failure: StorageError | None = None
        self._renewing: asyncio.Task[None] | None = None
        self._fetching: asyncio.Task[None] | None = None

    @property
    def is_lasting(self) -> bool:
        return self.lease.ends == math.inf and not self.lease.file

    async def start(self) -> None:
        if self._renewing is None:
            self._take(await self._fetch(False))
            self._renewing = asyncio.create_task(self._renew())

    def stop(self) -> None:
        for task in filter(None, (self._renewing, self._fetching)):
            task.cancel()

    async def replace(self, refused: Lease) -> None:
        """After the store has called these keys expired. All requests that met this share one fetch."""
        if refused is self.lease:
            await self._fetch_once(is_refused=True)

    async def get_credentials(self, bucket: str) -> Any:
        """As botocore's cache of a directory bucket's sessions has it."""
        return self.for_botocore

    def _take(self, lease: Lease) -> None:
        keys, signing = lease.keys, self.for_botocore
        for secret in (keys.access_key, keys.secret_key, keys.token):
            remember_secret(secret)
        self.lease, self.failure = lease, None
        signing.access_key, signing.secret_key, signing.token = keys.access_key, keys.secret_key, keys.token

    async def _fetch_once(self, is_refused: bool) -> None:
        async def fetch() -> None:
            try:
                self._take(await self._fetch(is_refused))
            except StorageError as error:
                log.warning("The S3 credentials could not be renewed: %s", error)
                self.failure = error

        if self._fetching is None or self._fetching.done():
            self._fetching = asyncio.create_task(fetch())
        # A request that is cancelled must not take the fetch with it.
        await asyncio.wait([self._fetching])

    async def _renew(self) -> None:
        while not self.is_lasting:
            lease = self.lease
            await (_until_changed(lease.file) if lease.file else asyncio.sleep(_pause_before_renewal(lease)))
            if lease is self.lease:
                await self._fetch_once(is_refused=False)


def _pause_before_renewal(lease: Lease) -> float:
    left = lease.ends - time.time()
    early = max(0.0, left - _EARLIEST_RENEWAL)
    pause = early + (left - early) * random.uniform(*_WAITED_SHARE) if left > 0 else min(-left, _LONGEST_PAUSE)
    return max(_SHORTEST_PAUSE, pause)


def _changed_at(file: str) -> int | None:
    with contextlib.suppress(OSError):
        return os.stat(file).st_mtime_ns
    return None


async def _until_changed(file: str) -> None:
    # The file may be on a slow mount.
    before = await asyncio.to_thread(_changed_at, file)
    while await asyncio.to_thread(_changed_at, file) == before:
        await asyncio.sleep(_BETWEEN_LOOKS_AT_FILES)


def new_chain(spec: S3Spec) -> Any:
    """A botocore session. It reads this variable when it builds its chain of credential sources."""
    name, session = "AWS_EC2_METADATA_DISABLED", botocore.session.Session()
    before = os.environ.get(name)
    if not spec.instance_credentials:
        os.environ[name] = "true"
    try:
        session.get_component("credential_provider")
    finally:
        if before is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = before
    return session


class UsersKeys:
    """From wherever botocore finds them. It works in a thread: starting a program or a client would stall the loop."""

    def __init__(self, spec: S3Spec, runtime: Runtime) -> None:
        self._spec, self._runtime = spec, runtime
        # Kept only while its source can renew keys. A new one reads the files again.
        self._chain: Any = None

    async def fetch(self, is_refused: bool) -> Lease:
        chain, self._chain = None if is_refused else self._chain, None
        try:
            chain = chain or new_chain(self._spec)
            lease = await self._runtime.threads.run(lambda: _lease_from(chain), self._spec.timeout, "their source")
        except Exception as error:  # a credential process can make botocore raise anything
            reason = redact_echo(" ".join(str(error).split()))
            if isinstance(error, StorageError):
                reason = "their source gave no answer in time"
            raise StorageError(
                f"cannot get S3 credentials: {reason}. Check the AWS variables and ~/.aws/config"
            ) from error
        if lease is None:
            raise StorageError(
                "no S3 credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or AWS_PROFILE, "
                "or target.instance_credentials for the machine's own role"
            )
        self._chain = chain if lease.ends < math.inf else None
        return lease


def _lease_from(chain: Any) -> Lease | None:
    if (source := chain.get_credentials()) is None:
        return None
    frozen = source.get_frozen_credentials()
    keys = Credentials(frozen.access_key, frozen.secret_key, frozen.token)
    if ends := getattr(source, "_expiry_time", None):
        return Lease(keys, ends.timestamp())
    # Keys with a token end, though a file does not say when.
    if keys.token and source.method in _FILES:
        return Lease(keys, file=os.path.expanduser(chain.get_config_variable(_FILES[source.method])))
    return Lease(keys)
