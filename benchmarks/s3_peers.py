"""Other S3 clients, each in an endless loop.

Arguments: CLIENT OPERATION ENDPOINT BUCKET SIZE KEY...
"""

import asyncio
import os
import socket
import ssl
import sys
from itertools import cycle
from urllib.parse import urlsplit

IN_FLIGHT = 16
# Encrypting a whole body at once is slower.
PIECE_OVER_TLS = 2**20
UPLOAD = 128 * 2**20


async def forever(request, items, in_flight):
    async def loop():
        for item in items:
            await request(item)

    await asyncio.gather(*(loop() for _ in range(in_flight)))


async def s3fs_client(operation, endpoint, bucket, keys, size):
    import s3fs

    system = s3fs.S3FileSystem(endpoint_url=endpoint, asynchronous=True)
    if operation == "get":
        await forever(lambda key: system._cat_file(f"{bucket}/{key}", start=0, end=size), cycle(keys), IN_FLIGHT)
    data = os.urandom(UPLOAD)
    await forever(lambda key: system._pipe_file(f"{bucket}/{key}", data, chunksize=size), cycle(keys), 1)


async def obstore_client(operation, endpoint, bucket, keys, size):
    import obstore.store

    with open(os.environ["AWS_CA_BUNDLE"], "rb") as authority:
        store = obstore.store.S3Store(bucket, endpoint=endpoint, client_options={"root_certificate": authority.read()})
    await forever(lambda key: store.get_range_async(key, start=0, end=size), cycle(keys), IN_FLIGHT)


async def bare_client(operation, endpoint, bucket, keys, size):
    """The floor: requests signed beforehand, one reused buffer, and no parsing, timing or checking."""
    import botocore.config
    import botocore.session

    config = botocore.config.Config(signature_version="s3v4")
    signer = botocore.session.Session().create_client("s3", endpoint_url=endpoint, config=config)
    server, loop = urlsplit(endpoint), asyncio.get_running_loop()
    piece = PIECE_OVER_TLS if server.scheme == "https" else size
    body = os.urandom(size) if operation == "put" else b""

    def request_for(key):
        url = urlsplit(signer.generate_presigned_url(f"{operation}_object", {"Bucket": bucket, "Key": key}))
        head = f"{operation.upper()} {url.path}?{url.query} HTTP/1.1\r\nhost: {url.netloc}\r\n"
        return f"{head}content-length: {len(body)}\r\n\r\n".encode()

    requests = cycle([request_for(key) for key in keys])

    class Loop(asyncio.BufferedProtocol):
        is_paused = False

        def connection_made(self, transport):
            self.transport, self.buffer = transport, memoryview(bytearray(size + 4096))
            self.send()

        def send(self):
            self.received, self.end = 0, None
            self.transport.write(next(requests))
            self.unsent = memoryview(body)
            self.send_more()

        def send_more(self):
            while self.unsent and not self.is_paused:
                self.transport.write(self.unsent[:piece])
                self.unsent = self.unsent[piece:]

        def pause_writing(self):
            self.is_paused = True

        def resume_writing(self):
            self.is_paused = False
            loop.call_soon(self.send_more)

        def get_buffer(self, hint):
            return self.buffer[self.received :]

        def buffer_updated(self, count):
            self.received += count
            if self.end is None and (head := bytes(self.buffer[: min(self.received, 2048)]).find(b"\r\n\r\n")) > 0:
                assert self.buffer[9:12] == b"200"
                self.end = head + 4 + (0 if body else size)
            if self.received == self.end:
                self.send()

    tls = ssl.create_default_context(cafile=os.environ["AWS_CA_BUNDLE"]) if server.scheme == "https" else None
    for _ in range(4 if body else IN_FLIGHT):
        await loop.create_connection(Loop, server.hostname, server.port, ssl=tls, family=socket.AF_INET)
    await asyncio.Event().wait()


if __name__ == "__main__":
    import uvloop

    client, operation, endpoint, bucket, size, *keys = sys.argv[1:]
    work = globals()[f"{client}_client"](operation, endpoint, bucket, keys, int(size))
    (uvloop.run if client == "bare" else asyncio.run)(work)
