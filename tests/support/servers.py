"""Real S3 servers on loopback, and a view of their buckets that does not go through iobench."""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import boto3
import botocore.config
import botocore.exceptions

ACCESS_KEY, SECRET_KEY = "dummy-access-key-id", "dummy-secret-access-key"
ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": ACCESS_KEY,
    "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
    "AWS_DEFAULT_REGION": "us-east-1",
    # A client that is given no endpoint must still stay on this machine.
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LITDATA_DISABLE_VERSION_CHECK": "1",
    "NO_GCE_CHECK": "true",
    "STORAGE_EMULATOR_HOST": "http://127.0.0.1:9",
    "GCE_METADATA_HOST": "127.0.0.1:9",
    "GCE_METADATA_IP": "127.0.0.1:9",
    "CLOUDSDK_CONFIG": os.devnull,
    # With it, gcsfs asks Google about a bucket over gRPC, whatever the endpoint.
    "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
    "AZURE_AUTHORITY_HOST": "https://127.0.0.1:9",
    "AZURE_POD_IDENTITY_AUTHORITY_HOST": "http://127.0.0.1:9",
    "MINIO_UPDATE": "off",
    "MINIO_BROWSER": "off",
    "MINIO_CALLHOME_ENABLE": "off",
    "MINIO_ROOT_USER": ACCESS_KEY,
    "MINIO_ROOT_PASSWORD": SECRET_KEY,
}


def isolate_environment():
    of_clouds = ("AWS_", "AZURE_", "GOOGLE_")
    for name in [name for name in os.environ if name.startswith(of_clouds) or name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ.update(ENVIRONMENT)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    def __init__(self, command, url, folder, verify=None):
        self._command, self.url, self._log = command, url, Path(folder) / "server.log"
        config = botocore.config.Config(retries={"total_max_attempts": 1}, request_checksum_calculation="when_required")
        self.client = boto3.client("s3", endpoint_url=url, config=config, verify=verify)
        self.start()

    def start(self):
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log, cwd=self._log.parent)
        deadline = time.monotonic() + 90
        while time.monotonic() < deadline and self.process.poll() is None:
            with contextlib.suppress(botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
                return self.client.list_buckets()
            time.sleep(0.1)
        self.stop()
        raise RuntimeError(f"{self._command[0]} did not start:\n{self._log.read_text()[-2000:]}")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def new_bucket(self):
        name = f"bucket-{secrets.token_hex(4)}"
        self.client.create_bucket(Bucket=name)
        # MinIO lists the unfinished uploads of all its buckets together.
        older = self.client.list_multipart_uploads(Bucket=name).get("Uploads", [])
        return Bucket(self, name, {upload["UploadId"] for upload in older})


@dataclass
class Bucket:
    server: Server
    name: str
    older_uploads: set

    def target(self, endpoint=None, prefix="trial", **settings):
        """A `target:` mapping."""
        return {"url": f"s3://{self.name}/{prefix}", "endpoint": endpoint or self.server.url, **settings}

    def put(self, key, body):
        self.server.client.put_object(Bucket=self.name, Key=key, Body=body)

    def get(self, key):
        return self.server.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def objects(self):
        """Every key, with its size and ETag."""
        pages = self.server.client.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        return {item["Key"]: (item["Size"], item["ETag"]) for page in pages for item in page.get("Contents", [])}

    def uploads(self):
        found = self.server.client.list_multipart_uploads(Bucket=self.name)
        return [upload["Key"] for upload in found.get("Uploads", []) if upload["UploadId"] not in self.older_uploads]


def start_minio(folder, host="127.0.0.1", authority=None, launcher=()):
    """With `authority`, a trustme CA, it serves HTTPS, and `folder`/ca.pem is its CA bundle."""
    folder, port = Path(folder), free_port()
    (certificates := folder / "certificates").mkdir(parents=True)
    if authority:
        issued = authority.issue_cert(host)
        issued.private_key_pem.write_to_path(certificates / "private.key")
        issued.cert_chain_pems[0].write_to_path(certificates / "public.crt")
        authority.cert_pem.write_to_path(folder / "ca.pem")
    command = [*launcher, "minio", "server", "--quiet", "--address", f"{host}:{port}", "--certs-dir", certificates]
    url = f"{'https' if authority else 'http'}://{host}:{port}"
    return Server([*command, folder / "data"], url, folder, verify=authority and str(folder / "ca.pem"))


def start_moto(folder):
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    return Server(command, f"http://127.0.0.1:{port}", folder)


def start_seaweedfs(folder):
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "tests", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
    (Path(folder) / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    command = ["weed", "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}", "-s3", "-s3.config=s3.json"]
    command += ["-volume.max=0", "-master.volumeSizeLimitMB=64", *(f"-{name}={port}" for name, port in ports.items())]
    usage = subprocess.run(["weed", "server", "-h"], capture_output=True, text=True, check=False).stderr
    optional = ("master.telemetry=false", "s3.port.iceberg=0", "s3.port.lance=0")
    command += [f"-{flag}" for flag in optional if f"-{flag.partition('=')[0]}" in usage]
    return Server(command, f"http://127.0.0.1:{ports['s3.port']}", folder)
