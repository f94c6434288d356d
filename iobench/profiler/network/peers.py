"""Decides which of the job's peers are its store. Nothing is read from a connection, so this rests on addresses."""

import contextlib
import ipaddress
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from numpy.typing import NDArray

from iobench.base.units import MIB
from iobench.base.urls import WEB_PORTS
from iobench.profiler.network.connections import MOVE, Connections, TcpConnection
from iobench.results.profile import PeerFigures

FOLLOWED, NAMED, ASSUMED, OTHER, INNER = (
    "the store, by botocore's requests",
    "the store, as the job names it",
    "taken to be the store",
    "another server",
    "the job itself",
)
_ENDPOINT_VARIABLE = re.compile(r"(AWS|S3).*ENDPOINT")
_URL = re.compile(r"https?://[^\s/'\"]+")
# Linux gives out ports from here, and the ranks on other hosts listen on those.
_FIRST_EPHEMERAL_PORT = 32768
# A peer that nothing singles out must move this much, and this share of the job's traffic. Telemetry does not.
_LEAST_BYTES, _LEAST_SHARE = MIB, 0.02
# An address of None stands for any, since a store's name may have many.
Endpoint = tuple[str | None, int]


@dataclass(frozen=True)
class Hints:
    """What the job's command and variables say about its peers."""

    endpoints: frozenset[Endpoint] = frozenset()
    rendezvous_port: str = ""

    @classmethod
    def of(cls, command: Sequence[str], variables: Mapping[str, str]) -> "Hints":
        named = [value for name, value in variables.items() if _ENDPOINT_VARIABLE.match(name)]
        urls = _URL.findall(" ".join([*named, *command]))
        return cls(frozenset(_endpoints(urls)), variables.get("MASTER_PORT", ""))


def _endpoints(urls: Iterable[str]) -> Iterable[Endpoint]:
    for url in urls:
        with contextlib.suppress(ValueError):
            parts, address = urlsplit(url), None
            with contextlib.suppress(ValueError):
                address = str(ipaddress.ip_address(parts.hostname or ""))
            yield address, parts.port or WEB_PORTS[parts.scheme]


@dataclass
class Network:
    peers: list[PeerFigures] = field(default_factory=list)
    # By process: what it moved with the store outside any known request, and with any server in that way.
    unattributed: NDArray[Any] = field(default_factory=lambda: np.empty(0, MOVE))
    outside: NDArray[Any] = field(default_factory=lambda: np.empty(0, MOVE))
    # Why these are incomplete, if they are.
    problem: str | None = None

    def total(self, operation: str) -> int:
        return int(self.unattributed[operation].sum())


class _Roles:
    def __init__(self, found: list[TcpConnection], hints: Hints) -> None:
        outer = [one for one in found if not one.is_inner]
        self._hints = hints
        self._named = hints.endpoints | {(None, one.dial.port) for one in outer if one.is_followed}
        self._has_named_store = any(self._is_named(one) and one.read + one.write for one in outer)
        self._by_port = Counter[int]()
        for one in outer:
            self._by_port[one.dial.port] += 0 if one.is_followed else one.read + one.write
        traffic = sum(one.read + one.write for one in outer if not self._may_be_a_rank(one))
        self._least = max(_LEAST_BYTES, _LEAST_SHARE * traffic)

    def _is_named(self, connection: TcpConnection) -> bool:
        dial = connection.dial
        return not self._named.isdisjoint([(None, dial.port), (dial.address, dial.port)])

    def _may_be_a_rank(self, connection: TcpConnection) -> bool:
        dial = connection.dial
        is_ephemeral = dial.port >= _FIRST_EPHEMERAL_PORT and not dial.is_local
        return (is_ephemeral or str(dial.port) == self._hints.rendezvous_port) and not self._is_named(connection)

    def of(self, connection: TcpConnection) -> str:
        port, is_named = connection.dial.port, self._is_named(connection)
        if connection.is_followed:
            return FOLLOWED
        if connection.is_inner and not is_named:
            return INNER
        if is_named and port not in WEB_PORTS.values():
            return NAMED
        is_possible = is_named or not (self._has_named_store or self._may_be_a_rank(connection))
        return ASSUMED if is_possible and self._by_port[port] >= self._least else OTHER


def _peers(found: list[TcpConnection], roles: list[str]) -> list[PeerFigures]:
    peers: dict[tuple[str, str], PeerFigures] = {}
    for connection, role in zip(found, roles, strict=True):
        dial = connection.dial
        address = f"[{dial.address}]:{dial.port}" if ":" in dial.address else f"{dial.address}:{dial.port}"
        address = "this host" if role == INNER else address
        peer = peers.setdefault((address, role), PeerFigures(address=address, role=role))
        peer.connections += 1
        peer.received += connection.read
        peer.sent += connection.write
        peer.headers += connection.headers
    return sorted(peers.values(), key=lambda peer: -peer.received - peer.sent)


def network(connections: Connections, hints: Hints, counts_stores: bool) -> Network:
    """`counts_stores` is false where `--include` names folders only."""
    found, moves = connections.found, connections.moves.copy()
    roles = list(map(_Roles(found, hints).of, found))
    role_of_move = np.array(roles, object)[moves["by"]]
    moves["by"] = np.array([one.dial.process for one in found], np.int32)[moves["by"]]
    with_store = np.isin(role_of_move, [NAMED, ASSUMED]) & counts_stores
    return Network(_peers(found, roles), moves[with_store], moves[role_of_move != INNER])
