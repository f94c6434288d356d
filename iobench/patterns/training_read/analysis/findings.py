"""`decode-bound` and `read-amplification`: the loader is the cause, and not the storage."""

import math
from collections.abc import Callable

from iobench.analysis.diagnosis.case import AMPLIFIED, Case
from iobench.analysis.diagnosis.finding import NOTABLE, Finding
from iobench.analysis.diagnosis.kinds import DecodeBound
from iobench.analysis.hooks import Rule
from iobench.analysis.metrics.pace import LoaderPace
from iobench.base.units import format_rate, format_time
from iobench.results.metric import Metric

DEFINITIONS = {"read.amplification": Metric("count", source="configured", title="Bytes fetched for each one used")}
# Shares of a reader's busy time. From the first, decoding is a cause; from the second, it is the only one.
_MOST_OF_THE_TIME, NEARLY_ALL_THE_TIME = 0.5, 0.8
# The readers' mean pace gives the waiting within this much. The rest comes from the run's start and end.
_ACCOUNTS_FOR = 0.05
# Readers need this much room, since their batches do not all take the mean time.
_HEADROOM = 1.15
# In seconds. Sums of the same times differ by less.
_ROUNDING = 1e-9


def readers_to_decode(case: Case) -> int:
    assert case.pace
    return math.ceil(_HEADROOM * case.pace.load() * case.pace.loader.readers)


def _of_the_readers(case: Case, pace: LoaderPace) -> Finding | None:
    if not (pace.decode_load and pace.reads.bytes):
        return None
    loader, load, decoding = pace.loader, pace.load(), pace.decode_load
    if load <= 1 or (decoding <= 1 and decoding < _MOST_OF_THE_TIME * load):
        return None
    stepping = (case.times.compute + case.times.waiting) / case.times.total
    by_pace, by_decoding_alone = stepping * (1 - 1 / load), stepping * (1 - 1 / max(1.0, decoding))
    waiting = max(by_decoding_alone, min(case.waiting, by_pace) * decoding / load)
    if decoding >= NEARLY_ALL_THE_TIME * load:
        waiting = case.waiting if case.waiting < by_pace + _ACCOUNTS_FOR else by_pace
    has = loader.step_time * pace.busy_readers
    work = f"It decodes for {format_time(loader.decode_time)}, as `decode_time` says"
    remedy = (
        f"Raise the DataLoader's `num_workers` (`readers`) to {readers_to_decode(case):,}, with a core"
        f"{' and a shard' if loader.busy_readers else ''} for each, or decode less for each sample."
    )
    if decoding * has > loader.decode_time - loader.library_time + _ROUNDING:
        own = decoding * has - (loader.decode_time - loader.library_time)
        work = f"It spends {format_time(own)} on the library's own work, which is modelled"
        if loader.decode_time > loader.library_time:
            work += f", decodes for {format_time(loader.decode_time - loader.library_time)}"
    if loader.fetches_ahead and decoding * has > loader.decode_time + _ROUNDING:
        remedy = (
            "The library takes in its downloads more slowly than the storage sends them (`library.fetch_rate`, and for "
            "a local cache `library.cache_rate`). Have more of them under way, or give the cache a quicker disk."
        )
    return DecodeBound(
        "The loader's CPU cannot keep up",
        f"A reader has {format_time(has)} for a batch. {work}, and waits {format_time((load - decoding) * has)} for "
        "the storage.",
        remedy,
        waiting,
    )


def _between_steps(case: Case, pace: LoaderPace) -> Finding | None:
    loader, (taking, restarting) = pace.loader, pace.own_waits
    if not taking + restarting:
        return None
    evidence, remedies = [], []
    if taking:
        evidence.append(f"Taking a batch from a reader is modelled at {format_time(loader.batch_time)} a step.")
        remedies.append(
            "Use larger batches. If your loop takes them in the background, as with `pin_memory`, set "
            "`library.batch_time` to 0."
        )
    if restarting and loader.sleep_time:
        evidence.append(f"The library sleeps for {format_time(loader.sleep_time)} near the end of each epoch.")
        remedies.append("The sleep weighs less in a longer epoch.")
    if loader.start_time and loader.restarts and case.times.steps > loader.steps_per_epoch:
        evidence.append(f"Starting the readers is modelled at {format_time(loader.start_time)} an epoch.")
        remedies.append("With `persistent_workers`, set `library.start_time` to 0.")
    return DecodeBound(
        "The loader's own work holds up the steps",
        " ".join([*evidence, "No storage shortens that."]),
        " ".join(remedies),
        (taking + restarting) / case.times.total,
    )


def decode_bound(case: Case) -> Finding | None:
    """While GPUs wait for the readers, they also take their batches, so only the larger of the two counts."""
    if case.pace is None or case.waiting < NOTABLE:
        return None
    found = filter(None, (_of_the_readers(case, case.pace), _between_steps(case, case.pace)))
    return max(found, key=lambda finding: finding.waiting, default=None)


def read_amplification(remedy: Callable[[Case], str]) -> Rule:
    def read_amplification(case: Case) -> Finding | None:
        factor, pace = case.metrics.get("read.amplification", 1.0), case.pace
        if factor < AMPLIFIED or not case.feed.bytes:
            return None
        evidence = (
            f"It fetches {factor:.1f} bytes for each one that a GPU uses, and read {case.run.shown('read.bytes')}."
        )
        if pace:
            evidence += (
                f" The GPUs use {format_rate(pace.demand / factor)}, and it asks for {format_rate(pace.demand)}."
            )
        finding = Finding("read-amplification", "The library fetches much more than it uses", evidence, remedy(case))
        if pace and case.starved:
            finding.waiting = _lost_to_extra_bytes(case, factor)
        return finding

    return read_amplification


def _lost_to_extra_bytes(case: Case, factor: float) -> float:
    """Modelled: fewer bytes shorten a request only after its first byte."""
    assert case.pace
    reads, fed = case.feed, case.pace.fed_share
    before_first_byte = reads.first_byte.quantile(0.5) if reads.first_byte.counts else 0.0
    moving = max(0.0, 1 - before_first_byte / reads.mean_latency) if reads.seconds else 0.0
    would_be_fed = min(1.0, fed / (1 - moving + moving / factor))
    return case.all_waiting * (would_be_fed - fed) / (1 - fed)
