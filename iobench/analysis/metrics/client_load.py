"""How close iobench's own processes ran to a limit of their CPU."""

import math
from collections import defaultdict
from typing import NamedTuple

from iobench.analysis.run import Run
from iobench.results.measured.measurement import NEIGHBOURS_CPU, WorkerHealth, length_of
from iobench.results.measured.timeline import Floats, Timeline

# The share of a core from which work queues for it.
_SATURATED = 0.88
# Python code cannot use more than one core, and reaches less when threads pass the interpreter around.
_INTERPRETER_BOUND = 0.8
# Threads that fight for the interpreter leave cores idle, but keep the event loop waiting. They do so if the worker
# uses this share of a core, while its loop is over this many seconds late for this share of the time.
_BUSY, _LATE, _OFTEN_LATE = 0.5, 0.02, 0.15
# Each request of a thread gives the interpreter up and queues for it again. From this many a second in a worker that
# is busy, that queue sets the rate, and its waits pass for the storage's.
_MANY_HANDOVERS = 5000


class ClientLoad(NamedTuple):
    """How close to a CPU limit the client ran; 1 is at it."""

    level: float
    evidence: str

    @property
    def is_at_limit(self) -> bool:
        return self.level >= 1


def _late_share(run: Run, worker: WorkerHealth) -> float:
    late = worker.loop_lag.above(_LATE)[1] - length_of(run.measurement.pauses)
    return min(1.0, max(0.0, late) / run.measurement.elapsed) if run.measurement.elapsed else 0.0


def _requests_a_second(run: Run, weights: Floats) -> float:
    tallies = {flow: run.total([flow]) for flow in run.measurement.traffic}
    return sum(
        float(run.series([flow]) @ weights) / tally.mean_size
        for flow, tally in tallies.items()
        if tally.bytes and tally.requests
    )


def client_load_over(run: Run, weights: Floats, in_flight_per_gpu: float = math.inf) -> ClientLoad:
    """The worst limit over the bins that `weights` stresses."""
    width, client_loads = run.measurement.timeline.width, [ClientLoad(0.0, "")]
    if not weights.any():
        return client_loads[0]
    weights = weights / (weights.sum() * width)
    handovers = _requests_a_second(run, weights) / max(1, len(run.measurement.workers))
    on_host: defaultdict[str, list[tuple[float, int]]] = defaultdict(list)
    for worker in run.measurement.workers:
        load = Timeline(range(1))
        load.width = width
        load.merge(worker.load)
        cpu, user, loop, queued = (
            float(load.total(name) @ weights) for name in ("cpu", "user_cpu", "loop_cpu", "loop_queued")
        )
        on_host[worker.host].append((cpu + float(load.total(NEIGHBOURS_CPU) @ weights), worker.cores))
        in_flight = max(1.0, in_flight_per_gpu * len(worker.gpus) / worker.parts)
        used, late = f"a worker on {worker.host} used {cpu:.0%} of a core", _late_share(run, worker)
        client_loads += [
            ClientLoad((loop + queued) / _SATURATED, f"{used}, and waited {queued:.0%} of the time for one"),
            ClientLoad(user / _INTERPRETER_BOUND, used),
            ClientLoad(cpu / (_SATURATED * min(worker.cores, in_flight)), used),
            ClientLoad(
                min(cpu / _BUSY, late / _OFTEN_LATE), f"{used}, and its event loop ran late {late:.0%} of the time"
            ),
        ]
        if in_flight > 1 and not run.has_queues:
            level = min((cpu - loop) / _BUSY, handovers / _MANY_HANDOVERS)
            client_loads.append(ClientLoad(level, f"{used}, in threads that made {handovers:,.0f} requests a second"))
    for host, workers in on_host.items():
        cpu, cores = sum(cpu for cpu, _ in workers), max(cores for _, cores in workers)
        client_loads.append(
            ClientLoad(cpu / (_SATURATED * cores), f"the workers on {host} used {cpu:.1f} of its {cores} cores")
        )
    return max(client_loads)
