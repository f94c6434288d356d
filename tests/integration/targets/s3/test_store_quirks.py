"""Directory buckets and encryption, on moto behind a proxy that behaves as the documentation of AWS says."""

import urllib.request

import pytest

import iobench as api
from tests.support.in_process import commands_in_process  # noqa: F401
from tests.support.proxy import Fault, Proxy
from tests.support.workloads import SAVE, small

pytestmark = pytest.mark.usefixtures("without_html")
CLIENTS = ["native", "s3fs"]
SESSION = b"""<CreateSessionResult><Credentials><SessionToken>of-the-session</SessionToken>
<SecretAccessKey>the-sessions-secret</SecretAccessKey><AccessKeyId>the-sessions-id</AccessKeyId>
<Expiration>2100-01-01T00:00:00Z</Expiration></Credentials></CreateSessionResult>"""


def as_a_directory_bucket(request):
    query = request.query
    if "/s3express/aws4_request" not in request.headers["authorization"]:
        return Fault(status=403, code="SignatureDoesNotMatch")
    if "session" in query:
        return Fault(status=200, body=SESSION)
    if request.headers.get("x-amz-s3session-token") != "of-the-session":
        return Fault(status=403, code="AccessDenied")
    prefix = query.get("prefix", [""])[0]
    return Fault(status=400, code="InvalidRequest") if prefix and not prefix.endswith("/") else None


@pytest.mark.parametrize("client", CLIENTS)
def test_a_directory_bucket_is_written_read_listed_and_cleaned(iobench, moto, client):
    name = f"{client}--use1-az4--x-s3"
    urllib.request.urlopen(urllib.request.Request(f"{moto.url}/{name}", method="PUT")).close()
    with Proxy(moto.url) as proxy:
        target = {"url": f"s3://{name}/trial", "endpoint": proxy.url, "client": client, "part_size": "5MiB"}
        # The upload is never completed, so the clean-up must find it.
        unending = Fault(status=400, code="Planted")
        proxy.rule = lambda r: (
            as_a_directory_bucket(r) or (unending if r.method == "POST" and "uploadId" in r.path else None)
        )
        assert iobench.run(SAVE | {"target": target}, expect=3).json["left_behind"] == []
        proxy.rule = as_a_directory_bucket
        pattern = small("training-read", target=target, processes=1, checkpoint={"size_per_gpu": "6MiB", "every": 20})
        (kept,) = iobench.run(pattern, "--keep").json["kept"]
        assert [row["url"] for row in iobench("clean", iobench.write(target), "--json").json["folders"]] == [kept]
    for listing in ("", "?uploads"):
        with urllib.request.urlopen(f"{moto.url}/{name}{listing}") as answer:
            assert b"<Key>" not in answer.read()


@pytest.mark.parametrize("client", CLIENTS)
def test_encryption_headers_go_only_where_s3_takes_them(tmp_path, moto, client):
    of_store, of_customer = "x-amz-server-side-encryption", "x-amz-server-side-encryption-customer-algorithm"
    seen = {}

    def note(request):
        kind = next(
            (
                word
                for word in ("partNumber", "uploadId", "uploads", "list-type", "delete", "versioning")
                if word in request.query
            ),
            "",
        )
        seen[request.method, kind] = {name for name in (of_store, of_customer, "x-own") if name in request.headers}

    with Proxy(moto.url) as proxy:
        proxy.rule = note
        headers = {of_store: "AES256", of_customer: "AES256", "X-Own": "1"}
        target = moto.new_bucket().target(proxy.url, client=client, part_size="5MiB", headers=headers)
        assert api.run(SAVE | {"target": target}, out=tmp_path / "result").summary["status"] == "complete"
    assert {kind for kind, names in seen.items() if of_store in names} == {("PUT", ""), ("POST", "uploads")}
    of_objects = {
        ("PUT", ""),
        ("POST", "uploads"),
        ("PUT", "partNumber"),
        ("POST", "uploadId"),
        ("GET", ""),
        ("HEAD", ""),
    }
    assert {kind for kind, names in seen.items() if of_customer in names} == of_objects
    assert all("x-own" in names for names in seen.values())
