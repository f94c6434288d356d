"""What the storage has in all, which a job that is larger than the run must share. Only a probe can tell."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.ceilings import Ceilings, capacity_of, demand_of, flat_out, in_pieces
from iobench.analysis.diagnosis.code_limits import all_evidence, limits_beside
from iobench.analysis.diagnosis.fitting import fitted_storage, without_standstills
from iobench.analysis.job.facts import UnknownLoader
from iobench.engine.load_test.limit_search import QUEUEING, Demand
from iobench.results.measured.measurement import Role, Tally
from iobench.results.network import FULL_LINK, HostNetwork
from iobench.results.parts import Probe
from iobench.results.storage_model import ProbedStorage, StorageModel, probe_of

# In seconds. A level lasts for only a few, so with longer requests its rate is rough.
_SHORT_REQUEST = 1.5


class Load(NamedTuple):
    """One kind of the run's requests."""

    demand: Demand
    # None for the user's own code, whose requests are not seen.
    requests: Tally | None

    def for_the_job(self, case: Case) -> Demand:
        """More and more will be in flight, so its requests must be short."""
        assert case.job
        each = self.demand.in_flight / case.run.gpus
        demand = in_pieces(self.demand, self.requests, each, uncut=0) if self.requests else self.demand
        return demand._replace(in_flight_in_job=math.ceil(each * case.job.facts.gpus))


def _of_a_tier(case: Case, place: str, operation: str, *roles: Role) -> list[Load]:
    run = case.run
    flows = [flow for flow in run.flows(operation, place=place) if flow.activity in run.activities(*roles)]
    requests = run.total(flows)
    if not (requests.bytes and requests.seconds):
        return []
    demand = flat_out(case, flows, requests)
    is_a_librarys = run.workload.saving and run.workload.saving.library
    return [Load(in_pieces(demand, requests, demand.in_flight / run.gpus) if is_a_librarys else demand, requests)]


def _of_code(case: Case) -> list[Load]:
    """A total says nothing of the job where its loader cannot be simulated."""
    assert case.job
    is_unknown = isinstance(case.job.facts.loader, UnknownLoader)
    demands = (evidence.demand for evidence in ([] if is_unknown else all_evidence(case.run)))
    return [Load(demand, None) for demand in demands if demand]


def unprobed_loads(case: Case) -> list[Load]:
    """Those on shared storage, where the job is larger than the run."""
    job, run, loads = case.job, case.run, []
    if job is None or not job.is_larger or run.does_no_io:
        return []
    loads += _of_code(case)
    can_be_simulated = not (run.workload.hides_requests or job.trial.maps_files)
    if case.pace and can_be_simulated and case.steady.bytes and case.steady.seconds:
        loads.append(Load(demand_of(case, case.steady), case.steady))
    for one in job.facts.saves.tiers if job.facts.saves and not job.facts.saves.is_gathered else ():
        loads += _of_a_tier(case, one.tier.name, "write", Role.SAVE, Role.DRAIN)
        loads += _of_a_tier(case, one.tier.name, "read", Role.RESTORE)
    shared = (load for load in loads if load.demand.place not in job.trial.local_places)
    return [load for load in shared if not probe_of(run.probed, load.demand.place, load.demand.operation)]


def fills_the_hosts_links(networks: Iterable[HostNetwork], operation: str, rate: float) -> bool:
    """The job brings more hosts, and so more of those."""
    links = [link for network in networks for link in network.links]
    speeds = [(link.sending_limit if operation == "write" else None) or link.speed for link in links]
    return bool(speeds) and rate >= FULL_LINK * sum(speed or math.inf for speed in speeds)


def _probed(
    case: Case, load: Load, ceilings: Ceilings | None, rate: float, is_full: bool, unqueued: int = 0
) -> ProbedStorage:
    demand, model = load.demand, StorageModel()
    if ceilings and case.pace and (demand.operation, demand.place) == ("read", "target"):
        model = fitted_storage(case, ceilings, without_standstills(case, case.feed))
    return ProbedStorage(
        place=demand.place,
        operation=demand.operation,
        model=replace(model, bandwidth=rate, request_rate=None),
        is_full=is_full and not fills_the_hosts_links(case.run.networks.values(), demand.operation, rate),
        unqueued_gpus=case.run.gpus * unqueued / demand.in_flight,
    )


def from_the_diagnosis(case: Case, load: Load) -> ProbedStorage | None:
    """The probe that explains a stall may have reached the limit already."""
    if load.requests is None:
        return None
    ceilings = Ceilings(case, load.requests, load.demand)
    level = ceilings.limits and ceilings.limits.last("bandwidth")
    is_reached = level and level.latency <= _SHORT_REQUEST and ceilings.capacity < math.inf
    return _probed(case, load, ceilings, ceilings.capacity, is_full=True) if is_reached else None


def from_a_probe(case: Case, load: Load, probe: Probe) -> ProbedStorage | None:
    """None unless it met the storage that the run met. The probe then gets that as its problem."""
    ceilings = Ceilings(case, load.requests, load.for_the_job(case), probe) if load.requests else None
    limits = ceilings.limits if ceilings else limits_beside(load.demand, probe)
    top, control = (limits.last("bandwidth"), limits.last("control")) if limits else (None, None)
    if not (limits and top and control):
        if ceilings and ceilings.control_verdict in ("quicker", "slower"):
            probe.problem = f"the storage was {ceilings.control_verdict} in it than in the run"
        return None
    has_queued = top.quick_latency >= QUEUEING * control.quick_latency
    is_full = capacity_of(limits, load.demand.size) < math.inf
    # The last level is the longest, and has spent any credit that a limiter had saved up.
    return _probed(case, load, ceilings, top.rate, is_full, 0 if has_queued else top.in_flight)
