"""The least that passes for S3, so that the client sets the pace: one bucket in RAM, and no signatures or checksums.

Parts of uploads are received and dropped, as are the bare loop's presigned uploads. Neither can be read back.

Arguments: PORT [FILE WITH KEY AND CERTIFICATE]
"""

import asyncio
import contextlib
import ctypes
import mmap
import os
import re
import ssl
import sys
from urllib.parse import parse_qsl, unquote

import uvloop

SCRATCH = memoryview(bytearray(256 * 1024))
RANGE, LENGTH = re.compile(rb"\r\nrange: bytes=(\d+)-(\d+)", re.I), re.compile(rb"\r\ncontent-length: (\d+)", re.I)
# From this size on, a body is sent without a copy.
LARGE = 2**20
# By key: where in the arena, and the bytes there.
objects = {}


class Arena:
    """Memory whose pages exist before the first request. It starts anew whenever all is deleted."""

    def __init__(self, size=3 * 2**30):
        self.file = ctypes.CDLL(None).memfd_create(b"arena", 0)
        os.ftruncate(self.file, size)
        self.memory, self.used = memoryview(mmap.mmap(self.file, size, mmap.MAP_SHARED | mmap.MAP_POPULATE)), 0

    def take(self, size):
        start = self.used if objects else 0
        self.used = start + size
        return start, self.memory[start : self.used]


def listing(prefix, has_folders):
    names = {key[len(prefix) :]: len(data) for key, (_, data) in objects.items() if key.startswith(prefix)}
    folders = {name.partition("/")[0] for name in names if has_folders and "/" in name}
    items = [f"<CommonPrefixes><Prefix>{prefix}{name}/</Prefix></CommonPrefixes>" for name in folders]
    items += [
        f"<Contents><Key>{prefix}{name}</Key><Size>{size}</Size><ETag>1</ETag></Contents>"
        for name, size in names.items()
        if name.partition("/")[0] not in folders
    ]
    return f"<List><IsTruncated>false</IsTruncated>{''.join(items)}</List>".encode()


def answer(method, key, query, start, body):
    """The status and the body, for all but a read."""
    if "list-type" in query:
        return 200, listing(query.get("prefix", ""), "delimiter" in query)
    if not key and method in ("GET", "PUT") and "object-lock" not in query:
        return 200, b"<Result><Buckets></Buckets></Result>"
    if "object-lock" in query:
        return 404, b"<Error><Code>ObjectLockConfigurationNotFoundError</Code></Error>"
    if method == "POST" and "uploadId" in query:
        objects[key] = 0, b""
    elif "delete" in query:
        for name in re.findall("<Key>(.*?)</Key>", bytes(body).decode()):
            objects.pop(name, None)
    elif method == "DELETE":
        objects.pop(key, None)
    elif method == "PUT" and not query:
        objects[key] = start, body
    elif not query:
        return 404, b"" if method == "HEAD" else b"<Error><Code>NoSuchKey</Code></Error>"
    return 200, b"<Result><UploadId>1</UploadId></Result>" if method == "POST" else b""


class Connection(asyncio.BufferedProtocol):
    def connection_made(self, transport):
        self.transport, self.head, self.missing, self.body = transport, b"", 0, None

    def get_buffer(self, hint):
        return self.body[-self.missing :] if self.missing and self.body else SCRATCH

    def buffer_updated(self, count):
        if not self.missing:
            self.head += SCRATCH[:count]
            head, is_whole, rest = self.head.partition(b"\r\n\r\n")
            if not is_whole:
                return
            self.begin(head, rest)
            count = len(rest)
        self.missing -= count
        if not self.missing:
            self.end()

    def begin(self, head, rest):
        self.method, target, _ = head[: head.index(b"\r")].decode().split()
        path, _, query = target.partition("?")
        self.key = unquote(path[1:].partition("/")[2])
        self.query = dict(parse_qsl(query, keep_blank_values=True)) if query and "Signature" not in query else {}
        self.head, self.wanted = b"", RANGE.search(head)
        self.missing = int(length[1]) if self.method != "GET" and (length := LENGTH.search(head)) else 0
        is_dropped = not self.missing or "partNumber" in query or "Signature" in query
        self.start, self.body = (0, None) if is_dropped else ARENA.take(self.missing)
        if self.body:
            self.body[: len(rest)] = rest
        if self.missing and b"100-continue" in head:
            self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def end(self):
        extra = b""
        if self.method in ("GET", "HEAD") and not self.query and self.key in objects:
            status, (start, data) = 200, objects[self.key]
            if self.wanted:
                first, last = map(int, self.wanted.groups())
                extra = b"content-range: bytes %d-%d/%d\r\n" % (first, min(last, len(data) - 1), len(data))
                status, start, data = 206, start + first, data[first : last + 1]
        else:
            status, data = answer(self.method, self.key, self.query, self.start, self.body or b"")
        head = b'HTTP/1.1 %d OK\r\netag: "1"\r\n%bcontent-length: %d\r\n\r\n' % (status, extra, len(data))
        if self.method == "HEAD":
            self.transport.write(head)
        elif len(data) < LARGE or self.transport.get_extra_info("ssl_object"):
            self.transport.writelines([head, data])
        else:
            # The loop lets no one else watch a transport's own descriptor.
            copy = os.dup(self.transport.get_extra_info("socket").fileno())
            os.write(copy, head)
            self.unsent = range(start, start + len(data))
            asyncio.get_running_loop().add_writer(copy, self.send_file, copy)

    def send_file(self, copy):
        sent = len(self.unsent)
        with contextlib.suppress(ConnectionError):
            sent = os.sendfile(copy, ARENA.file, self.unsent.start, len(self.unsent))
        self.unsent = self.unsent[sent:]
        if not self.unsent:
            asyncio.get_running_loop().remove_writer(copy)
            os.close(copy)


async def serve(port, certificate=None):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH) if certificate else None
    if tls:
        tls.load_cert_chain(certificate)
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", int(port), ssl=tls)
    await server.serve_forever()


if __name__ == "__main__":
    ARENA = Arena()
    uvloop.run(serve(*sys.argv[1:]))
