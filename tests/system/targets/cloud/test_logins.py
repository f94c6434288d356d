"""Logins to the two clouds. Every token and every metadata service here is a stand-in on loopback."""

import asyncio
import json
import os
import ssl
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

import pytest
import trustme
import uvloop

from iobench.base.errors import StorageError, TransientError
from iobench.engine.io.payload import Blob, Payload
from iobench.engine.io.target_registry import make_target, target_at
from iobench.engine.runtime import Runtime
from tests.support import clouds
from tests.support.command import tree
from tests.support.issuer import issuing
from tests.support.needs import need_modules
from tests.support.proxy import Fault
from tests.support.target_contract import on


@pytest.fixture
def issuer(monkeypatch):
    monkeypatch.setattr("iobench.targets.cloud.login._SHORTEST_PAUSE", 0.01)
    with issuing() as running:
        for name, value in running.as_metadata_service.items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("NO_GCE_CHECK")
        yield running


@pytest.fixture(scope="module")
def azurite_with_tls(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("azurite"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    with clouds.azurite(folder, authority) as server:
        yield server, str(folder / "ca.pem")


@pytest.fixture
def without_a_key(request, monkeypatch):
    """A target that names no login."""
    if request.param == "gcs":
        target = clouds.GcsBucket(request.getfixturevalue("gcs")).target()
        del target["options"]["token"]
        return target
    server, authority = request.getfixturevalue("azurite_with_tls")
    monkeypatch.setenv("SSL_CERT_FILE", authority)
    # The command-line tools of a developer's machine would be asked too.
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "prod")
    url = f"abfss://{clouds.AzureContainer(server, connection_verify=authority).name}@any.dfs.core.windows.net/trial"
    return {"url": url, "options": {"account_host": f"{server.removeprefix('https://')}/{clouds.ACCOUNT}"}}


@pytest.mark.parametrize("without_a_key", ["gcs", "azurite"], indirect=True)
def test_the_metadata_service_is_asked_only_if_that_is_wanted(iobench, issuer, without_a_key):
    iobench.forked = False
    refused = iobench("check", iobench.write(without_a_key), expect=3)
    assert "target.instance_credentials" in refused.complaint
    assert refused.err.strip() == refused.complaint
    assert issuer.paths == []
    iobench("check", iobench.write(without_a_key | {"instance_credentials": True}))
    assert issuer.tokens


def test_google_is_kept_from_it_though_a_script_imported_its_library_first(gcs, issuer, monkeypatch):
    from google.auth.compute_engine import _metadata

    monkeypatch.setattr(_metadata, "_NO_GCE_CHECK", False)
    spec = target_at(**clouds.GcsBucket(gcs).target(options={"endpoint_url": gcs}))
    with pytest.raises(StorageError, match="no Google credentials were found"):
        on(spec, None)
    assert issuer.paths == []
    assert (_metadata._NO_GCE_CHECK, os.environ.get("NO_GCE_CHECK")) == (False, None)


async def _until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def test_no_request_to_gcs_waits_for_a_token(gcs, issuer):
    async def check(storage, connection, folder):
        issuer.may_answer.clear()
        asked = len(issuer.paths)
        await _until(lambda: len(issuer.paths) > asked)
        await storage.write(Blob("a", 1, Payload(1)))
        issuer.lifetime = 3600
        issuer.may_answer.set()
        await _until(lambda: len(issuer.tokens) > asked and issuer.tokens[-1] in str(connection.target.login.token))
        # A token that is refused before its time is replaced too.
        revoked = f"Bearer {issuer.tokens[-1]}"
        proxy.rule.plant = lambda request: Fault(status=401) if request.headers["authorization"] == revoked else None
        storage._retried = lambda reason, seconds: reasons.append(reason)
        await storage.write(Blob("b", 1, Payload(1)))

    issuer.lifetime, reasons = 1, []
    with clouds.watched(gcs) as proxy:
        options = {"endpoint_url": proxy.url, "token": issuer.service_account()}
        on(target_at(**clouds.GcsBucket(gcs).target(options=options)), check)
    assert reasons == ["expired"] * proxy.faults != []
    assert {request.headers["authorization"].removeprefix("Bearer ") for request in proxy.rule.requests} <= {
        *issuer.tokens
    }


@pytest.mark.parametrize("without_a_key", ["azurite"], indirect=True)
def test_no_request_to_azure_waits_for_a_token(issuer, without_a_key, monkeypatch):
    async def check(storage, connection, folder):
        login, asked, first = connection.target.login, len(issuer.paths), issuer.tokens[-1]
        issuer.may_answer.clear()
        login.renew_now()
        await _until(lambda: len(issuer.paths) > asked)
        await storage.write(Blob("a", 1, Payload(1)))
        # That Azurite refuses the next token shows that it is sent.
        issuer.lifetime = -10
        issuer.may_answer.set()
        await _until(lambda: login.token != first)
        with pytest.raises(StorageError, match="access denied"):
            await storage.write(Blob("b", 1, Payload(1)))
        issuer.lifetime = 3600
        await _until(lambda: issuer.expiries[login.token] > time.time())

    # The library asks again only for a token in its last five minutes, and not within 30 s.
    monkeypatch.setattr("azure.identity._internal.utils.DEFAULT_TOKEN_REFRESH_RETRY_DELAY", 0)
    issuer.lifetime = 200
    on(target_at(**without_a_key, instance_credentials=True, retries=0), check)


def test_a_token_that_azure_refuses_is_a_counted_retry(issuer, tmp_path, monkeypatch):
    class Refusing(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_response(401)
            challenge = "authorization_uri=https://127.0.0.1:9/tenant/oauth2 resource_id=https://storage.azure.com"
            self.send_header("WWW-Authenticate", f"Bearer {challenge}")
            self.end_headers()

    async def ask(target):
        await target.open()
        try:
            await target.size("a")
        finally:
            await target.close()

    asked, authority, context = [], trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    need_modules("adlfs")
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        options = {"account_name": "any", "account_host": f"127.0.0.1:{server.server_port}/any"}
        with pytest.raises(TransientError) as failure:
            uvloop.run(ask(make_target(target_at("az://c", options=options, instance_credentials=True), Runtime())))
        server.shutdown()
    assert (failure.value.reason, asked) == ("expired", ["/any/c/a"])


def test_a_sas_for_one_container_is_enough_and_is_never_shown(iobench, without_html, azurite, tmp_path):
    from azure.storage.blob import generate_container_sas

    container, expiry = clouds.AzureContainer(azurite), datetime.now(UTC) + timedelta(hours=1)
    sas = generate_container_sas(clouds.ACCOUNT, container.name, clouds.ACCOUNT_KEY, permission="rwdl", expiry=expiry)
    signature = parse_qs(sas)["sig"][0]
    echo = Fault(status=403, body=f"<Error><Message>bad {signature}</Message></Error>".encode())
    echo.headers["content-type"] = "application/xml"
    with clouds.watched(azurite, lambda request: echo if request.kind == "read" else None) as proxy:
        options = {"connection_string": clouds.connection_string(proxy.url, f"SharedAccessSignature={sas}")}
        pattern = {
            "pattern": "throughput",
            "objects": 3,
            "object_size": 10,
            "target": container.target(options=options),
        }
        outcome = iobench.run(pattern, "--out", tmp_path / "result", expect=3)
    assert "bad ***" in outcome.complaint
    assert container.all_that_is_billed() == []
    everything = outcome.out + outcome.err + str(tree(tmp_path / "result"))
    assert not any(secret in everything for secret in (signature, sas.rpartition("sig=")[2]))


def test_a_wrong_key_and_a_missing_bucket_are_named_and_none_is_made(iobench, store):
    target = store.target()
    missing = iobench("check", iobench.write(target | {"url": target["url"].replace(store.name, "missing")}), expect=3)
    assert "does not exist. Create it (iobench never does)" in missing.complaint
    if isinstance(store, clouds.AzureContainer):
        assert not store.service.get_container_client("missing").exists()
        wrong = json.loads(json.dumps(target).replace(clouds.ACCOUNT_KEY[:8], "A" * 8))
        assert "access denied" in iobench("check", iobench.write(wrong), expect=3).complaint
