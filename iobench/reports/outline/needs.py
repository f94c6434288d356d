"""The report of what a job needs, with the working."""

from collections.abc import Sequence

from iobench.analysis.job.goodput import restarting
from iobench.analysis.job.needs import NamedNeed, Need, SaveNeed, TierNeed, totals
from iobench.analysis.job.read_need import ReadNeed
from iobench.analysis.metrics.catalogue import NEEDS
from iobench.base.units import counted, format_number, format_rate, format_share, format_size, format_time
from iobench.results.document import Badge, Bullets, Document, ReportSection, Table


def _burst_working(need: ReadNeed) -> list[str]:
    if need.burst_factor == 1:
        return []
    return [
        "But the loader leaves the storage idle between bursts, and the GPUs then wait for the next. Simulated on a "
        f"link with no latency, it needs {format_number(need.burst_factor)} times that, or {format_rate(need.rate)}. "
        "A larger prefetch, or smaller requests, would lower this."
    ]


def _read_working(need: ReadNeed) -> list[str]:
    loader = need.loader
    in_flight = (
        need.job_gpus * (loader.busy_readers or loader.readers) * (loader.mean_at_once or loader.requests_at_once)
    )
    return [
        f"Each GPU fetches {format_size(loader.batch_bytes)} for a step of {format_time(loader.step_time)}, which is "
        f"{format_rate(need.demand / need.job_gpus)}. For {counted(need.job_gpus, 'GPU')}, that makes "
        f"{format_rate(need.demand)}.",
        f"{format_share(need.utilization)} of that is {format_rate(need.mean_rate)}.",
        *_burst_working(need),
        f"In requests of {format_size(loader.request_bytes)}, that is {format_number(need.request_rate)} a second.",
        f"The readers have {format_number(in_flight)} requests in flight, so one may take "
        f"{format_time(in_flight / need.request_rate)} on average.",
    ]


def _tier_working(need: TierNeed, is_named: bool) -> str:
    (save, restore), where = need.of.job, f" to {need.of.tier.name}" if is_named else ""
    saving = f"{format_size(save.bytes)} at {format_rate(need.write_rate)}"
    restoring = f"{format_size(restore.bytes)} at {format_rate(need.restore_rate)}"
    if save.own_time:
        saving += f", and the library's own {format_time(need.added[0])}"
        restoring += f", and {format_time(need.added[1])}"
    return (
        f"A save{where} may take {format_time(need.write_time)}: {saving}. "
        f"A restore may take {format_time(need.restore_time)}: {restoring}. "
        f"The GPU that saves most must write at {format_rate(save.most_bytes / need.write_time)}."
    )


def _save_working(need: SaveNeed) -> list[str]:
    strategy, failures = need.strategy, need.failures
    restarts = restarting(strategy, failures)
    lines = [f"The job fails every {format_time(failures.mttf)}, and restarts in {format_time(failures.restart)}."]
    lines += [_tier_working(tier, len(need.tiers) > 1) for tier in need.tiers]
    if strategy.first.planning:
        lines.append(
            f"Planning for all the job's ranks adds {format_time(strategy.first.planning)} to a save, and "
            f"{format_time(need.tiers[0].of.job.restore.planning)} to a restore."
        )
    lines.append(
        f"Each save then stops training for {format_time(strategy.blocked)}, every {format_time(need.interval)}. "
        f"Restarts and restores lose {format_share(restarts)} of the time, and saves and lost work "
        f"{format_share(1 - restarts - need.goodput)}, which leaves {format_share(need.goodput)}."
    )
    return lines


def _load_working(need: Need) -> list[str]:
    load = need.facts.load
    assert load and need.load_rate and need.goal.load_time
    start = f" The library takes {format_time(load.start_time)} of it to start." if load.start_time else ""
    return [
        f"{counted(need.facts.gpus, 'GPU')} fetch {format_size(load.bytes)} in all, which is "
        f"{format_number(load.bytes / (need.facts.dataset_bytes or 1))} times the weights.",
        f"They have {format_time(need.goal.load_time)}.{start} That makes {format_rate(need.load_rate)}.",
    ]


def _capacity_working(need: Need) -> list[str]:
    dataset, whose = need.facts.dataset_bytes, "the weights'" if need.facts.load else "the dataset's"
    parts = [f"{whose} {format_size(dataset)}"] if dataset else []
    parts += [
        f"{one.keep + 1} saves of {format_size(one.job.save.bytes)} ({one.keep:,} kept, and a new one)"
        for one in need.shared_tiers
    ]
    return [f"The storage holds {' and '.join(parts)}."] if parts else []


def working(need: Need) -> list[str]:
    lines = _read_working(need.reads) if need.reads else []
    lines += _save_working(need.saves) if need.saves else []
    lines += _load_working(need) if need.load_rate else []
    return lines + _capacity_working(need)


def _of_saves(need: Need, saves: SaveNeed) -> list[str]:
    notes = []
    if need.goal.restore_ratio == 1:
        notes.append("A restore is taken to be as fast as a save (--restore-ratio).")
    if len(saves.shared) < len(saves.tiers):
        rate = "as fast as shared storage" if need.goal.local_rate is None else "as fast as given"
        notes.append(f"A node-local tier is taken to be {rate} (--local-rate), and is not in the totals.")
    return notes


def assumptions(needs: Sequence[Need]) -> list[str]:
    notes = ["There is no margin, and the storage is taken to be steady. One that varies needs more."]
    if any(need.reads for need in needs):
        notes.append("The loader is taken to have long epochs, and enough shards for every reader.")
    if any(need.reads and not need.facts.spec.dataset_size for need in needs):
        notes.append("The capacity has the pattern's dataset. If the job's is larger, give job.dataset_size.")
    if any(need.reads for need in needs) and any(need.saves for need in needs):
        notes.append("Utilization counts the waits for data, and goodput the saves and failures. The job loses both.")
        if any(need.saves.requests_beside_steps for need in needs if need.saves):
            notes.append("Saves go on while the GPUs read, so the storage must give both rates at once.")
    for need in needs:
        if need.reads and need.reads.loader.maps_at_random:
            size = format_size(need.goal.read_ahead)
            notes.append(f"Each page fault is taken to fetch {size}, the mount's read-ahead (job.goal.read_ahead).")
        notes += _of_saves(need, need.saves) if need.saves else []
    return list(dict.fromkeys(notes))


def kind_of_storage(needs: Sequence[NamedNeed]) -> list[str]:
    """A library's requests, and the parts of any save, are of other sizes on S3."""
    differs = (
        need.saves or need.load_rate or (need.reads and need.reads.loader.library)
        for _, need, on_folders, _ in needs
        if on_folders
    )
    return (
        ["The requests are those for a file system. For an object store, add --target s3://bucket."]
        if any(differs)
        else []
    )


def _goals(needs: Sequence[Need]) -> str:
    goals = [f"{format_share(need.reads.utilization)} utilization" for need in needs if need.reads]
    goals += [f"{format_share(need.goal.goodput or 0)} goodput" for need in needs if need.saves]
    goals += [f"a load in {format_time(need.goal.load_time or 0)}" for need in needs if need.load_rate]
    return " and ".join(dict.fromkeys(goals))


def outline(named: Sequence[NamedNeed]) -> Document:
    needs = [one.need for one in named]
    sizes = " and ".join(dict.fromkeys(counted(need.facts.gpus, "GPU") for need in needs))
    headline = f"For {_goals(needs)} on {sizes}, the storage must give these totals."
    figures = Table(
        ["", "In all"],
        [[NEEDS[name].title or name, NEEDS[name].format(value)] for name, value in totals(named).items()],
    )
    of_plans = list(dict.fromkeys(note for one in named for note in one.assumptions))
    sections = [
        ReportSection("What the job needs", [figures], modelled=True),
        *(ReportSection(f"The working for {one.name}", [Bullets(working(one.need))]) for one in named),
        ReportSection("Assumptions", [Bullets(assumptions(needs)), Bullets(of_plans)]),
    ]
    return Document("needs", "", "", Badge("Modelled", "plain"), [headline], kind_of_storage(named), sections=sections)
