"""A cable of a known speed between two network namespaces. Unlike a veth, each end says how fast it is."""

import contextlib
import ctypes
import fcntl
import os
import select
import socket
import struct
import threading
import time

from tests.support.namespaces import call

MAKE_STREAMED_BODY, STREAMED_BODY_WITHOUT_HEADER = 0x400454CA, 0x0002 | 0x1000
ETHTOOL, GET_SETTINGS, SET_SETTINGS = 0x8946, 1, 2
# In seconds. A busy machine holds the cable's threads up, and a real cable would have carried on. So it may catch up by
# this much, which is half of the time between two of iobench's looks at a link.
CATCH_UP = 0.1


def _streamed_body(name, megabits):
    descriptor = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(descriptor, MAKE_STREAMED_BODY, struct.pack("16sH22x", name.encode(), STREAMED_BODY_WITHOUT_HEADER))
    settings = ctypes.create_string_buffer(struct.pack("I", GET_SETTINGS), 44)
    request = struct.pack("16sP16x", name.encode(), ctypes.addressof(settings))
    with socket.socket(type=socket.SOCK_DGRAM) as handle:
        fcntl.ioctl(handle, ETHTOOL, request)
        struct.pack_into("I", settings, 0, SET_SETTINGS)
        struct.pack_into("H", settings, 12, megabits)
        struct.pack_into("H", settings, 28, 0)
        fcntl.ioctl(handle, ETHTOOL, request)
    return descriptor


def _carry(source, sink, rate, loses_every, stop):
    free, frames = 0.0, 0
    while not stop.is_set():
        if select.select([source], [], [], 0.05)[0]:
            frame, frames = os.read(source, 65536), frames + 1
            free = max(free, time.monotonic() - CATCH_UP) + len(frame) / rate
            time.sleep(max(0.0, free - time.monotonic()))
            if not loses_every or frames % loses_every:
                with contextlib.suppress(OSError):
                    os.write(sink, frame)


@contextlib.contextmanager
def cable(host, server, megabits, says=None, loses_every=None):
    """The server is 10.77.2.1. The ends say that they have `says` megabits, and the host's frames may get lost."""
    stop, ends = threading.Event(), []
    for number, space in enumerate((server, host), 1):
        ends.append(_streamed_body(name := f"tap{space[-6:]}", says or megabits))
        call("ip", "link", "set", name, "netns", space)
        call("ip", "-n", space, "link", "set", name, "name", "eth0", "mtu", 9000, "up")
        call("ip", "-n", space, "address", "add", f"10.77.2.{number}/24", "dev", "eth0")
    ways = ((*ends, None), (*ends[::-1], loses_every))
    threads = [threading.Thread(target=_carry, args=(a, b, megabits * 125_000, loss, stop)) for a, b, loss in ways]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
        for end in ends:
            os.close(end)
