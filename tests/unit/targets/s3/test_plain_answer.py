"""The quick way to read the answer to a small GET."""

import pytest

from iobench.engine.io.payload import Blob
from iobench.engine.io.target import Read
from iobench.targets.s3.plain_answer import PlainAnswer

RANGE, LENGTH = b"Content-Range: bytes 40-44/100\r\n", b"content-LENGTH: 5\r\n"


@pytest.mark.parametrize(
    ("answer", "is_plain"),
    [
        (b"HTTP/1.1 206 Partial Content\r\n" + RANGE + LENGTH + b"\r\nhello", True),
        (b"HTTP/1.1 206 \r\n" + LENGTH + RANGE + b"\r\nhe", True),
        (b"HTTP/1.1 200 OK\r\n" + LENGTH + b"\r\nhello", False),
        (b"HTTP/1.0 206 OK\r\n" + RANGE + LENGTH + b"\r\nhello", False),
        (b"HTTP/1.1 206 OK\r\n" + RANGE.replace(b"40-", b"400-") + LENGTH + b"\r\nhello", False),
        (b"HTTP/1.1 206 OK\r\n" + RANGE + LENGTH.replace(b"5", b"50") + b"\r\nhello", False),
        (b"HTTP/1.1 206 OK\r\n" + RANGE + LENGTH + b"Connection: Close\r\n\r\nhello", False),
        (b"HTTP/1.1 206 OK\r\n" + RANGE + LENGTH + b"Transfer-Encoding: chunked\r\n\r\n5\r\nhe", False),
        (b"HTTP/1.1 206 OK\r\n" + RANGE + LENGTH + b"\r\nhello!", False),
        (b"HTTP/1.1 206 OK\r\n" + RANGE + LENGTH, False),
    ],
)
def test_only_an_answer_that_is_just_what_was_asked_for_counts_as_plain(answer, is_plain):
    # An earlier answer is still in the buffer.
    read = Read("key", Blob("key", 100), 40, 5, memoryview(bytearray(b"\r\n" * 4096)))
    plain = PlainAnswer(read, str.encode)
    plain.space[: len(answer)], plain.filled = answer, len(answer)
    assert plain.take_head() == is_plain
    assert read.into[: plain.delivered] == (answer.partition(b"\r\n\r\n")[2] if is_plain else b"")
