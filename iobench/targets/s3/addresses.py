"""The addresses of one name. New connections take them in turn, which spreads the load as large stores expect."""

import socket
from collections import Counter
from typing import Any

from iobench.engine.runtime import Runtime

# One entry of what getaddrinfo gives.
Address = Any
# In seconds: how long an answer of DNS is used, and how long an address is passed over after its first failure.
_LIFETIME = _FIRST_SHUNNED = 30.0


class Addresses:
    def __init__(self, host: str, port: int, runtime: Runtime) -> None:
        self._host, self._port, self._runtime = host, port, runtime
        self._known: list[Address] = []
        self._resolved_at = 0.0
        self._turns = 0
        self._shunned_until: dict[Address, float] = {}
        self._failures: Counter[Address] = Counter()

    async def in_turn(self) -> list[Address]:
        """In the order in which to try them. Those that have failed come last, and the latest of them at the end."""
        if not self._known or self._runtime.now() - self._resolved_at > _LIFETIME:
            self._known = await self._runtime.threads.run(
                lambda: socket.getaddrinfo(self._host, self._port, type=socket.SOCK_STREAM)
            )
            self._resolved_at = self._runtime.now()
        healthy = [address for address in self._known if not self.is_shunned(address)]
        shunned = sorted(filter(self.is_shunned, self._known), key=self._shunned_until.__getitem__)
        self._turns += 1
        first = self._turns % max(1, len(healthy))
        return healthy[first:] + healthy[:first] + shunned

    def is_shunned(self, address: Address) -> bool:
        return self._runtime.now() < self._shunned_until.get(address, 0.0)

    def shun(self, address: Address) -> None:
        """For twice as long each time. Connections that fail together count once."""
        if not self.is_shunned(address):
            self._failures[address] += 1
        self._shunned_until[address] = self._runtime.now() + _FIRST_SHUNNED * 2 ** (self._failures[address] - 1)
