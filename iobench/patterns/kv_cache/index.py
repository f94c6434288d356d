"""Which chunks the storage should hold. It follows from the order of the requests alone.

So every GPU works it out for itself, and all agree with no message between them. Whether a chunk's write has ended is
for the storage to say.
"""

from collections import OrderedDict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from iobench.patterns.kv_cache.requests import InferenceRequest


class Copy(NamedTuple):
    """One object. A chunk that is evicted and computed again gets another, so no name is ever written twice."""

    # The number of the request that writes it, and the chunk's place in that prompt.
    request: int
    place: int


class Lookup(NamedTuple):
    # For each chunk of the prompt. Those of this request are to be written.
    copies: list[Copy]
    evicted: list[Copy]


class Index:
    def __init__(self, capacity: int | None) -> None:
        """`capacity` counts chunks."""
        self._capacity = capacity
        # The least recently used come first.
        self._held: OrderedDict[Hashable, Copy] = OrderedDict()

    def __len__(self) -> int:
        return len(self._held)

    def use(self, number: int, request: InferenceRequest) -> Lookup:
        found = Lookup([], [])
        for place, chunk in enumerate(request.chunks):
            found.copies.append(self._held.setdefault(chunk, Copy(number, place)))
            self._held.move_to_end(chunk)
            if self._capacity is not None and len(self._held) > self._capacity:
                found.evicted.append(self._held.popitem(last=False)[1])
        return found


@dataclass
class Forecast:
    """What the requests would do to a storage whose writes take no time, with no RAM in front."""

    requests: int = 0
    last_arrival: float = 0.0
    hits: int = 0
    writes: int = 0
    computed_tokens: int = 0
    # In chunks.
    longest_prompt: int = 0
    longest_prefix: int = 0
    held: int = 0


def forecast(requests: Iterable[InferenceRequest], capacity: int | None, chunk_tokens: int) -> Forecast:
    index, found = Index(capacity), Forecast()
    for number, request in enumerate(requests):
        is_new = [copy.request == number for copy in index.use(number, request).copies]
        hits = is_new.index(True) if any(is_new) else len(is_new)
        found.requests += 1
        found.last_arrival = request.arrival
        found.hits += hits
        found.writes += sum(is_new)
        found.computed_tokens += max(0, request.tokens - hits * chunk_tokens)
        found.longest_prompt = max(found.longest_prompt, len(is_new))
        found.longest_prefix = max(found.longest_prefix, hits)
    found.held = len(index)
    return found
