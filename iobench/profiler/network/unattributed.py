"""Adds the traffic that only the sockets showed to a profile's metrics. Its requests are not known."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from iobench.profiler.activity import Transfers

# These would describe a part of the traffic as if it were all.
_OF_THE_KNOWN_REQUESTS = ("throughput_worst_gpu", "throughput_decay", "requests_per_second")
# These too, once the known requests are the smaller part, as where botocore fetches only an index.
_OF_MOST_REQUESTS = ("requests", "latency_", "first_byte_")


def add_moves(metrics: dict[str, float], operation: str, known: Iterable[Transfers], moves: NDArray[Any]) -> None:
    """`known` are the transfers that `metrics` has counted."""
    moves = moves[moves[operation] > 0]
    if not len(moves):
        return
    spans = [(one.first, one.last) for one in known] + [(float(moves["start"].min()), float(moves["end"].max()))]
    seconds = max(end for _, end in spans) - min(start for start, _ in spans)
    known_bytes, unknown_bytes = metrics.get(f"{operation}.bytes", 0), int(moves[operation].sum())
    total = metrics[f"{operation}.bytes"] = known_bytes + unknown_bytes
    metrics[f"{operation}.throughput"] = total / seconds
    for name in _OF_THE_KNOWN_REQUESTS:
        metrics.pop(f"{operation}.{name}", None)
    if known_bytes < unknown_bytes:
        prefixes = tuple(f"{operation}.{name}" for name in _OF_MOST_REQUESTS)
        for name in [name for name in metrics if name.startswith(prefixes)]:
            del metrics[name]
