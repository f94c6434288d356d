"""A listing that iobench helps to parse, beside one that botocore parses alone."""

import botocore.parsers
import botocore.session
import pytest

from iobench.targets.s3.listing import take_objects

SPACE = ' xmlns="http://s3.amazonaws.com/doc/2006-03-01/"'
OBJECT = "<Contents><Key>{}</Key><Size>{}</Size></Contents>"
REST = "<IsTruncated>true</IsTruncated><NextContinuationToken>a&amp;b</NextContinuationToken>"
REST += "<CommonPrefixes><Prefix>名前/</Prefix></CommonPrefixes>"


@pytest.fixture(scope="module")
def parse():
    shape = botocore.session.Session().get_service_model("s3").operation_model("ListObjectsV2").output_shape
    return lambda response: botocore.parsers.create_parser("rest-xml").parse(response, shape)


@pytest.mark.parametrize("space", [SPACE, ""])
@pytest.mark.parametrize(
    ("objects", "is_taken"),
    [
        (OBJECT.format(" a&lt;名 ", 0) + OBJECT.format("b%2Bc", 2**40), True),
        (OBJECT.format("a", 1) + "<Contents><Key>no size</Key></Contents>", False),
        (OBJECT.format("", 1), False),
        ("", False),
    ],
)
def test_the_answer_is_the_same(parse, space, objects, is_taken):
    body = f"<ListBucketResult{space}>{objects}{REST}</ListBucketResult>".encode()
    response, taken = {"status_code": 200, "headers": {}, "body": body}, {}
    expected = parse(response)
    take_objects(response, taken)
    assert parse(response) | taken == expected and bool(taken) == is_taken


def test_what_is_no_xml_is_left_for_botocore_to_refuse():
    response, taken = {"status_code": 200, "body": b"<html><p>Log in"}, {}
    take_objects(response, taken)
    assert (response["body"], taken) == (b"<html><p>Log in", {})
