"""The short follow-up runs that test a diagnosis of the loader, and measure its remedy."""

from typing import TYPE_CHECKING, Any

from iobench.analysis.pace import MORE_READERS, NO_IO
from iobench.base.units import format_size
from iobench.engine.target_registry import target_at
from iobench.patterns.pattern import Variant

if TYPE_CHECKING:
    from iobench.patterns.training_read.pattern import TrainingRead

DEEPER_PREFETCH, LARGER_REQUESTS, ONE_GPU = "prefetch", "request_size", "gpus"
# A probe lasts for this many steps, within these seconds. With fewer steps than the least, it would prove nothing.
_STEPS, _FEWEST_STEPS = 20, 5
_SHORTEST, _LONGEST = 3.0, 8.0
# Without I/O there is no queue to fill, so this share of the time will do.
_WITHOUT_IO = 1 / 3
# Each change is large, so that its effect stands clear of the noise.
_MORE, _DEEPER = 4, 8
_MOST_READERS = 256


def variants(pattern: "TrainingRead", shard_bytes: float) -> dict[str, Variant]:
    seconds = min(_LONGEST, max(_SHORTEST, _STEPS * pattern.step_time))
    if seconds < _FEWEST_STEPS * pattern.step_time:
        return {}

    def variant(key: str, value: Any, shown: object = None, duration: float = seconds) -> Variant:
        changes = {"epochs": None, "steps": None, "duration": duration, "checkpoint": None, key: value}
        return Variant(f"`{key}: {shown or value}`", pattern.changed(changes), seconds)

    found = {
        NO_IO: variant("target", target_at("null://"), "null://", _WITHOUT_IO * seconds),
        DEEPER_PREFETCH: variant("prefetch", _DEEPER * max(1, pattern.prefetch)),
    }
    if pattern.readers < _MOST_READERS:
        found[MORE_READERS] = variant("readers", min(_MOST_READERS, _MORE * pattern.readers))
    if pattern.order != "random-samples" and shard_bytes >= 2 * pattern.request_size:
        larger = _MORE * pattern.request_size
        found[LARGER_REQUESTS] = variant("request_size", larger, format_size(larger))
    if pattern.gpus > 1:
        found[ONE_GPU] = variant("gpus", 1)
    return found
