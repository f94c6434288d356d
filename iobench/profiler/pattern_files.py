"""The patterns that a profile writes: the replay, and short editable ones that resemble the job."""

from itertools import pairwise
from pathlib import Path
from statistics import median

from iobench.base.units import GIB, MIB, ceil_div
from iobench.profiler.library_pattern import library_pattern, step_time
from iobench.profiler.profile import TRACE_FILE, WELL_COVERED, Profile

_FEWEST_SAMPLES = 16
# Without steps, any batch size gives the same demand.
_ASSUMED_BATCH = 8


def _replay(profile: Profile) -> str:
    coverage = profile.metrics.get("profile.coverage", 1)
    warning = f"description: This plays only the {coverage:.0%} of the job's traffic whose requests are known\n"
    return (
        "# Replays the profiled job with generated data: iobench run pattern.yaml --target TARGET\n"
        f"pattern: replay\nname: replay\ntrace: {TRACE_FILE}\ngpus: {len(profile.ranks)}\n"
    ) + warning * (coverage < WELL_COVERED)


def _training_read(profile: Profile) -> str | None:
    survey, ranks, activity = profile.survey, len(profile.ranks), profile.activity
    sizes, total = survey.sizes[survey.is_input], int(survey.bytes_read[survey.is_input].sum())
    if total < max(MIB, profile.network.total("read")):
        return None
    # Small files, such as an index or a configuration, would drag the mean down.
    sizes = sizes[sizes >= sizes.sum() / len(sizes) / 16]
    size, request = round(sizes.mean()), round(profile.run.requests("read").mean_size)
    steps = int(profile.metrics.get("steps", 0))
    is_random = activity.order["read"][1].argmax() == 0
    whole_files = not is_random and size < GIB and total / size >= max(_FEWEST_SAMPLES, steps) * ranks
    sample = size if whole_files else max(1, min(size, request, total // max(1, steps * ranks)))
    samples, per_shard = total / sample / ranks, max(1, size // sample)
    if samples < _FEWEST_SAMPLES:
        return None
    batch = max(1, min(round(samples / steps) if steps else _ASSUMED_BATCH, len(sizes) * per_shard // ranks))
    steps = steps or max(1, round(samples / batch))
    seconds, origin = step_time(profile, steps)
    readers = max(1, min(_most_at_once(profile) // ranks, 4096))
    return (
        "# A model of the profiled job's loader, to edit. A sample here is a file or a read, not the job's own.\n"
        f"pattern: training-read\ngpus: {ranks}\ndataset:\n  shards: {max(len(sizes), ceil_div(ranks, per_shard))}\n"
        f"  samples_per_shard: {per_shard}\n  sample_size: {sample}\n"
        f"order: {'random-samples' if is_random else 'shuffled-shards'}\nrequest_size: {max(request, sample)}\n"
        f"batch_size: {batch}\nstep_time: {seconds:.6f}  # {origin}\n"
        f"readers: {readers}  # the reads that were in flight at the same time\nsteps: {steps}\n"
    )


def _most_at_once(profile: Profile) -> int:
    """Reads in flight, of the processes that read much. A main process that only loads a checkpoint is no reader."""
    readers = list(profile.activity.by_process["read"].values())
    least = max(reader.tally.requests for reader in readers) / 4
    at_once = [(one, max(1, round(one.in_flight))) for one in readers if one.tally.requests >= least]
    edges = sorted(edge for one, reads in at_once for edge in ((one.first, reads), (one.last, -reads)))
    running = most = 0
    for _, change in edges:
        running += change
        most = max(most, running)
    return most


def _checkpoint(profile: Profile) -> str | None:
    if not (bursts := profile.activity.bursts):
        return None
    ranks = len(profile.ranks)
    pauses = [max(0.0, later.start - burst.end) for burst, later in pairwise(bursts)] or [bursts[0].start]
    one_writer = ranks > 1 and all(len(burst.ranks) == 1 for burst in bursts)
    return (
        "# A model of the profiled job's bursts of writes, to edit. Sizes and pauses are medians.\n"
        f"pattern: checkpoint\ngpus: {ranks}\nsize_per_gpu: {round(median(b.bytes for b in bursts) / ranks)}\n"
        f"layout: {'rank-zero' if one_writer else 'per-gpu'}\ncount: {len(bursts)}\n"
        f"interval: {max(0.0, median(pauses)):.3f}\n"
    )


def write_patterns(folder: Path, profile: Profile) -> list[str]:
    """Returns the names of the files."""
    replay = _replay(profile) if (folder / TRACE_FILE).exists() else None
    loader = library_pattern(profile, profile.library) if profile.library else _training_read(profile)
    texts = {"pattern": replay, "training-read": loader, "checkpoint": _checkpoint(profile)}
    files = {f"{name}.yaml": text for name, text in texts.items() if text}
    for name, text in files.items():
        (folder / name).write_text(text)
    return list(files)
