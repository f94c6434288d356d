"""The patterns that a profile writes: the replay, and short editable ones that resemble the job."""

from itertools import pairwise
from pathlib import Path
from statistics import median

from iobench.profiler.job.loader_pattern import loader_pattern
from iobench.profiler.job.profile import WELL_COVERED, Profile
from iobench.profiler.job.replay_trace import write_trace
from iobench.results.files.trace import TRACE_FILE


def _replay(profile: Profile) -> str:
    coverage = profile.metrics.get("profile.coverage", 1)
    warning = f"description: This plays only the {coverage:.0%} of the job's traffic whose requests are known\n"
    return (
        "# Replays the profiled job with generated data: iobench run pattern.yaml --target TARGET\n"
        f"pattern: replay\nname: replay\ntrace: {TRACE_FILE}\ngpus: {len(profile.ranks)}\n"
    ) + warning * (coverage < WELL_COVERED)


def _checkpoint(profile: Profile) -> str | None:
    if not (bursts := profile.figures.bursts):
        return None
    ranks = len(profile.ranks)
    pauses = [later.start - burst.start - burst.seconds for burst, later in pairwise(bursts)] or [bursts[0].start]
    one_writer = ranks > 1 and all(burst.ranks == 1 for burst in bursts)
    return (
        "# A model of the profiled job's bursts of writes, to edit. Sizes and pauses are medians.\n"
        f"pattern: checkpoint\ngpus: {ranks}\nsize_per_gpu: {round(median(b.bytes for b in bursts) / ranks)}\n"
        f"layout: {'rank-zero' if one_writer else 'per-gpu'}\ncount: {len(bursts)}\n"
        f"interval: {max(0.0, median(pauses)):.3f}\n"
    )


def write_patterns(folder: Path, profile: Profile) -> list[str]:
    """Returns the names of the files. Without strace, a replay would not know which thread waits for which."""
    replay = _replay(profile) if profile.is_traced and write_trace(folder / TRACE_FILE, profile) else None
    texts = {"pattern": replay, "training-read": loader_pattern(profile), "checkpoint": _checkpoint(profile)}
    files = {f"{name}.yaml": text for name, text in texts.items() if text}
    for name, text in files.items():
        (folder / name).write_text(text)
    return list(files)
