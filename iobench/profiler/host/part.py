"""Turns what was recorded on a host into its part of the profile."""

import numpy as np
from numpy.typing import NDArray

from iobench.base.units import counted, format_size, format_time
from iobench.profiler.host.figures import figures
from iobench.profiler.host.moved import are_maps_counted_whole
from iobench.profiler.host.rank_facts import rank_facts, stepping_ledgers
from iobench.profiler.host.recording import Recorded
from iobench.profiler.tracing.file_calls import hashes
from iobench.profiler.tracing.launch import Ending
from iobench.profiler.tracing.notes import S3FS
from iobench.results.host_profile import HostProfile, LoaderFacts, Part
from iobench.results.measured.measurement import Measurement

# Smaller files, against the mean, are an index or a configuration.
_SIDE_FILE = 1 / 16
# A process with fewer reads, against the busiest, is no reader. It may only load a checkpoint.
_FEW_READS = 1 / 4


def _without_side_files(sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    return sizes[sizes >= _SIDE_FILE * sizes.mean()] if len(sizes) else sizes


def _most_at_once(found: Recorded) -> int:
    readers = list(found.activity.by_process["read"].values())
    least = _FEW_READS * max((reader.tally.requests for reader in readers), default=0)
    at_once = [(one, max(1, round(one.in_flight))) for one in readers if one.tally.requests >= least]
    edges = sorted(edge for one, reads in at_once for edge in ((one.first, reads), (one.last, -reads)))
    return int(np.cumsum([0, *(change for _, change in edges)]).max())


def _loader(found: Recorded) -> LoaderFacts:
    seen, survey = found.seen, found.survey
    library = next((name for name in reversed(seen.libraries) if name != S3FS), None)
    files = _without_side_files(survey.sizes[survey.is_input])
    downloads = _without_side_files(np.array(found.downloads.sizes, np.int64))
    facts = LoaderFacts(
        library="webdataset-s3fs" if library == "webdataset" and S3FS in seen.libraries else library,
        settings=seen.settings,
        files=len(files),
        file_bytes=int(files.sum()),
        bytes_read=int(survey.bytes_read[survey.is_input].sum()),
        downloads=len(downloads),
        download_bytes=int(downloads.sum()),
        reads_in_flight=_most_at_once(found),
    )
    for _, (_, ledger) in sorted(stepping_ledgers(found).items()):
        name = ledger.training_loader
        if name is not None and (settings := seen.loaders.get((ledger.process, name))):
            passes = ledger.loaders[name]
            facts.workers, facts.batch_size, facts.prefetch = settings
            facts.batches, facts.longest_epoch, facts.has_ended = passes.batches, passes.longest_epoch, passes.has_ended
            break
    return facts


def _mapped_uncounted(found: Recorded) -> int:
    known = {hashes(path)[0] for path in found.watch.maps.files} | set(found.downloads.names.tolist())
    return sum(size for file, size in found.seen.mapped.items() if file not in known)


def _notes(found: Recorded, facts: HostProfile, ending: Ending) -> list[str]:
    seen, notes = found.seen, []
    if found.network.problem:
        notes.append(f"Traffic may be missing, and so the coverage is not known: {found.network.problem}.")
    if seen.assumed_sockets:
        notes.append(
            f"{counted(seen.assumed_sockets, 'connection')} to the job's peers ended too soon for an owner to be seen. "
            "Such bytes count as the job's."
        )
    if not facts.are_maps_whole:
        notes.append(
            "The mapped reads are told from the job's page faults, and may be too low. The page cache could not count "
            "them, since the files are another user's, too large, or dropped from it."
        )
    if uncounted := facts.mapped_uncounted:
        notes.append(
            f"The job mapped {format_size(uncounted)} of data files too briefly for their reads to be counted. The "
            "coverage takes all of it to have been read."
        )
    if seen.asynchronous_io:
        notes.append("The job set up io_uring or Linux AIO; requests sent that way are missing.")
    if not found.overhead and not found.watch.tree.is_readable:
        notes.append("The kernel's counters for the job could not be read, so its bytes are not known.")
    if seen.unreadable:
        notes.append(f"{counted(seen.unreadable, 'line')} of the recording could not be read.")
    if ending.outlived:
        notes.append("Some of the job's processes outlived it; what they did later was not recorded.")
    if found.overhead:
        notes.append(
            f"Tracing added about {format_time(found.overhead.per_call)} to each of {counted(seen.calls, 'call')}; "
            f"about {format_time(found.overhead.in_latency)} of that is inside each file latency."
        )
    return notes


def part_of(outline: HostProfile, found: Recorded | None, ending: Ending) -> Part:
    """`outline` says where, when and how the job was recorded."""
    facts = outline.model_copy(deep=True)
    facts.problem, facts.is_interrupted, facts.figures.exit_code = ending.problem, bool(ending.signal), ending.exit_code
    if found is None:
        facts.problem = facts.problem or "none of the job's processes was seen"
        return Part(facts, Measurement.empty(range(1)), {})
    facts.problem = facts.problem or found.watch.problem
    facts.ranks, steps = rank_facts(found)
    facts.has_job_ranks = found.ranks.are_the_jobs
    facts.world_size = max(process.variables.get("WORLD_SIZE", 0) for process in found.seen.processes.values())
    facts.figures, facts.loader = figures(found, ending), _loader(found)
    facts.is_traffic_whole, facts.mapped_uncounted = not found.network.problem, _mapped_uncounted(found)
    facts.are_maps_whole = are_maps_counted_whole(found)
    facts.notes = _notes(found, facts, ending)
    return Part(facts, found.activity.measurement, steps, found.trace)
