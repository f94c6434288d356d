"""Watches this host's network counters while a run is measured."""

import array
import asyncio
import contextlib
import fcntl
import math
import socket
import struct
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable
from pathlib import Path
from typing import TypeVar

import psutil

from iobench.host.link_queues import LinkQueue, link_queues
from iobench.results.network import FULL_LINK, HostNetwork, LinkFigures

T = TypeVar("T")
# In seconds. A save that fills the link may last for only one.
_INTERVAL = 0.2
# A device that moves this many times its speed has none.
_BEYOND = 1.1
# These say 10 Gbit/s, whatever lies behind them.
_VIRTUAL_DRIVERS = ("veth", "bridge", "netkit")
# Links with less than this share of the busiest one's bytes are left out.
_IDLE = 0.01
_MOST_LINKS = 16
_BYTES_A_MEGABIT = 125_000
# A sandbox may lack these files and calls, or answer in a form of its own. That must not cost the run.
_OF_ODD_KERNELS = (OSError, ValueError, LookupError, struct.error, psutil.Error)
# From linux/sockios.h and linux/ethtool.h.
_ETHTOOL, _GET_DRIVER, _DRIVER_INFO_SIZE, _DRIVER_NAME = 0x8946, 3, 196, slice(4, 36)


def _driver(link: str) -> str:
    info = array.array("B", struct.pack("I", _GET_DRIVER).ljust(_DRIVER_INFO_SIZE, b"\0"))
    with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as handle:
        fcntl.ioctl(handle, _ETHTOOL, struct.pack("16sP16x", link.encode(), info.buffer_info()[0]))
    return info.tobytes()[_DRIVER_NAME].rstrip(b"\0").decode(errors="replace")


def _speeds() -> dict[str, float]:
    known = {name: link.speed * _BYTES_A_MEGABIT for name, link in psutil.net_if_stats().items() if link.speed > 0}
    return {name: speed for name, speed in known.items() if _driver(name) not in _VIRTUAL_DRIVERS}


def _queues() -> list[LinkQueue]:
    try:
        return link_queues()
    except OSError:
        return []


def _queue_drops(queues: list[LinkQueue]) -> Counter[str]:
    drops = Counter[str]()
    for queue in queues:
        drops[queue.link] += queue.drops
    return drops


def _tcp() -> Counter[str]:
    counters = Counter[str]()
    for name in ("snmp", "netstat"):
        with contextlib.suppress(OSError):
            rows = [line.split() for line in Path("/proc/net", name).read_text().splitlines() if line.startswith("Tcp")]
            for names, values in zip(rows[::2], rows[1::2], strict=True):
                counters.update(dict(zip(names[1:], map(int, values[1:]), strict=False)))
    return counters


class _Watch:
    def __init__(self) -> None:
        self._queues, self._tcp, self._speeds = _queues(), _tcp(), _speeds()
        self._sending_limits = {queue.link: queue.rate for queue in self._queues if queue.rate}
        self._first = self._latest = psutil.net_io_counters(pernic=True)
        self._began = self._looked = time.monotonic()
        # By link, in seconds.
        self._full_receiving: defaultdict[str, float] = defaultdict(float)
        self._full_sending: defaultdict[str, float] = defaultdict(float)

    async def keep_looking(self) -> None:
        while True:
            await asyncio.sleep(_INTERVAL)
            self._look()

    def _look(self) -> None:
        counters, now = psutil.net_io_counters(pernic=True), time.monotonic()
        seconds = now - self._looked
        for name in counters.keys() & self._latest.keys():
            speed = self._speeds.get(name, math.inf)
            sending_limit = min(speed, self._sending_limits.get(name, math.inf))
            if counters[name].bytes_recv - self._latest[name].bytes_recv >= FULL_LINK * speed * seconds:
                self._full_receiving[name] += seconds
            if counters[name].bytes_sent - self._latest[name].bytes_sent >= FULL_LINK * sending_limit * seconds:
                self._full_sending[name] += seconds
        self._latest, self._looked = counters, now

    def _link(self, name: str, queue_drops: int) -> LinkFigures:
        first, last = self._first[name], self._latest[name]
        added = {counter: getattr(last, counter) - getattr(first, counter) for counter in last._fields}
        speed = self._speeds.get(name)
        if speed and max(added["bytes_recv"], added["bytes_sent"]) > _BEYOND * speed * (self._looked - self._began):
            speed = None
        return LinkFigures(
            name=name,
            speed=speed,
            sending_limit=self._sending_limits.get(name),
            received=added["bytes_recv"],
            sent=added["bytes_sent"],
            packets=added["packets_recv"] + added["packets_sent"],
            dropped=queue_drops + sum(added[counter] for counter in ("dropin", "dropout", "errin", "errout")),
            seconds_full_receiving=self._full_receiving[name] if speed else 0.0,
            seconds_full_sending=self._full_sending[name] if speed or name in self._sending_limits else 0.0,
        )

    def finish(self) -> HostNetwork:
        self._look()
        tcp, drops = _tcp() - self._tcp, _queue_drops(_queues()) - _queue_drops(self._queues)
        links = [self._link(name, drops[name]) for name in self._latest if name in self._first]
        links.sort(key=lambda link: -link.received - link.sent)
        least = _IDLE * max((link.received + link.sent for link in links), default=0)
        # These were not lost, or were no data.
        needless = tcp["TCPSynRetrans"] + max(tcp["TCPDSACKRecv"], tcp["TCPDSACKRecvSegs"])
        return HostNetwork(
            seconds=self._looked - self._began,
            links=[link for link in links[:_MOST_LINKS] if link.received + link.sent > least],
            segments_sent=tcp["OutSegs"],
            retransmits=max(0, tcp["RetransSegs"] - needless),
        )


async def watched(work: Awaitable[T], is_wanted: bool) -> tuple[T, HostNetwork | None]:
    """The work's result, and what the network did meanwhile. That is None on a host that hides its counters."""
    watch = None
    with contextlib.suppress(*_OF_ODD_KERNELS):
        watch = _Watch() if is_wanted else None
    if watch is None:
        return await work, None
    looking = asyncio.create_task(watch.keep_looking())
    try:
        result = await work
    finally:
        looking.cancel()
    with contextlib.suppress(*_OF_ODD_KERNELS):
        return result, watch.finish()
    return result, None
