"""Runs a contract on MinIO, compares it with the baseline, and writes the reports."""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import botocore.config
import botocore.exceptions
import botocore.session
import click

_REPORTS = {"markdown": "report.md", "junit": "junit.xml", "csv": "metrics.csv", "prometheus": "metrics.prom"}
_START_TIMEOUT = 60


def iobench(*arguments: object, to: Path | None = None) -> int:
    with to.open("w") if to else contextlib.nullcontext() as out:
        return subprocess.run(
            [sys.executable, "-m", "iobench", *map(str, arguments)], stdout=out, check=False
        ).returncode


@contextlib.contextmanager
def own_minio(bucket: str) -> Iterator[str]:
    """A MinIO on loopback, with keys of its own and one empty bucket. Yields its endpoint."""
    if not shutil.which("minio"):
        raise click.UsageError("minio is not on PATH; install minio-server from conda-forge, or give --endpoint")
    key, secret = secrets.token_hex(10), secrets.token_hex(20)
    for name in ("AWS_SESSION_TOKEN", "AWS_PROFILE"):
        os.environ.pop(name, None)
    os.environ |= {"MINIO_ROOT_USER": key, "MINIO_ROOT_PASSWORD": secret, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    os.environ |= {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret, "AWS_REGION": "us-east-1"}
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
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
            try:
                _make_bucket(f"http://{address}", bucket, server)
                yield f"http://{address}"
            finally:
                server.kill()


def _make_bucket(endpoint: str, bucket: str, server: subprocess.Popen[bytes]) -> None:
    config = botocore.config.Config(retries={"total_max_attempts": 1}, proxies={})
    client = botocore.session.Session().create_client("s3", "us-east-1", endpoint_url=endpoint, config=config)
    deadline = time.monotonic() + _START_TIMEOUT
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            client.create_bucket(Bucket=bucket)
            return
        time.sleep(0.2)
    raise click.UsageError("MinIO did not start; run `minio server` by hand to see why")


@click.command()
@click.option("--endpoint", help="A running S3 server, with keys in the AWS variables. Default: start a MinIO.")
@click.option("--bucket", default="iobench", show_default=True)
@click.option("--contract", default="nightly", show_default=True)
@click.option("--folder", type=Path, default="iobench-results/nightly", show_default=True)
@click.option("--set", "settings", multiple=True, help="Passed on to `iobench validate`.")
@click.option("--accept", is_flag=True, help="Make this night the baseline, if it meets the contract.")
def main(
    endpoint: str | None, bucket: str, contract: str, folder: Path, settings: tuple[str, ...], accept: bool
) -> None:
    """Exits 1 if a clause does not pass, or if the night is worse than the baseline."""
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    night, baseline = folder / time.strftime("%Y%m%d-%H%M%S"), folder / "baseline"
    with contextlib.nullcontext(endpoint) if endpoint else own_minio(bucket) as url:
        os.environ |= {"MINIO_ENDPOINT": str(url), "IOBENCH_BUCKET": bucket}
        code = iobench(
            "validate", contract, "--target", "minio", "--out", night, *(f"--set={text}" for text in settings)
        )
    if not night.exists():
        sys.exit(code)
    codes = [code, *(iobench("report", night, "--format", kind, to=night / name) for kind, name in _REPORTS.items())]
    if baseline.exists() and not accept:
        codes.append(iobench("compare", baseline, night, "--format", "markdown", to=night / "comparison.md"))
        click.echo((night / "comparison.md").read_text())
    elif code == 0:
        # The baseline then stays, so that a slow decline cannot pass night by night.
        if baseline.exists():
            baseline.rename(folder / f"baseline-until-{night.name}")
        shutil.copytree(night, baseline)
        click.echo(f"This night is the new baseline, in {baseline}")
    sys.exit(max(codes))


if __name__ == "__main__":
    main()
