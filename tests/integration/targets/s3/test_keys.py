"""Keys that expire, on moto behind a proxy that refuses them once they have."""

import asyncio
import datetime
import os
import time

import pytest

from iobench.base import redact as redaction
from iobench.base.errors import StorageError
from iobench.engine.io.target_registry import target_at
from tests.support import expiring_keys
from tests.support.expiring_keys import key_of, refuse_expired
from tests.support.leftovers import on_target
from tests.support.proxy import Fault, Proxy

pytestmark = pytest.mark.usefixtures("without_html")
CLIENTS = ["native", "s3fs"]
SESSION = """<CreateSessionResult><Credentials><SessionToken>of-session-{0}</SessionToken>
<SecretAccessKey>the-sessions-secret</SecretAccessKey><AccessKeyId>session-{0}</AccessKeyId>
<Expiration>{1}</Expiration></Credentials></CreateSessionResult>"""


@pytest.fixture
def proxy(moto):
    with Proxy(moto.url) as running:
        yield running


@pytest.fixture
def bucket(moto):
    found = moto.new_bucket()
    found.put("trial/object", b"x")
    return found


@pytest.fixture
def use(monkeypatch):
    monkeypatch.setattr(redaction, "_known", set())
    return lambda variables: [monkeypatch.setenv(*pair) for pair in variables.items()]


def look(connection):
    return connection.call(lambda: connection.target.size("object"))


@pytest.mark.parametrize("client", CLIENTS)
def test_a_run_and_its_clean_up_outlive_several_keys(iobench, tmp_path, bucket, proxy, client):
    accepted = set()

    def rule(request):
        if not (refusal := refuse_expired(request)) and request.is_data:
            accepted.add(key_of(request))
        return refusal

    proxy.rule = rule
    pattern = {"pattern": "throughput", "objects": 2, "object_size": 1000, "duration": 3, "processes": 1}
    pattern |= {"concurrency": 1, "probes": False, "target": bucket.target(proxy.url, client=client)}
    outcome = iobench.run(pattern, env=os.environ | expiring_keys.environment(tmp_path, life=1))
    assert (outcome.json["status"], list(bucket.objects())) == ("complete", ["trial/object"])
    assert len(accepted) >= 3


@pytest.mark.parametrize("client", CLIENTS)
def test_requests_go_on_while_keys_are_fetched(tmp_path, bucket, use, client):
    asked, allowed = tmp_path / "asked", tmp_path / "allowed"
    hold = f"if [ -e {allowed}.held ]; then touch {asked}; until [ -e {allowed} ]; do sleep 0.01; done; fi"
    use(expiring_keys.environment(tmp_path, life=0.5, first=hold))

    async def work(connection):
        (tmp_path / "allowed.held").touch()
        try:
            # The fetch ends only after these requests, so one that waited for it would never end.
            async with asyncio.timeout(30):
                while not asked.exists():
                    await look(connection)
                return [await look(connection) for _ in range(3)]
        finally:
            allowed.touch()

    assert on_target(target_at(**bucket.target(client=client)), work) == [1, 1, 1]


def test_keys_of_15_minutes_are_not_fetched_again_and_again(tmp_path, bucket, use):
    use(expiring_keys.environment(tmp_path, life=900))

    async def work(connection):
        before = expiring_keys.fetches(tmp_path)
        for _ in range(20):
            await look(connection)
        return before

    assert on_target(target_at(**bucket.target(client="s3fs")), work) == expiring_keys.fetches(tmp_path)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_bare_400_to_a_head_brings_new_keys(tmp_path, bucket, proxy, use, client):
    use(expiring_keys.environment(tmp_path, life=3600))
    seen = []

    def rule(request):
        seen.append(key_of(request))
        return Fault(status=400) if request.method == "HEAD" and seen[-1] == seen[0] else None

    proxy.rule = rule
    assert on_target(target_at(**bucket.target(proxy.url, client=client)), look) == 1
    assert proxy.faults == 1


def test_a_source_that_fails_is_named_once_the_keys_have_ended(tmp_path, bucket, proxy, use):
    use(
        expiring_keys.environment(tmp_path, life=0.5, first=f"[ ! -e {tmp_path}/down ] || {{ echo gone >&2; exit 1; }}")
    )

    async def work(connection):
        (tmp_path / "down").touch()
        # As MinIO answers a key that has ended.
        proxy.rule = lambda request: refuse_expired(request) and Fault(status=403, code="InvalidAccessKeyId")
        while True:
            await look(connection)

    with pytest.raises(
        StorageError, match=r"(?s)have expired.*cannot get S3 credentials.*gone.*gave up after 2 attempts"
    ):
        on_target(target_at(**bucket.target(proxy.url, retries=1)), work)


def test_keys_that_are_renewed_in_their_file_are_taken_before_any_refusal(tmp_path, bucket, proxy, use):
    def write(name):
        (tmp_path / "new").write_text(
            f"[default]\naws_access_key_id={name}\naws_secret_access_key=s\naws_session_token=t"
        )
        (tmp_path / "new").replace(tmp_path / "credentials")

    write("first")
    use({"AWS_ACCESS_KEY_ID": "", "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials")})
    seen = []
    proxy.rule = lambda request: seen.append(key_of(request))

    async def work(connection):
        write("second")
        async with asyncio.timeout(30):
            while seen[-1] != "second":
                await look(connection)
        return connection.target.variables(0)

    # In the environment of the user's code, they would hide the file.
    assert "AWS_ACCESS_KEY_ID" not in on_target(target_at(**bucket.target(proxy.url)), work)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_directory_buckets_sessions_are_renewed_aside_and_not_handed_on(proxy, use, client):
    began, used = [], []

    def rule(request):
        if "session" in request.query:
            began.append(key_of(request))
            ends = datetime.datetime.fromtimestamp(time.time() + 0.3, datetime.UTC).isoformat()
            return Fault(status=200, body=SESSION.format(len(began), ends).encode())
        used.append(request.headers["x-amz-s3session-token"])
        return Fault(status=200, body=b"<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>")

    async def work(connection):
        # No request is sent meanwhile, so none can have asked for them.
        async with asyncio.timeout(30):
            while len(began) < 4:
                await asyncio.sleep(0.01)
        await look(connection)
        return connection.target.variables(0)

    proxy.rule = rule
    variables = on_target(target_at("s3://b--use1-az4--x-s3/a", endpoint=proxy.url, client=client), work)
    assert int(used[-1].removeprefix("of-session-")) >= 3
    assert {variables["AWS_ACCESS_KEY_ID"], *began} == {os.environ["AWS_ACCESS_KEY_ID"]}
    assert "AWS_SESSION_TOKEN" not in variables


@pytest.mark.parametrize("client", CLIENTS)
def test_keys_that_only_a_worker_has_fetched_are_hidden(iobench, tmp_path, bucket, proxy, client):
    def echo(request):
        said = f"{key_of(request)} with {request.headers['x-amz-security-token']}"
        body = f"<Error><Code>Odd</Code><Message>{said}</Message></Error>".encode()
        return Fault(status=409, body=body) if request.is_data and request.method == "GET" else None

    proxy.rule = echo
    pattern = {"pattern": "throughput", "objects": 1, "object_size": 1000, "processes": 1}
    environment = os.environ | expiring_keys.environment(tmp_path, life=3600)
    outcome = iobench.run(pattern | {"target": bucket.target(proxy.url, client=client)}, env=environment, expect=3)
    assert "409 Odd: *** with ***" in outcome.complaint
    assert "until-" not in outcome.out + outcome.err


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("secret", ["1", "test", "a&b/c"])
def test_a_short_secret_that_is_echoed_is_hidden_and_nothing_else(bucket, proxy, use, client, secret):
    use({"AWS_SECRET_ACCESS_KEY": secret})
    said = f"the latest of 10 keys at 127.0.0.1 is {secret.replace('&', '&amp;')}."
    body = f"<Error><Code>Odd</Code><Message>{said}</Message></Error>".encode()
    proxy.rule = lambda request: Fault(status=409, body=body) if request.method == "PUT" else None
    with pytest.raises(StorageError) as raised:
        spec = target_at(**bucket.target(proxy.url, "test/1", client=client))
        on_target(spec, lambda connection: connection.target.put("1", memoryview(b"")))
    where = f"s3://{bucket.name}/test/1/1 at {proxy.url}"
    expected = f"{where}: the store answered 409 Odd: the latest of 10 keys at 127.0.0.1 is ***."
    assert redaction.redact(str(raised.value)).startswith(expected)
