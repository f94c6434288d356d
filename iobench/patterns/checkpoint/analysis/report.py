"""What a report says of saves, drains and restores."""

from iobench.analysis.run import Run
from iobench.patterns.checkpoint.keys import BLOCKED, DRAIN, RESTORE, SAVE
from iobench.results.document import Bars, ReportSection, SpanChart

_COLUMNS = {
    "Committed after": "durable_time",
    "Written at": "write_throughput",
    "Restore": "restore_time",
    "Read at": "restore_throughput",
    "Fetched per byte": "read_amplification",
}
_BARS = [
    Bars(BLOCKED, "Stopped for saves", "brown"),
    Bars(SAVE, "Save", "orange"),
    Bars(DRAIN, "Drain", "purple"),
    Bars(RESTORE, "Restore", "green", numbered=False),
]


def headline(run: Run) -> list[str]:
    if "checkpoint.blocked_time" not in run.metrics:
        return []
    size = f" of {run.shown('checkpoint.bytes')}" if "checkpoint.bytes" in run.metrics else ""
    text = f"A save{size} stopped training for {run.shown('checkpoint.blocked_time')}"
    if "checkpoint.durable_time" in run.metrics:
        text += f" and was committed after {run.shown('checkpoint.durable_time')}"
    if "restore.time" in run.metrics:
        text += f". A restore took {run.shown('restore.time')}"
    return [f"{text}.", *_at_full_size(run)]


def _at_full_size(run: Run) -> list[str]:
    if "checkpoint.full_size_blocked_time" not in run.metrics:
        return []
    text = f"Modelled at the job's full size, a save stops it for {run.shown('checkpoint.full_size_blocked_time')}"
    if "restore.full_size_time" in run.metrics:
        text += f" and a restore takes {run.shown('restore.full_size_time')}"
    return [f"{text}."]


def sections(run: Run) -> list[ReportSection]:
    if run.workload.saving is None:
        return []
    names = [tier.name for tier in run.workload.saving.tiers]
    table = run.catalogue.table("Tier", _COLUMNS, ((name, f"tier.{name}.", run.metrics) for name in names))
    table.note = (
        "Means over saves, each timed to the slowest GPU. “Committed after” counts from the start of the save. "
        "“Read at” counts only the bytes that the restore needs."
    )
    chart = SpanChart("saves", "Each bar ends with the slowest GPU, and carries its save's number.", _BARS, names)
    # The headline has the figures of a lone tier.
    return [ReportSection("Saves and drains", [chart, table], on_terminal=len(names) > 1)]
