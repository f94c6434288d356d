"""How the S3 clients reach a store."""

import asyncio
import re
import socket
import urllib.request

import pytest
import uvloop

from iobench.base.errors import InputError
from tests.support.proxy import Proxy
from tests.support.s3_clients import round_trip

CLIENTS = ["native", "s3fs"]


@pytest.mark.parametrize("client", CLIENTS)
def test_virtual_hosts_tokens_and_headers_reach_the_store(client, moto, monkeypatch):
    bucket, seen, resolve = moto.new_bucket(), [], socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest, **options: resolve("127.0.0.1", *rest, **options))
    # asyncio's own loop resolves names through the function above.
    monkeypatch.setattr(uvloop, "run", asyncio.run)
    monkeypatch.setenv("AWS_SESSION_TOKEN", "a-session-token")
    with Proxy(moto.url) as proxy:
        proxy.rule = seen.append
        endpoint = proxy.url.replace("127.0.0.1", "localhost")
        round_trip(
            **bucket.target(endpoint, client=client, addressing="virtual", headers={"Cache-Control": "no-store"})
        )
    assert {request.headers["host"] for request in seen} == {f"{bucket.name}.{endpoint.removeprefix('http://')}"}
    assert {(r.headers["x-amz-security-token"], r.headers["cache-control"]) for r in seen} == {
        ("a-session-token", "no-store")
    }
    assert [request.method for request in seen] == ["GET", "PUT", "HEAD", "GET", "GET", "DELETE"]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_bucket_of_a_ceph_tenant_is_reached(client, moto):
    name = f"tenant:{client}"
    urllib.request.urlopen(urllib.request.Request(f"{moto.url}/tenant%3A{client}", method="PUT")).close()
    seen = []
    with Proxy(moto.url) as proxy:
        proxy.rule = seen.append
        facts = round_trip(url=f"s3://{name}/trial", endpoint=proxy.url, client=client)
    assert facts.url == f"s3://{name}/trial"
    assert {re.split("[/?]", request.path)[1] for request in seen} == {f"tenant%3A{client}"}


def test_a_proxy_variable_is_not_ignored_in_silence(moto, monkeypatch):
    target = moto.new_bucket().target()
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:9")
    with pytest.raises(InputError, match="s3fs"):
        round_trip(**target)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert round_trip(**target).addressing == "path"
