"""A MinIO on loopback, for a night that names no storage."""

import contextlib
import json
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import botocore.config
import botocore.exceptions
import botocore.session

from iobench.base.errors import InputError, RunError
from iobench.base.liveness import is_alive, this_process
from iobench.base.orphans import die_with_parent
from iobench.runner.storage.marked_folder import MARKER

_START_TIMEOUT = 60
_PREFIX = "iobench-minio-"


@contextlib.contextmanager
def with_variables(variables: Mapping[str, str | None]) -> Iterator[None]:
    """None removes one. A script that ran a night has its own again afterwards."""

    def apply(values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in variables}
    apply(variables)
    try:
        yield
    finally:
        apply(before)


def _new_keys() -> dict[str, str | None]:
    """For the server, for this process, and for its workers."""
    key, secret = secrets.token_hex(10), secrets.token_hex(20)
    of_server = {"MINIO_ROOT_USER": key, "MINIO_ROOT_PASSWORD": secret, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    of_clients = {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret, "AWS_REGION": "us-east-1"}
    return {**of_server, **of_clients, "AWS_SESSION_TOKEN": None, "AWS_PROFILE": None}


def _remove_data_of_killed_nights() -> None:
    """Only this user's folders, whose marker names the folder itself and a process that is known to be gone."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            if folder.lstat().st_uid != os.getuid() or folder.is_symlink():
                continue
            marker = json.loads((folder / MARKER).read_bytes())
            if marker["folder"] == folder.name and is_alive(marker["owner"]) is False:
                shutil.rmtree(folder)


@contextlib.contextmanager
def _marked_folder() -> Iterator[str]:
    _remove_data_of_killed_nights()
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as folder:
        Path(folder, MARKER).write_text(json.dumps({"folder": Path(folder).name, "owner": this_process()}))
        yield folder


def _make_bucket(endpoint: str, bucket: str, server: subprocess.Popen[bytes]) -> None:
    config = botocore.config.Config(retries={"total_max_attempts": 1}, proxies={})
    client = botocore.session.Session().create_client("s3", "us-east-1", endpoint_url=endpoint, config=config)
    deadline, cause = time.monotonic() + _START_TIMEOUT, "it ended"
    while server.poll() is None and time.monotonic() < deadline:
        try:
            client.create_bucket(Bucket=bucket)
            return
        except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError) as error:
            cause = str(error)
        if "InvalidBucketName" in cause or "Invalid bucket name" in cause:
            raise InputError("--bucket: write 3 to 63 lower-case letters, digits and hyphens")
        time.sleep(0.2)
    raise RunError(f"MinIO did not start ({cause}). Run `minio server` by hand to see why")


@contextlib.contextmanager
def own_minio(bucket: str) -> Iterator[str]:
    """It has keys of its own and one empty bucket. Yields its endpoint."""
    if not shutil.which("minio"):
        raise InputError("minio is not on PATH. Install minio-server from conda-forge, or give --target or --endpoint")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with with_variables(_new_keys()), _marked_folder() as folder:
        command = [
            "minio",
            "server",
            "--quiet",
            "--address",
            address,
            "--certs-dir",
            f"{folder}/certs",
            f"{folder}/data",
        ]
        # It must outlast a Ctrl-C, for the clean-up, but never this process.
        with subprocess.Popen(
            command,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
            preexec_fn=die_with_parent,
        ) as server:
            try:
                _make_bucket(f"http://{address}", bucket, server)
                yield f"http://{address}"
            finally:
                server.kill()
