"""A MinIO on loopback, for a night that names no storage."""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator

import botocore.config
import botocore.exceptions
import botocore.session

from iobench.base.errors import InputError, RunError
from iobench.base.orphans import die_with_parent

_START_TIMEOUT = 60


def _use_new_keys() -> None:
    """For the server, for this process, and for its workers."""
    key, secret = secrets.token_hex(10), secrets.token_hex(20)
    for name in ("AWS_SESSION_TOKEN", "AWS_PROFILE"):
        os.environ.pop(name, None)
    os.environ |= {"MINIO_ROOT_USER": key, "MINIO_ROOT_PASSWORD": secret, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    os.environ |= {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret, "AWS_REGION": "us-east-1"}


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
    raise RunError(f"MinIO did not start ({cause}); run `minio server` by hand to see why")


@contextlib.contextmanager
def own_minio(bucket: str) -> Iterator[str]:
    """It has keys of its own and one empty bucket. Yields its endpoint."""
    if not shutil.which("minio"):
        raise InputError("minio is not on PATH; install minio-server from conda-forge, or give --target or --endpoint")
    _use_new_keys()
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with tempfile.TemporaryDirectory() as folder:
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
