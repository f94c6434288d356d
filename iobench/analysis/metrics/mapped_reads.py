"""What the page faults of mapped reads fetched, beside the bytes that were used."""

from iobench.analysis.run import Run
from iobench.results.measured import mapped
from iobench.results.record import Metrics

# Once this share of RAM has been filled, pages leave the cache while others come, and their number says too little.
_MUCH_OF_THE_RAM = 0.5


def mapped_reads(run: Run) -> Metrics:
    places = {flow.place for flow in run.headline_flows("read")}

    def total(name: str) -> int:
        return round(sum(run.measurement.sum_of(f"{name}/{place}") for place in places))

    if not total(mapped.READS):
        return {}
    found: Metrics = {"read.page_faults": total(mapped.FAULTS)}
    arrived, accounted = total(mapped.ARRIVED), total(mapped.ACCOUNTED)
    filled_ram = run.host_memory and arrived > _MUCH_OF_THE_RAM * run.host_memory
    was_watched = not total(mapped.UNWATCHED) and not filled_ram and (arrived or not total(mapped.FAULTS))
    if accounted or was_watched:
        found["read.fetched_bytes"] = max(arrived, accounted)
    read_aheads = {run.targets[place].read_ahead for place in places if place in run.targets}
    if len(read_aheads) == 1 and (size := read_aheads.pop()) is not None:
        found["read.read_ahead"] = size
    return found


def amplification(metrics: Metrics) -> float | None:
    """The bytes fetched for each one used."""
    fetched, used = metrics.get("read.fetched_bytes"), metrics.get("read.bytes")
    return fetched / used if fetched is not None and used else None
