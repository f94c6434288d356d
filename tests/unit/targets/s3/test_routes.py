"""The native client's requests beside botocore's, for every way to reach a bucket on AWS. Nothing is sent."""

import asyncio
import datetime
import socket
from types import SimpleNamespace
from urllib.parse import urlsplit

import botocore.awsrequest
import botocore.config
import botocore.handlers
import botocore.session
import pytest

from iobench.base.errors import InputError
from iobench.engine.io.payload import Blob
from iobench.engine.io.target import Read, Upload
from iobench.engine.io.target_registry import make_target, target_at
from iobench.engine.runtime import Runtime
from iobench.targets.s3.pool import ConnectionPool
from iobench.targets.s3.s3fs_target import S3fsTarget

MOMENT = datetime.datetime(2026, 3, 4, 5, 6, 7, tzinfo=datetime.UTC)
SESSION = {"AccessKeyId": "session-id", "SecretAccessKey": "session-secret", "SessionToken": "session-token"}
SESSION["Expiration"] = datetime.datetime(2100, 1, 1, tzinfo=datetime.UTC)
KEY, DATA = "a b/é+~%.bin", b"12345678"
ENCRYPTED = {"x-amz-server-side-encryption": "aws:kms"}
DUAL, FIPS = {"AWS_USE_DUALSTACK_ENDPOINT": "true"}, {"AWS_USE_FIPS_ENDPOINT": "true"}
ACCESS_POINT = "arn:aws:s3:us-west-2:123456789012:accesspoint/reader"
OUTPOST = "arn:aws:s3-outposts:us-west-2:123456789012:outpost/op-01234567890123456/accesspoint/reader"
# The bucket, the region, the addressing, the environment, and the host as AWS documents it.
CASES = [
    ("data", "us-east-1", None, {}, "data.s3.amazonaws.com"),
    ("data", "eu-west-1", None, {}, "data.s3.eu-west-1.amazonaws.com"),
    ("data", "ap-southeast-5", None, {}, "data.s3.ap-southeast-5.amazonaws.com"),
    ("data", "cn-north-1", None, {}, "data.s3.cn-north-1.amazonaws.com.cn"),
    ("data", "us-gov-west-1", "virtual", {}, "data.s3.us-gov-west-1.amazonaws.com"),
    ("data", "eu-west-1", "path", {}, "s3.eu-west-1.amazonaws.com"),
    ("my.data", "eu-west-1", None, {}, "s3.eu-west-1.amazonaws.com"),
    ("my.data", "eu-west-1", "virtual", {}, "s3.eu-west-1.amazonaws.com"),
    ("data", "us-east-2", None, DUAL, "data.s3.dualstack.us-east-2.amazonaws.com"),
    ("data", "us-east-2", None, FIPS, "data.s3-fips.us-east-2.amazonaws.com"),
    ("data", "us-east-2", "path", DUAL | FIPS, "s3-fips.dualstack.us-east-2.amazonaws.com"),
    (ACCESS_POINT, "us-east-1", None, {}, "reader-123456789012.s3-accesspoint.us-west-2.amazonaws.com"),
    (ACCESS_POINT, "us-west-2", None, FIPS, "reader-123456789012.s3-accesspoint-fips.us-west-2.amazonaws.com"),
    (OUTPOST, "us-west-2", None, {}, "reader-123456789012.op-01234567890123456.s3-outposts.us-west-2.amazonaws.com"),
    ("reader-abc-s3alias", "us-west-2", None, {}, "reader-abc-s3alias.s3.us-west-2.amazonaws.com"),
    ("d--usw2-az1--x-s3", "us-west-2", None, {}, "d--usw2-az1--x-s3.s3express-usw2-az1.us-west-2.amazonaws.com"),
    ("data", "eu-west-1", None, {"AWS_ENDPOINT_URL": "https://127.0.0.1:9"}, "127.0.0.1:9"),
    ("tenant:data", "eu-west-1", "virtual", {"AWS_ENDPOINT_URL": "https://ceph.invalid"}, "ceph.invalid"),
]


class Caught(Exception):
    pass


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    def forbidden(*arguments, **options):
        raise AssertionError("the network was used")

    monkeypatch.setattr(socket, "getaddrinfo", forbidden)
    monkeypatch.setattr(socket.socket, "connect", forbidden)
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "the-users-token")
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: MOMENT)
    monkeypatch.setattr("iobench.targets.s3.signing.time.time", MOMENT.timestamp)


def by_botocore(bucket, region, addressing):
    """Each request's line, host, signature and token."""
    s3 = {"payload_signing_enabled": False} | ({"addressing_style": addressing} if addressing else {})
    config = botocore.config.Config(
        s3=s3, request_checksum_calculation="when_required", response_checksum_validation="when_required"
    )
    client, found = botocore.session.Session().create_client("s3", region, config=config), []

    def catch(request, **_):
        url, headers = urlsplit(request.url), {name.lower(): value for name, value in request.headers.items()}
        query = "&".join(sorted(url.query.split("&")))
        tokens = {name: value.decode() for name, value in headers.items() if name.endswith("-token")}
        line = f"{request.method} {url.path}{'?' * bool(query)}{query} HTTP/1.1"
        found.append((line, url.netloc, headers["authorization"].decode(), tokens))
        raise Caught

    answer = botocore.awsrequest.AWSResponse("", 200, {}, None)
    client.meta.events.register("before-call.s3.CreateSession", lambda **_: (answer, {"Credentials": SESSION}))
    client.meta.events.unregister("before-parameter-build.s3", botocore.handlers.validate_bucket_name)
    client.meta.events.register("before-send.s3", catch)
    client.meta.events.register_first("needs-retry.s3", lambda **_: None)
    calls = [
        (client.get_object, {}),
        (client.get_object, {}),
        (client.head_object, {}),
        (client.put_object, {"Body": DATA, "ServerSideEncryption": "aws:kms"}),
        (client.upload_part, {"Body": DATA, "PartNumber": 2, "UploadId": "a/b="}),
        (client.delete_object, {}),
    ]
    for call, arguments in calls:
        with pytest.raises(Caught):
            call(Bucket=bucket, Key=f"trial/{KEY}", **arguments)
    return found


async def by_iobench(monkeypatch, url, **settings):
    found = []

    def catch(head, *_):
        line, *lines = head.decode().strip().split("\r\n")
        headers = dict(text.split(": ", 1) for text in lines)
        assert headers["host"].startswith(target._pool._host)
        tokens = {name: value for name, value in headers.items() if name.endswith("-token")}
        found.append((line, headers["host"], headers["authorization"], tokens))
        raise Caught

    async def create_session(self, method, key):
        assert method == "create_session"
        return {"Credentials": SESSION}

    connection = SimpleNamespace(send=catch, get=lambda plain: catch(plain.request()), abort=lambda error: None)
    monkeypatch.setattr(ConnectionPool, "take_idle", lambda self: connection)
    monkeypatch.setattr(S3fsTarget, "call", create_session)
    target = make_target(target_at(url, headers=ENCRYPTED, **settings), Runtime())
    try:
        await target.open()
        blob, buffer = Blob(KEY, len(DATA)), memoryview(bytearray(8192))
        for request in (
            *(target.read(Read(KEY, blob, 0, blob.size, buffer, may_move=is_small)) for is_small in (False, True)),
            target.size(KEY),
            target.put(KEY, memoryview(DATA)),
            target.put_part(Upload(KEY, 16, 8, "a/b="), 1, memoryview(DATA)),
            target.delete_one(KEY),
        ):
            with pytest.raises(Caught):
                await request
    finally:
        await target.close()
    return found


@pytest.mark.parametrize(("bucket", "region", "addressing", "environment", "host"), CASES)
def test_hosts_paths_and_signatures_equal_botocores(monkeypatch, bucket, region, addressing, environment, host):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    ours = asyncio.run(by_iobench(monkeypatch, f"s3://{bucket}/trial", region=region, addressing=addressing))
    assert ours == by_botocore(bucket, region, addressing)
    assert {request[1] for request in ours} == {host}


def test_a_multi_region_access_point_is_left_to_s3fs(monkeypatch):
    with pytest.raises(InputError, match="client: s3fs"):
        asyncio.run(by_iobench(monkeypatch, "s3://arn:aws:s3::123456789012:accesspoint/mfzwi23gnjvgw.mrap/trial"))
