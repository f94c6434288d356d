"""The S3 clients' own parts: signing, credentials, part sizes and HTTP."""

import datetime
from unittest import mock

import botocore.auth
import botocore.awsrequest
import botocore.config
import botocore.credentials
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from iobench.engine.io.target_registry import make_target, target_at
from iobench.engine.runtime import Runtime
from iobench.targets.s3.credentials import new_chain
from iobench.targets.s3.response import BadResponse, Response
from iobench.targets.s3.signing import Credentials, Signer

MIB = 2**20


@pytest.mark.parametrize("token", [None, "session/token+1=="])
@pytest.mark.parametrize(
    ("method", "path", "query"),
    [("GET", "/bucket/a%20b/%C3%A9", ""), ("PUT", "/key", "partNumber=2&uploadId=a%2Fb%3D")],
)
def test_the_signature_equals_botocores(method, path, query, token):
    moment = datetime.datetime(2026, 3, 4, 5, 6, 7, tzinfo=datetime.UTC)
    request = botocore.awsrequest.AWSRequest(
        method, f"http://127.0.0.1:9000{path}?{query}", {"Cache-Control": "no-store"}
    )
    request.context["client_config"] = botocore.config.Config(s3={"payload_signing_enabled": False})
    with mock.patch("botocore.auth.get_current_datetime", return_value=moment):
        botocore.auth.S3SigV4Auth(botocore.credentials.Credentials("id", "secret", token), "s3", "eu-west-1").add_auth(
            request
        )
    signer = Signer("127.0.0.1:9000", "eu-west-1", {"Cache-Control": "no-store"})
    with mock.patch("time.time", return_value=moment.timestamp()):
        lines = signer.header_lines(method, path, query, Credentials("id", "secret", token))
    assert f"authorization: {request.headers['Authorization']}\r\n" in lines


@pytest.mark.parametrize("allowed", [False, True])
def test_the_instance_metadata_service_is_off_unless_asked_for(allowed, monkeypatch):
    # Only the chain of sources is built here. Nothing asks it for credentials.
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    chain = new_chain(target_at("s3://bucket", instance_credentials=allowed)).get_component("credential_provider")
    assert chain.get_provider("iam-role")._role_fetcher._disabled != allowed


@given(size=st.integers(1, 48 * 2**40), wanted=st.integers(1, 2**40))
def test_parts_stay_within_the_limits_of_s3(size, wanted):
    part = make_target(target_at("s3://bucket"), Runtime()).part_size(size, wanted)
    assert 5 * MIB <= part <= 5 * 2**30 and -(-size // part) <= 10_000


def receive(stream, cuts, into, spots=None):
    """Feeds a response as the transport does, in pieces of the given sizes."""
    response, cuts = Response(into), iter(cuts)
    response.spots = spots
    while stream and not response.done:
        size = next(cuts, 4096)
        if (space := response.space()) is not None:
            size = min(size, len(space), len(stream))
            space[:size] = stream[:size]
            response.filled(size)
        else:
            response.feed(memoryview(stream[:size]))
        stream = stream[size:]
    if not response.done:
        response.closed()
    return response


def framed(body, framing):
    if framing == "chunked":
        chunks = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (body[:7], body[7:]) if part)
        return b"HTTP/1.1 206 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks + b"0\r\n\r\n"
    length = b"CONTENT-length: %d\r\n" % len(body) if framing != "until-close" else b""
    return (
        b"HTTP/1.1 100 Continue\r\n\r\n" * (framing == "after-100") + b"HTTP/1.1 206 OK\r\n" + length + b"\r\n" + body
    )


BODIES = st.binary(min_size=1, max_size=200)
CUTS = st.lists(st.integers(1, 60))


@given(BODIES, st.sampled_from(["length", "chunked", "until-close", "after-100"]), CUTS)
def test_a_body_arrives_whole_however_it_is_framed_and_cut(body, framing, cuts):
    into = memoryview(bytearray(len(body)))
    response = receive(framed(body, framing), cuts, into)
    assert (response.status, response.delivered, into) == (206, len(body), body)
    assert response.reusable == (framing != "until-close")


@given(BODIES, st.sampled_from(["length", "chunked"]), CUTS, st.integers(1, 300))
def test_a_response_that_is_cut_short_never_passes_for_whole(body, framing, cuts, missing):
    with pytest.raises(BadResponse):
        receive(framed(body, framing)[:-missing], cuts, memoryview(bytearray(len(body))))


@settings(max_examples=500)
@given(
    BODIES,
    st.sampled_from(["length", "chunked", "after-100"]),
    CUTS,
    st.integers(0, 90),
    st.binary(max_size=9),
    st.integers(0, 9),
)
def test_a_damaged_response_is_refused_or_stays_inside_the_buffer(body, framing, cuts, at, noise, dropped):
    stream, memory = framed(body, framing), bytearray(b"." * 120)
    try:
        response = receive(stream[:at] + noise + stream[at + dropped :], cuts, memoryview(memory)[:100])
        assert response.done and response.delivered <= 100
    except BadResponse:
        pass
    assert memory[100:] == b"." * 20


@given(BODIES, st.sampled_from(["length", "chunked"]), CUTS, st.lists(st.integers(-8, 200), max_size=3))
def test_of_a_body_that_is_only_sampled_the_wanted_words_are_kept(body, framing, cuts, spots):
    into = memoryview(bytearray(len(body)))
    assert receive(framed(body, framing), cuts, into, spots).delivered == len(body)
    assert all(into[max(0, spot) : spot + 8] == body[max(0, spot) : spot + 8] for spot in spots)
