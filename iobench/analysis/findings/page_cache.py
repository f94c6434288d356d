"""`page-cache`: whether RAM served reads that were meant for the storage."""

from collections import Counter

from iobench.analysis.diagnosis.case import MUCH_IN_RAM, Case
from iobench.analysis.diagnosis.finding import Finding
from iobench.analysis.diagnosis.kinds import PageCache
from iobench.analysis.hooks import Turn, in_turn
from iobench.analysis.job.spec import GPUS_PER_NODE
from iobench.analysis.metrics.general import resident_share
from iobench.analysis.run import Run
from iobench.base.units import format_size
from iobench.results.measured.alignment import AT_RANDOM, by_size
from iobench.results.measured.measurement import Flow, Role


def _is_in_ram(run: Run, place: str) -> bool:
    return place in run.targets and run.targets[place].in_ram


def _cached_flows(run: Run) -> dict[Flow, float]:
    """The reads that found much of their data in RAM. A drain is meant to, and so is a node-local tier in RAM."""
    tiers = run.workload.saving.tiers if run.workload.saving else ()
    meant = {tier.name for tier in tiers if not tier.survives_node_loss and _is_in_ram(run, tier.name)}
    drains = run.activities(Role.DRAIN)
    flows = [flow for flow in run.flows("read") if flow.activity not in drains and flow.place not in meant]
    shares = {flow: resident_share(run, [flow]) or 0.0 for flow in flows}
    return {flow: share for flow, share in shares.items() if share >= MUCH_IN_RAM}


def doubts_about(case: Case, cached: list[Flow]) -> list[str]:
    run = case.run
    restores = [flow for flow in cached if flow.activity in run.activities(Role.RESTORE)]
    doubts = case.own_metrics_over(span for flow in restores for span in run.spans(Role.RESTORE, place=flow.place))
    if len(restores) < len(cached):
        doubts += ["read.", "gpu.", "cache.", "job.", *case.own_metrics_beside_saves()]
    elif not case.pace:
        # Beside a loader, the read metrics are the loader's alone.
        doubts.append("read.")
    return doubts


def _there_from_the_start(case: Case) -> Finding | None:
    run, cached = case.run, _cached_flows(case.run)
    if not cached:
        return None
    worst = max(cached, key=cached.__getitem__)
    where = run.targets[worst.place].url if worst.place in run.targets else worst.place
    remedy = "Set `target.direct: true`, or use a dataset several times the size of RAM."
    if run.workload.code and run.workload.code.reads:
        remedy = "Run `sync` first, since files that were just written cannot be evicted, or use more data than RAM."
    if not run.evicts:
        remedy = "Set `page_cache: evict`, or use a dataset several times the size of RAM."
    if _is_in_ram(run, worst.place):
        remedy = "This folder is in RAM: point the target at the storage that you mean to test."
    return PageCache(
        "RAM served the reads",
        f"{cached[worst]:.0%} of the data on {where} was in this host's memory when reading began.",
        remedy,
        fixed_severity="warning",
        doubts=doubts_about(case, list(cached)),
    )


def _read_twice(case: Case) -> Finding | None:
    if case.reread_share < MUCH_IN_RAM:
        return None
    run, title = case.run, "RAM served the reads of bytes that the host had read before"
    on_a_host, on_a_node = max(Counter(run.hosts).values()), run.job.gpus_per_node if run.job else GPUS_PER_NODE
    if on_a_host > on_a_node and not run.workload.keeps_nodes_apart:
        return PageCache(
            title,
            f"That was {case.reread_share:.0%} of all bytes read. {on_a_host:,} GPUs shared one page cache, where a "
            f"node of the job has {on_a_node:,}, so the job would gain less.",
            "Use a host for each node, or set `target.direct: true` to send every read to the storage.",
            fixed_severity="warning",
            doubts=doubts_about(case, run.headline_flows("read")),
        )
    return PageCache(
        title,
        f"That was {case.reread_share:.0%} of all bytes read. A node of the job gains as much, so the times hold, "
        "but the read rate and latency are not the storage's.",
        "Set `target.direct: true` to send every read to the storage.",
        doubts=["read."],
    )


def _share_from_neighbours(run: Run, flow: Flow, page: int) -> float:
    """Of reads in a random order: the share whose page an earlier one had fetched."""
    tally, watched = run.total([flow]), run.measurement.sum_of(f"page_cache.checked/{flow.activity}/{flow.place}")
    if not (tally.bytes and watched):
        return 0.0
    in_a_page, share_read = page * tally.requests / tally.bytes, min(1.0, tally.bytes / watched)
    pages_fetched = 1 - (1 - share_read) ** in_a_page
    return max(0.0, 1 - pages_fetched / (in_a_page * share_read))


def _sharing_pages(case: Case) -> Finding | None:
    run = case.run
    for flow in run.headline_flows("read"):
        page = max(by_size(run.measurement.sums, AT_RANDOM, f"{flow.activity}/{flow.place}"), default=0)
        if page and (share := _share_from_neighbours(run, flow, page)) >= MUCH_IN_RAM:
            return PageCache(
                "RAM served reads that share a page with earlier ones",
                f"A read fetches a whole page, which has {format_size(page)} on this host. By their sizes, about "
                f"{share:.0%} of the reads found theirs in RAM. A dataset far larger than RAM gains none of that.",
                "Set `target.direct: true` to send every read to the storage.",
                fixed_severity="warning",
                doubts=doubts_about(case, [flow]),
            )
    return None


def _unknown(case: Case) -> Finding | None:
    if not any(name.startswith("page_cache.unknown") for name, _ in case.run.measurement.sums):
        return None
    return PageCache(
        "Whether RAM served the reads is unknown",
        "The kernel does not tell what it caches of files that this user cannot write, or on some mounts.",
        "Set `target.direct: true` to read past the page cache.",
    )


def _reads_only_other_hosts_writes(run: Run) -> bool:
    sample = run.measurement.sampled
    writers = {request.key: run.hosts[request.gpu] for request in sample if request.operation == "write"}
    reads = [request for request in sample if request.operation == "read" and request.key in writers]
    return bool(reads) and all(writers[request.key] != run.hosts[request.gpu] for request in reads)


def _never_emptied(case: Case) -> Finding | None:
    """A pattern that reads through `Gpu.storage` reads what it wrote, and nothing empties the cache in between."""
    run, target = case.run, case.run.main_target
    reading = {visit.activity for visit in run.measurement.visits if visit.operation == "read"}
    if not (reading and target and target.mount_point and not target.direct) or _reads_only_other_hosts_writes(run):
        return None
    other_phases = case.own_metrics_over(span for span in run.measurement.spans if span.name not in reading)
    of_reads = case.own_metrics_over(span for span in run.measurement.spans if span.name in reading)
    own = [
        name for name in case.metrics if run.catalogue.is_own(name) and (name in of_reads or name not in other_phases)
    ]
    doubts = ("read.", "gpu.", "job.", *(f"phase.{name}.time" for name in sorted(reading)), *own)
    blocks_a_clause = any(clause.is_of_speed and clause.name.startswith(doubts) for clause in run.requirements)
    return PageCache(
        "RAM may have served the reads",
        f"The pattern made {run.requests('read').requests:,} reads of objects that the run had just written, and a "
        "host keeps its own writes in its page cache. A real job would gain as much, but not from the storage.",
        "Set `target.direct: true` to send every read to the storage.",
        fixed_severity="warning" if blocks_a_clause else None,
        doubts=doubts,
    )


@in_turn(Turn.CACHES)
def from_ram(case: Case) -> Finding | None:
    rules = (_there_from_the_start, _read_twice, _sharing_pages, _unknown, _never_emptied)
    return next(filter(None, (rule(case) for rule in rules)), None)
