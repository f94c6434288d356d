"""The report of what a job needs, with the working."""

from collections.abc import Sequence

from iobench.analysis.job.goodput import restarting
from iobench.analysis.job.needs import DEFINITIONS, Need, ReadNeed, SaveNeed, TierNeed, totals
from iobench.base.units import counted, format_number, format_rate, format_share, format_size, format_time
from iobench.results.document import Badge, Bullets, Document, ReportSection, Table


def _burst_working(need: ReadNeed) -> list[str]:
    if need.burst_factor == 1:
        return []
    return [
        "But the loader leaves the storage idle between bursts, and the GPUs then wait for the next. Modelled for a "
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
    traffic, where = need.traffic, f" to {need.tier.name}" if is_named else ""
    saving = f"{format_size(traffic.stored)} at {format_rate(need.write_rate)}"
    restoring = f"{format_size(traffic.fetched)} at {format_rate(need.restore_rate)}"
    if traffic.own_save_time:
        saving += f", and the library's own {format_time(traffic.own_save_time)}"
        restoring += f", and {format_time(traffic.own_restore_time)}"
    return (
        f"A save{where} may take {format_time(need.write_time)}: {saving}. "
        f"A restore may take {format_time(need.restore_time)}: {restoring}."
    )


def _save_working(need: SaveNeed) -> list[str]:
    strategy, failures = need.strategy, need.failures
    restarts = restarting(strategy, failures)
    lines = [f"The job fails every {format_time(failures.mttf)}, and restarts in {format_time(failures.restart)}."]
    lines += [_tier_working(tier, len(need.tiers) > 1) for tier in need.tiers]
    if strategy.first.planning:
        for_a_restore = strategy.first.restore - need.tiers[0].restore_time
        lines.append(
            f"Planning for all the job's ranks adds {format_time(strategy.first.planning)} to a save, and "
            f"{format_time(for_a_restore)} to a restore."
        )
    lines.append(
        f"Each save then stops training for {format_time(strategy.blocked)}, every {format_time(need.interval)}. "
        f"Restarts and restores lose {format_share(restarts)} of the time, and saves and lost work "
        f"{format_share(1 - restarts - need.goodput)}, which leaves {format_share(need.goodput)}."
    )
    return lines


def _capacity_working(need: Need) -> list[str]:
    parts = [f"the dataset's {format_size(need.dataset_bytes)}"] if need.dataset_bytes else []
    parts += [
        f"{tier.traffic.keep + 1} saves of {format_size(tier.traffic.stored)} "
        f"({tier.traffic.keep:,} kept, and a new one)"
        for tier in (need.saves.shared if need.saves else ())
    ]
    return [f"The storage holds {' and '.join(parts)}."] if parts else []


def working(need: Need) -> list[str]:
    lines = _read_working(need.reads) if need.reads else []
    lines += _save_working(need.saves) if need.saves else []
    return lines + _capacity_working(need)


def _of_saves(need: Need, saves: SaveNeed) -> list[str]:
    notes = []
    if need.goal.restore_ratio == 1:
        notes.append("A restore is taken to be as fast as a save (--restore-ratio).")
    if len(saves.shared) < len(saves.tiers):
        rate = "as fast as shared storage" if need.goal.local_rate is None else "as fast as given"
        notes.append(f"A node-local tier is taken to be {rate} (--local-rate), and is not in the totals.")
    if any(tier.traffic.own_save_time for tier in saves.tiers):
        notes.append("The library's own work is added to the transfers. Where they overlap, a lower rate will do.")
    return notes


def assumptions(needs: Sequence[Need]) -> list[str]:
    notes = ["There is no margin, and the storage is taken to be steady. One that varies needs more."]
    if any(need.reads for need in needs) and any(need.saves for need in needs):
        notes.append("Utilization counts the waits for data, and goodput the saves and failures. The job loses both.")
        if any(need.saves.requests_beside_steps for need in needs if need.saves):
            notes.append("Saves go on while the GPUs read, so the storage must give both rates at once.")
    for need in needs:
        notes += _of_saves(need, need.saves) if need.saves else []
    return list(dict.fromkeys(notes))


def kind_of_storage(needs: Sequence[Need]) -> list[str]:
    """A library's requests, and the parts of any save, are of other sizes on S3."""
    differs = (need.saves or (need.reads and need.reads.loader.library) for need in needs if need.is_on_folders)
    return (
        ["The requests are those for a file system. For an object store, add --target s3://bucket."]
        if any(differs)
        else []
    )


def _goals(needs: Sequence[Need]) -> str:
    goals = [f"{format_share(need.goal.utilization)} utilization" for need in needs if need.reads]
    goals += [f"{format_share(need.goal.goodput)} goodput" for need in needs if need.saves]
    return " and ".join(dict.fromkeys(goals))


def outline(needs: Sequence[Need]) -> Document:
    sizes = " and ".join(dict.fromkeys(counted(need.job_gpus, "GPU") for need in needs))
    headline = f"For {_goals(needs)} on {sizes}, the storage must give these totals."
    figures = Table(
        ["", "In all"],
        [[DEFINITIONS[name].title or name, DEFINITIONS[name].format(value)] for name, value in totals(needs).items()],
    )
    of_plans = list(dict.fromkeys(note for need in needs for note in need.assumptions))
    sections = [
        ReportSection("What the job needs", [figures], modelled=True),
        *(ReportSection(f"The working for {need.name}", [Bullets(working(need))]) for need in needs),
        ReportSection("Assumptions", [Bullets(assumptions(needs)), Bullets(of_plans)]),
    ]
    return Document("needs", "", "", Badge("Modelled", "plain"), [headline], kind_of_storage(needs), sections=sections)
