"""Stands between MooseFS's clients and its chunk server: it delays each answer, caps their rate, and counts them.

Arguments: OWN_ADDRESS SERVERS_ADDRESS FILE_FOR_THE_COUNTS DELAY BYTES_A_SECOND
"""

import asyncio
import contextlib
import os
import struct
import sys
import time

PORT, READ_REQUEST = 9422, 200
HEADER = struct.Struct(">II")


class Relay:
    def __init__(self, server, counter, delay, rate):
        self._server, self._delay, self._rate = server, delay, rate
        self._counter, self._sent, self._requests = os.open(counter, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 0, 0
        self._link_free = 0.0

    async def _pass_requests(self, client, server):
        while True:
            kind, length = HEADER.unpack(header := await client.readexactly(HEADER.size))
            server.write(header + await client.readexactly(length))
            self._requests += kind == READ_REQUEST

    async def _take_answers(self, server, due):
        while data := await server.read(2**18):
            self._sent += len(data)
            os.pwrite(self._counter, self._sent.to_bytes(8) + self._requests.to_bytes(8), 0)
            self._link_free = max(self._link_free, time.monotonic()) + len(data) / self._rate
            due.put_nowait((self._link_free + self._delay, data))
        raise EOFError

    async def _pass_answers(self, due, client):
        while True:
            moment, data = await due.get()
            await asyncio.sleep(max(0.0, moment - time.monotonic()))
            client.write(data)

    async def serve(self, from_client, to_client):
        from_server, to_server = await asyncio.open_connection(self._server, PORT)
        due = asyncio.Queue()
        with contextlib.closing(to_client), contextlib.closing(to_server), contextlib.suppress(ExceptionGroup):
            async with asyncio.TaskGroup() as ways:
                ways.create_task(self._pass_requests(from_client, to_server))
                ways.create_task(self._take_answers(from_server, due))
                ways.create_task(self._pass_answers(due, to_client))


async def main(own, server, counter, delay, rate):
    listener = await asyncio.start_server(Relay(server, counter, float(delay), float(rate)).serve, own, PORT)
    await listener.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
