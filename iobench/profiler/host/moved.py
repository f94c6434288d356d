"""Each rank's bytes, by how they were seen."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from iobench.profiler.host.recording import Recorded
from iobench.profiler.tracing.file_calls import hashes
from iobench.profiler.watching.maps import MappedFile
from iobench.profiler.watching.tree import ByteSpan
from iobench.results.host_profile import Moved, Source

# A process's number, an operation, and its bytes by the wall clock.
Move = tuple[int, str, ByteSpan]


def mapped_inputs(found: Recorded) -> dict[int, MappedFile]:
    """By the hash of its path."""
    downloads = set(found.downloads.names.tolist())
    files = {hashes(path)[0]: file for path, file in found.watch.maps.files.items()}
    return {name: file for name, file in files.items() if file.is_input and file.pages and name not in downloads}


def are_maps_counted_whole(found: Recorded) -> bool:
    return all(file.is_counted and file.read_ahead is None for file in mapped_inputs(found).values())


def _requests(found: Recorded) -> Iterator[Move]:
    began = found.seen.first
    for operation, processes in found.activity.by_process.items():
        for number, one in processes.items():
            yield number, operation, ByteSpan(one.tally.bytes, began + one.first, began + one.last)


def _sockets(found: Recorded) -> Iterator[Move]:
    moves, began = found.network.unattributed, found.seen.first
    for number in np.unique(moves["by"]).tolist():
        for operation in ("read", "write"):
            if len(own := moves[(moves["by"] == number) & (moves[operation] > 0)]):
                span = ByteSpan(int(own[operation].sum()), began + own["start"].min(), began + own["end"].max())
                yield number, operation, span


def _by_pages(found: Recorded) -> Iterator[Move]:
    """A file's count is shared among its processes as its pages are. What calls read of it is counted already."""
    survey, numbers = found.survey, found.process_numbers()
    for name, file in mapped_inputs(found).items():
        fetched = file.fetched.bytes - int(survey.bytes_read[survey.files == name].sum())
        span = (
            ByteSpan(fetched, file.fetched.first, file.fetched.last) if fetched > file.touched.bytes else file.touched
        )
        pages = {numbers[pid]: size + 1 for pid, size in file.pages.items() if pid in numbers}
        for number, size in pages.items():
            yield number, "read", ByteSpan(round(span.bytes * size / sum(pages.values())), span.first, span.last)


def _maps(found: Recorded) -> list[Move]:
    by_pages = list(_by_pages(found))
    if are_maps_counted_whole(found):
        return by_pages
    return max(by_pages, list(_by_faults(found)), key=lambda moves: sum(span.bytes for *_, span in moves))


def _by_faults(found: Recorded) -> Iterator[Move]:
    """FUSE does not say what it fetched. Where it drops a file at each open, a fault fetches a whole read-ahead."""
    numbers, files = found.process_numbers(), mapped_inputs(found).values()
    for pid, faults_before in found.watch.maps.mappers.items():
        watched, own = found.watch.tree.processes[pid], [file for file in files if pid in file.pages]
        span = watched.fetched_by_faults
        if own and all(file.read_ahead for file in own):
            size = (watched.faults - faults_before) * min(file.read_ahead or 0 for file in own)
            first = min(file.touched.first for file in own)
            span = span if span.bytes > size / 2 else ByteSpan(size, min(first, watched.last_seen), watched.last_seen)
        if pid in numbers:
            yield numbers[pid], "read", span


def _counters(found: Recorded) -> Iterator[Move]:
    """Some clients use the same calls for their sockets, so what may have been counted there is left out."""
    numbers, network = found.process_numbers(), found.network
    for operation, processes in found.watch.tree.moved.items():
        at_sockets = network.total(operation) + sum(
            one.tally.bytes for one in found.activity.by_process[operation].values()
        )
        in_all = sum(span.bytes for span in processes.values())
        for pid, span in processes.items() if in_all > at_sockets else ():
            yield (
                numbers[pid],
                operation,
                ByteSpan(round(span.bytes * (1 - at_sockets / in_all)), span.first, span.last),
            )


def moved_by_rank(found: Recorded) -> defaultdict[int, list[Moved]]:
    sources: dict[Source, list[Move]] = {
        "requests": list(_requests(found)),
        "sockets": list(_sockets(found)),
        "maps": _maps(found),
        "counters": list(_counters(found)),
    }
    spans: defaultdict[tuple[int, Source, str], ByteSpan] = defaultdict(ByteSpan)
    for source, moves in sources.items():
        for number, operation, span in moves:
            spans[found.ranks.places[number], source, operation].add(span.bytes, span.first, span.last)
    by_rank, began = defaultdict(list), found.seen.first
    for (rank, source, operation), span in spans.items():
        if span.bytes:
            first, last = max(0.0, span.first - began), span.last - began
            by_rank[rank].append(Moved(source=source, operation=operation, bytes=span.bytes, first=first, last=last))
    return by_rank
