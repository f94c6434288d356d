"""Adds up what several patterns need, and says it in words."""

from collections.abc import Sequence

from iobench.base.units import counted, format_rate, format_share
from iobench.results.costs import Guarantee

_OF_READS = ("read_throughput", "utilization", "read_requests", "dataset_bytes")
_ADDED = (
    *("read_throughput", "write_throughput", "restore_throughput", "saved_bytes"),
    *("read_requests", "write_requests", "restore_requests", "requests_beside_steps"),
)


def side_by_side(parts: Sequence[Guarantee]) -> Guarantee:
    """Of patterns that run at once, on one storage."""
    found = Guarantee(problem=next((part.problem for part in parts if part.problem), None))
    for key in _ADDED:
        known = [value for part in parts if (value := getattr(part, key)) is not None]
        setattr(found, key, sum(known) if known else None)
    found.utilization = min(filter(None, (part.utilization for part in parts)), default=None)
    found.goodput = min(filter(None, (part.goodput for part in parts)), default=None)
    if all(part.dataset_bytes is not None for part in parts):
        # A pattern that only saves may repeat the size of the dataset that another reads.
        of_loaders = sum(part.dataset_bytes or 0.0 for part in parts if part.read_throughput)
        found.dataset_bytes = of_loaders or max(part.dataset_bytes or 0.0 for part in parts)
    return found


def reads_and_saves(reading: Guarantee, saving: Guarantee) -> Guarantee:
    """The reads of one test, with the saves of another."""
    problem = saving.problem or (None if reading.read_throughput else reading.problem)
    return saving.model_copy(update={key: getattr(reading, key) for key in _OF_READS} | {"problem": problem})


def guarantee_text(guarantee: Guarantee, job_gpus: int) -> str:
    """Empty where there is nothing to say."""
    parts, sentences = [], []
    if guarantee.read_throughput:
        goal = f", for {format_share(guarantee.utilization)} utilization" if guarantee.utilization else ""
        parts.append(f"at least {format_rate(guarantee.read_throughput)} of reads in all{goal}")
    if guarantee.write_throughput and guarantee.goodput:
        restores = guarantee.restore_throughput or guarantee.write_throughput
        also = "restores" if restores == guarantee.write_throughput else f"{format_rate(restores)} for restores"
        goal = format_share(guarantee.goodput)
        parts.append(f"{format_rate(guarantee.write_throughput)} in all for saves and {also}, for {goal} goodput")
    if parts:
        sentences.append(f"For {counted(job_gpus, 'GPU')}, the provider must guarantee {', and '.join(parts)}.")
    if guarantee.problem:
        sentences.append(f"{'Another' if parts else 'The'} total to guarantee is not known: {guarantee.problem}.")
    return " ".join(sentences)
