"""Models how well a loader would feed its GPUs, by playing its requests against a storage's measured limits."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from functools import lru_cache
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

import numpy as np

from iobench.results.workload import Loader

# The model's size is bounded. More GPUs share the limits alike, and a batch's many requests are joined into a few.
_MOST_GPUS, _MOST_PIECES, _MOST_EVENTS = 16, 4, 20_000
_MOST_DRAWS_A_PIECE = 64
# It plays at least so many fillings of the prefetch queue, or the whole run.
_FEWEST_QUEUES = 4
# Short runs are played so many times, since a few slow requests decide each. The median play counts.
_MOST_PLAYS = 15
_ROUNDING = 1e-9


class Service(NamedTuple):
    """A storage. Each request waits its turn, then for one of the delays, and then shares the bandwidth."""

    delays: tuple[float, ...]
    # How often each delay occurs.
    odds: tuple[float, ...]
    bandwidth: float
    request_rate: float
    # True if transfers get the whole bandwidth one after another, and False if they share it evenly.
    in_turns: bool = False


class _LinkInTurns:
    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._ends: deque[tuple[float, int]] = deque()

    @property
    def next_end(self) -> float:
        return self._ends[0][0] if self._ends else math.inf

    def begin(self, now: float, size: float, reader: int) -> None:
        turn = self._ends[-1][0] if self._ends else now
        self._ends.append((turn + size / self._rate, reader))

    def end(self, now: float) -> int:
        return self._ends.popleft()[1]


class _SharedLink:
    """All transfers under way get the same rate, so each ends once a common count has risen by its size."""

    def __init__(self, rate: float) -> None:
        self._rate, self._carried, self._time = rate, 0.0, 0.0
        self._ends: list[tuple[float, int]] = []

    @property
    def next_end(self) -> float:
        if not self._ends:
            return math.inf
        return self._time + max(0.0, self._ends[0][0] - self._carried) * len(self._ends) / self._rate

    def _advance(self, now: float) -> None:
        if self._ends and now > self._time:
            self._carried += (now - self._time) * self._rate / len(self._ends)
        self._time = now

    def begin(self, now: float, size: float, reader: int) -> None:
        self._advance(now)
        heappush(self._ends, (self._carried + size, reader))

    def end(self, now: float) -> int:
        self._advance(now)
        return heappop(self._ends)[1]


class _Play:
    """One epoch, by the rules of `Prefetcher`. Readers are numbered over all GPUs."""

    def __init__(self, loader: Loader, gpus: int, steps: int, size: float, service: Service, seed: int) -> None:
        self._loader, self._gpus, self._steps, self._size, self._service = loader, gpus, steps, size, service
        self._random, self._thresholds = np.random.default_rng(seed), np.cumsum(service.odds)[:-1].tolist()
        self._link = (_LinkInTurns if service.in_turns else _SharedLink)(service.bandwidth)
        self._events: list[tuple[float, int, Callable[[int], None], int]] = []
        self._order = count()
        self._now = self._next_turn = 0.0
        self._next_step = [reader % loader.readers for reader in range(gpus * loader.readers)]
        # For each reader: the pieces left of its batch, and the requests in each.
        self._pieces = [(0, 0.0)] * len(self._next_step)
        self._held_until: defaultdict[int, list[int]] = defaultdict(list)
        self._arrived: Counter[int] = Counter()
        self._asked = 0
        self.starts: list[float] = []

    def run(self) -> None:
        for reader in range(len(self._next_step)):
            self._begin_batch(reader)
        while len(self.starts) < self._steps:
            if self._events and self._events[0][0] <= self._link.next_end:
                self._now, _, action, reader = heappop(self._events)
                action(reader)
            else:
                self._now = self._link.next_end
                self._received(self._link.end(self._now))

    def _at(self, moment: float, action: Callable[[int], None], reader: int) -> None:
        heappush(self._events, (moment, next(self._order), action, reader))

    def _begin_batch(self, reader: int) -> None:
        loader, step = self._loader, self._next_step[reader]
        if step >= self._steps:
            return
        if (due := step - loader.readers * loader.prefetch) > self._asked:
            self._held_until[due].append(reader)
            return
        turn, per_batch = step // loader.readers, loader.batch_bytes / self._size
        requests = math.ceil((turn + 1) * per_batch - _ROUNDING) - math.ceil(turn * per_batch - _ROUNDING)
        pieces = min(requests, _MOST_PIECES)
        self._pieces[reader] = (pieces, requests / max(1, pieces))
        self._at(self._now, self._send if pieces else self._batch_arrived, reader)

    def _send(self, reader: int) -> None:
        requests, service = self._pieces[reader][1], self._service
        turn = max(self._now, self._next_turn)
        self._next_turn = turn + requests / service.request_rate
        lots = self._random.random(min(_MOST_DRAWS_A_PIECE, round(requests))).tolist()
        delay = requests * sum(service.delays[bisect_left(self._thresholds, lot)] for lot in lots) / len(lots)
        self._at(turn + delay, self._received if service.bandwidth == math.inf else self._transfer, reader)

    def _transfer(self, reader: int) -> None:
        self._link.begin(self._now, self._pieces[reader][1] * self._size, reader)

    def _received(self, reader: int) -> None:
        pieces, requests = self._pieces[reader]
        self._pieces[reader] = (pieces - 1, requests)
        if pieces > 1:
            self._send(reader)
        else:
            self._batch_arrived(reader)

    def _batch_arrived(self, reader: int) -> None:
        self._arrived[self._next_step[reader]] += 1
        self._next_step[reader] += self._loader.readers
        self._begin_batch(reader)
        self._try_step()

    def _try_step(self) -> None:
        if len(self.starts) == self._asked and self._arrived[self._asked] == self._gpus:
            self.starts.append(self._now)
            self._at(self._now + self._loader.step_time, self._end_step, 0)

    def _end_step(self, _: int) -> None:
        self._asked += 1
        for reader in self._held_until.pop(self._asked, ()):
            self._begin_batch(reader)
        self._try_step()


# A run is diagnosed again after each probe, mostly with the same questions.
@lru_cache
def fed_share(loader: Loader, gpus: int, steps: int, size: float, service: Service) -> float | None:
    """The utilization of a run of so many steps with requests of this size, without saves. None if too large."""
    played_gpus = min(gpus, _MOST_GPUS)
    share = played_gpus / gpus
    service = service._replace(bandwidth=service.bandwidth * share, request_rate=service.request_rate * share)
    in_a_row = min(steps, loader.steps_per_epoch) if loader.restarts else steps
    events_a_step = played_gpus * min(_MOST_PIECES, math.ceil(loader.batch_bytes / size))
    played = min(in_a_row, _MOST_EVENTS // events_a_step)
    ahead = loader.readers * max(1, loader.prefetch, size / loader.batch_bytes)
    if played < min(in_a_row, _FEWEST_QUEUES * ahead):
        return None
    seconds = []
    for seed in range(max(1, min(_MOST_PLAYS, _MOST_EVENTS // (played * events_a_step)))):
        play = _Play(loader, played_gpus, played, size, service, seed)
        play.run()
        starts, last_start = play.starts, play.starts[-1]
        if played < in_a_row:
            # The last steps use up what was fetched before them, so the pace is that of the middle.
            first, last = played // 4, 3 * played // 4
            last_start += (in_a_row - played) * (starts[last] - starts[first]) / (last - first)
        seconds.append(steps / in_a_row * (last_start + loader.step_time) - starts[0])
    return min(1.0, steps * loader.step_time / float(np.median(seconds)))
