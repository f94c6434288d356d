"""`page-faults`: mapped reads arrive a few pages at a time, or fetch far more than is used."""

from iobench.analysis.diagnosis.case import AMPLIFIED, Case
from iobench.analysis.diagnosis.finding import Finding
from iobench.analysis.diagnosis.kinds import PageFaults
from iobench.analysis.hooks import Turn, in_turn
from iobench.analysis.metrics.mapped_reads import amplification
from iobench.base.units import counted, format_rate, format_size


def _evidence(case: Case) -> str:
    run, metrics = case.run, case.metrics
    found = f"Reads of {run.shown('read.bytes')} took {counted(int(metrics['read.page_faults']), 'major page fault')}"
    if "read.fetched_bytes" in metrics:
        fetched, seconds = metrics["read.fetched_bytes"], run.active_time(case.feed_flows)
        found += f", and fetched {format_size(fetched)} at {format_rate(fetched / seconds)}"
    if "read.read_ahead" in metrics:
        found += f". The mount's read-ahead is {run.shown('read.read_ahead')}"
    return f"{found}."


@in_turn(Turn.MAPPINGS)
def page_faults(case: Case) -> Finding | None:
    """Without steps, time is lost only where a clause is missed, or where the pattern's probe wins some back."""
    if not case.metrics.get("read.page_faults") or (case.paced and not case.starved) or case.feed_operation != "read":
        return None
    factor = amplification(case.metrics) or 1.0
    if factor >= AMPLIFIED:
        title = f"Page faults fetch {factor:.1f} times what is used"
        remedy = "A fault fetches the mount's whole read-ahead. A lower one (`read_ahead_kb`) wastes less."
    else:
        title = "Page faults fetch a few pages at a time"
        remedy = "Raise the mount's read-ahead (`read_ahead_kb`), or read the files through before they are mapped."
    is_the_cause = case.is_held_back
    return PageFaults(title, _evidence(case), remedy, case.waiting_for_feed * is_the_cause, closes_case=is_the_cause)
