"""Azurite and a GCS emulator on loopback, and views of their buckets that do not go through iobench."""

import base64
import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import time
import urllib.request
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote, urlencode

from tests.support.needs import need_modules, need_programs
from tests.support.proxy import OWN_BOOKKEEPING, Proxy, Request
from tests.support.servers import free_port

ACCOUNT, ACCOUNT_KEY = "dummyaccount", base64.b64encode(b"a dummy key for the account, 32 B").decode()


@contextlib.contextmanager
def _serving(command, port, folder, **variables):
    with (Path(folder) / "server.log").open("ab") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, env=os.environ | variables)
    try:
        deadline = time.monotonic() + 90
        while True:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            assert process.poll() is None and time.monotonic() < deadline, Path(log.name).read_text()[-2000:]
            time.sleep(0.05)
        yield
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def gcs_emulator(folder):
    """Gives its address."""
    need_modules("gcsfs", "gcp_storage_emulator")
    port = free_port()
    with _serving([sys.executable, "-P", Path(__file__).with_name("gcs_emulator.py"), str(port)], port, folder):
        yield f"http://127.0.0.1:{port}"


@contextlib.contextmanager
def azurite(folder, authority=None):
    """Gives its address. With `authority`, a trustme CA, it serves HTTPS and takes tokens."""
    need_modules("adlfs")
    need_programs("azurite-blob")
    port = free_port()
    command = ["azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", str(port), "--disableTelemetry"]
    command += ["--inMemoryPersistence", "--silent", "--skipApiVersionCheck"]
    if authority:
        issued = authority.issue_cert("127.0.0.1")
        issued.private_key_pem.write_to_path(Path(folder) / "key.pem")
        issued.cert_chain_pems[0].write_to_path(Path(folder) / "cert.pem")
        command += ["--cert", "cert.pem", "--key", "key.pem", "--oauth", "basic"]
    with _serving(command, port, folder, AZURITE_ACCOUNTS=f"{ACCOUNT}:{ACCOUNT_KEY}"):
        yield f"{'https' if authority else 'http'}://127.0.0.1:{port}"


class GcsBucket:
    def __init__(self, server, soft_delete=0, **settings):
        self.server, self.name = server, f"bucket-{secrets.token_hex(4)}"
        self._send("POST", "/storage/v1/b", {"name": self.name})
        policy = {"softDeletePolicy": {"retentionDurationSeconds": str(soft_delete)}}
        self._send("PATCH", f"/storage/v1/b/{self.name}", policy | settings)

    def _send(self, method, path, body=None):
        is_json = isinstance(body, dict)
        headers = {"Content-Type": "application/json" if is_json else "application/octet-stream"}
        data = json.dumps(body).encode() if is_json else body
        with urllib.request.urlopen(urllib.request.Request(self.server + path, data, headers, method=method)) as answer:
            return answer.read()

    def options(self, endpoint=None):
        return {"token": "anon", "endpoint_url": endpoint or self.server}

    def target(self, endpoint=None, prefix="trial", **keys):
        return {"url": f"gs://{self.name}/{prefix}", "options": self.options(endpoint)} | keys

    def put(self, key, body):
        self._send("POST", f"/upload/storage/v1/b/{self.name}/o?uploadType=media&name={quote(key, safe='')}", body)

    def get(self, key):
        return self._send("GET", f"/download/storage/v1/b/{self.name}/o/{quote(key, safe='')}?alt=media")

    def all_that_is_billed(self):
        """The name and size of each version, on the first page."""
        found = json.loads(self._send("GET", f"/storage/v1/b/{self.name}/o?{urlencode({'versions': 'true'})}"))
        return sorted((item["name"], int(item["size"])) for item in found.get("items", []))


def connection_string(server, login=f"AccountKey={ACCOUNT_KEY}"):
    return f"AccountName={ACCOUNT};{login};BlobEndpoint={server}/{ACCOUNT}"


class AzureContainer:
    def __init__(self, server, **settings):
        from azure.storage.blob import BlobServiceClient

        self.server, self.name = server, f"container-{secrets.token_hex(4)}"
        self.service = BlobServiceClient.from_connection_string(connection_string(server), retry_total=0, **settings)
        self._client = self.service.create_container(self.name)

    def options(self, endpoint=None):
        return {"connection_string": connection_string(endpoint or self.server)}

    def target(self, endpoint=None, prefix="trial", **keys):
        return {"url": f"az://{self.name}/{prefix}", "options": self.options(endpoint)} | keys

    def put(self, key, body):
        self._client.upload_blob(key, body, overwrite=True)

    def stage(self, key):
        self._client.get_blob_client(key).stage_block("block", b"unfinished")

    def get(self, key):
        return self._client.download_blob(key).readall()

    def all_that_is_billed(self):
        return sorted((blob.name, blob.size) for blob in self._client.list_blobs(include=["uncommittedblobs"]))


class CloudRequest(Request):
    @property
    def kind(self):
        """As iobench would count it, but for clean-up. Only a GCS object's name is hidden in the body."""
        path, query = unquote(self.path.partition("?")[0]), self.query
        has_body = int(self.headers.get("content-length", 0)) > 0
        if self.method == "GET" and ("range" in self.headers or "x-ms-range" in self.headers):
            return "other" if OWN_BOOKKEEPING.search(path) else "read"
        if query.get("comp") == ["block"] or ("upload_id" in query and has_body):
            return "part"
        if query.get("comp") == ["blocklist"] or (self.method == "POST" and query.get("uploadType") == ["resumable"]):
            return "begin or finish"
        if query.get("uploadType") == ["multipart"] or (self.method == "PUT" and not query):
            return "whole"
        return "other"

    @property
    def is_data(self):
        return self.kind == "read"


@dataclass
class Seen:
    """A proxy's rule, which notes every request before it asks `plant` for a fault."""

    plant: object = None

    def __post_init__(self):
        self.requests, self.counts = [], Counter()

    def __call__(self, request):
        # The proxy then counts its bytes by this class's idea of data.
        request.__class__ = CloudRequest
        self.counts[request.kind] += 1
        request.number = self.counts[request.kind]
        self.requests.append(request)
        return self.plant and self.plant(request)


@contextlib.contextmanager
def watched(server, plant=None):
    """A proxy, whose `rule` is a `Seen`."""
    with Proxy(server) as proxy:
        proxy.rule = Seen(plant)
        yield proxy
