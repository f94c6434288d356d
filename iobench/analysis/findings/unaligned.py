"""`unaligned`: O_DIRECT could not send the requests as they were, since they are not whole blocks."""

from iobench.analysis.diagnosis.case import AMPLIFIED, MUCH_IN_RAM, Case
from iobench.analysis.diagnosis.finding import Finding
from iobench.analysis.diagnosis.kinds import Unaligned
from iobench.analysis.hooks import Turn, in_turn
from iobench.analysis.run import Run
from iobench.base.units import format_size
from iobench.results.measured.alignment import BUFFERED, SURPLUS, WIDENED, by_size
from iobench.results.measured.measurement import UNMEASURED_BYTES


def _moved(run: Run, operation: str, place: str) -> float:
    """With any warm-up, which the target's sums take in."""
    measured = run.total(run.flows(operation, place=place)).bytes
    return measured and measured + run.measurement.sum_of(UNMEASURED_BYTES)


def _rule_and_remedy(run: Run, place: str, block: int) -> tuple[str, str]:
    size = format_size(block)
    return (
        f"O_DIRECT on {run.targets[place].url} moved only whole blocks of {size}.",
        f"Use sizes that are multiples of {size}, or set `target.direct: false`.",
    )


def _widened_reads(run: Run, place: str) -> Finding | None:
    by_block, used = by_size(run.measurement.sums, WIDENED, place), _moved(run, "read", place)
    widened, surplus = sum(by_block.values()), sum(by_size(run.measurement.sums, SURPLUS, place).values())
    if not used or used + surplus < AMPLIFIED * used:
        return None
    rule, remedy = _rule_and_remedy(run, place, max(by_block))
    return Unaligned(
        "Reads were widened to whole blocks",
        f"{rule} Reads of {format_size(widened)} therefore fetched {format_size(widened + surplus)}. The rates count "
        "only the bytes that were asked for, and the latencies are those of the wider reads.",
        remedy,
        fixed_severity="warning",
    )


def _buffered_writes(run: Run, place: str) -> Finding | None:
    by_block, written = by_size(run.measurement.sums, BUFFERED, place), _moved(run, "write", place)
    buffered = sum(by_block.values())
    if not written or buffered < MUCH_IN_RAM * written:
        return None
    rule, remedy = _rule_and_remedy(run, place, max(by_block))
    in_turns = " They went one at a time, and held up the queue." if run.has_queues else ""
    return Unaligned(
        "Writes could not use O_DIRECT",
        f"{rule} So {format_size(buffered)} went to the storage through the page cache.{in_turns}",
        remedy,
        fixed_severity="warning",
        doubts=["write.", "read."] if run.has_queues else [],
    )


@in_turn(Turn.CACHES)
def unaligned(case: Case) -> list[Finding]:
    rules = (_widened_reads, _buffered_writes)
    return [finding for place in case.run.targets for rule in rules if (finding := rule(case.run, place))]
