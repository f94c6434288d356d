"""`straggler`: one GPU or host whose requests are slow, while the rest wait for it."""

from statistics import median
from typing import NamedTuple

from iobench.analysis.diagnosis.case import MUCH_IN_RAM, Case
from iobench.analysis.diagnosis.ceilings import steady_loss
from iobench.analysis.diagnosis.finding import NOTABLE, Finding
from iobench.analysis.diagnosis.kinds import Straggler
from iobench.analysis.hooks import Turn, in_turn
from iobench.base.units import format_time
from iobench.results.measured.measurement import Flow, Role, merged

# How many times as long as the others' a straggler's median request takes.
_SLOWER = 2.0
# Bad luck, as with throttling, slows some of a GPU's requests. A bad link or mount slows even its quick ones.
_QUICK_REQUESTS, _STEADILY_SLOWER = 0.2, 1.5
# Requests that are this much larger take longer for that reason alone.
_LARGER = 1.5
_FEWEST_REQUESTS = 3
# The rest wait for a straggler only if their own data stalls them less than this share of its stall.
_OTHERS_STALL = 0.4
# In seconds. Two GPUs that share a few cores differ this much by chance.
_CHANCE_DIFFERENCE = 0.02
_MOST_NAMED = 4


class Split(NamedTuple):
    slow_gpus: list[int]
    # The median request of those GPUs, and of the others.
    theirs: float
    others: float

    @property
    def extra_share(self) -> float:
        """The share of the slow requests' time that they would not need at the others' speed."""
        return 0.0 if self.theirs - self.others < _CHANCE_DIFFERENCE else 1 - self.others / self.theirs


def _split(case: Case, flows: list[Flow]) -> Split | None:
    """The GPUs whose typical request stands clear of the rest's."""
    workload = case.run.workload
    # A library may send all its requests at once. Their times then show only whose turn came first.
    fewest = _FEWEST_REQUESTS * (workload.in_flight or 1) if workload.library else _FEWEST_REQUESTS
    tallies = {gpu: tally for gpu, tally in case.run.by_gpu(flows).items() if tally.requests >= fewest}
    if len(tallies) < 2 or workload.has_unlike_gpus:
        return None
    typical = {gpu: tally.latency.quantile(0.5) for gpu, tally in tallies.items()}
    ranked = sorted(typical, key=lambda gpu: (typical[gpu], gpu))
    if not typical[ranked[0]]:
        return None
    cut = max(range(1, len(ranked)), key=lambda at: typical[ranked[at]] / typical[ranked[at - 1]])
    rest, slow = ranked[:cut], ranked[cut:]
    slowest_of_rest = typical[rest[-1]]
    quick_of_slow = median(tallies[gpu].latency.quantile(_QUICK_REQUESTS) for gpu in slow)
    if typical[slow[0]] < _SLOWER * slowest_of_rest or quick_of_slow < _STEADILY_SLOWER * slowest_of_rest:
        return None
    if merged(map(tallies.__getitem__, slow)).mean_size > _LARGER * merged(map(tallies.__getitem__, rest)).mean_size:
        return None
    # Where a host's GPUs read the same bytes, whichever comes first takes the cache's misses for the rest.
    use_one_cache = flows[0].operation == "read" and case.reread_share >= MUCH_IN_RAM
    if (len(slow) > len(rest) or use_one_cache) and not _whole_hosts(case, slow):
        return None
    return Split(sorted(slow), median(typical[gpu] for gpu in slow), median(typical[gpu] for gpu in rest))


def _whole_hosts(case: Case, gpus: list[int]) -> list[str]:
    hosts = list(dict.fromkeys(case.run.hosts[gpu] for gpu in gpus))
    return hosts if sum(host in hosts for host in case.run.hosts) == len(gpus) else []


def _finding(case: Case, split: Split, waiting: float = 0.0, saving: float = 0.0) -> Finding:
    hosts = [f"host {host}" for host in _whole_hosts(case, split.slow_gpus)]
    names = hosts or [f"GPU {gpu} on {case.run.hosts[gpu]}" for gpu in split.slow_gpus]
    name = ", ".join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        name += f" and {len(names) - _MOST_NAMED} more"
    return Straggler(
        f"The other GPUs wait for {name}",
        f"Requests from {name} took {format_time(split.theirs)} at the median, against {format_time(split.others)} "
        "elsewhere.",
        f"Check the network link and the mount of {name}, and the servers that hold its data; or leave it out.",
        waiting,
        saving=saving,
        explains=lambda request: request.gpu in split.slow_gpus,
    )


def _others_wait(case: Case, slow: list[int]) -> bool:
    stalls = case.run.measurement.data_stall
    others = median(stalls.get(gpu, 0.0) for gpu in range(case.run.gpus) if gpu not in slow)
    return others < _OTHERS_STALL * max(stalls.get(gpu, 0.0) for gpu in slow)


def _in_waiting(case: Case) -> Finding | None:
    split = _split(case, case.feed_flows) if case.waiting_for_storage >= NOTABLE else None
    if split is None:
        return None
    if case.pace:
        # The waiting is the straggler's, but for as much as the others' own requests would cause.
        others = merged(tally for gpu, tally in case.run.by_gpu(case.feed_flows).items() if gpu not in split.slow_gpus)
        lost = max(0.0, case.waiting - steady_loss(case, others)) if _others_wait(case, split.slow_gpus) else 0.0
    else:
        lost = case.all_waiting_for_storage * split.extra_share
    return _finding(case, split, waiting=lost) if lost else None


def _in_saves(case: Case) -> Finding | None:
    saves = case.run.activities(Role.SAVE)
    writes = [flow for flow in case.run.flows("write") if flow.activity in saves]
    split = _split(case, writes) if case.saving >= NOTABLE else None
    if split is None or not split.extra_share:
        return None
    return _finding(case, split, saving=case.saving * split.extra_share)


@in_turn(Turn.SOME_GPUS)
def straggler(case: Case) -> Finding | None:
    return _in_waiting(case) or _in_saves(case)
