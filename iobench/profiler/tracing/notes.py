"""Reads what the hook says about the job's Python processes: ranks, libraries, steps, waits and S3 requests."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

from iobench.profiler.tracing import events
from iobench.profiler.tracing.file_calls import FileCalls, hashes
from iobench.profiler.tracing.job_state import LoaderSettings, Sightings, Thread
from iobench.profiler.tracing.paths import DATA
from iobench.profiler.tracing.strace_lines import Call

NOTE = '"/dev/null/iobench/'
# It loads no dataset itself, but decides what WebDataset sends.
S3FS = "s3fs"
_OBJECTS_REMEMBERED = 256
_STEPS = {"step": events.STEP, "optimizer": events.OPTIMIZER_STEP}
_WAITS = {"waited": 0, "joined": events.FOR_AN_END}
_OUTCOMES = {"1": events.RETURNED, "2": events.FAILED}
_INTERVALS = {"compute": 0, "loader": events.IN_LOADER, "save": events.IN_SAVE}
_TRAITS = {
    "native": "has_native_threads",
    "gpu": "has_measured_gpu",
}
_VARIABLES = ("RANK", "LOCAL_RANK", "MPI_RANK", "WORLD_SIZE")
_MOST_RANKS = 10**7
_NAME = re.compile(r"[a-z0-9_-]+")


def read_note(thread: Thread, call: Call, files: FileCalls, threads: Mapping[int, Thread]) -> None:
    subject, *words = call.arguments.partition(NOTE)[2].partition('"')[0].split("/")
    seen, process = files.seen, thread.process
    if subject in _STEPS:
        process.is_training, seen.thread_ids[thread.number] = True, thread.id
        files.event(_STEPS[subject], thread, call.start, 0.0)
    elif subject in ("enters", "leaves"):
        _stretch(thread, call, files, subject == "enters", words)
    elif subject == "shift":
        age, shift = _seconds(words[1], call, seen), int(words[2])
        flags = _INTERVALS[words[0]] | (events.GPU_WAS_QUICKER if shift < 0 else 0)
        files.event(events.GPU_SHIFT, thread, call.start, age, flags=flags, offset=abs(shift))
    elif subject in _WAITS:
        seconds = _seconds(words[0], call, seen)
        files.event(events.WAITED, thread, call.start - seconds, seconds, flags=_WAITS[subject])
    elif subject == "takes":
        files.event(events.TAKES, thread, call.start, 0.0)
    elif subject == "fetched":
        seconds = _seconds(words[0], call, seen)
        process.first_fetch, process.last_fetch = process.first_fetch or call.start - seconds, call.start
        process.fetch_seconds += seconds
    elif subject == "wakes":
        files.event(events.WAKES, thread, call.start, 0.0, offset=threads.get(int(words[0]), thread).number)
    elif subject in _TRAITS:
        setattr(process, _TRAITS[subject], True)
    elif subject == "socket":
        seen.followed.add(int(words[0]))
    elif subject == "loader":
        seen.loaders[process.number, int(words[0])] = LoaderSettings(int(words[1]), int(words[2]), int(words[3]))
    elif subject == "library" and _NAME.fullmatch(words[0]):
        seen.libraries = [*(name for name in seen.libraries if name != words[0]), words[0]]
        process.has_library |= words[0] != S3FS
    elif subject == "setting" and _NAME.fullmatch(words[0]):
        seen.settings.setdefault(words[0], int(words[1]))
    elif subject in _VARIABLES and 0 <= int(words[0]) < _MOST_RANKS:
        process.variables[subject] = int(words[0])
    elif subject == "s3":
        _s3_request(thread, words, files)


def _seconds(microseconds: str, call: Call, seen: Sightings) -> float:
    if not 0 <= (seconds := int(microseconds) / 1e6) <= call.start - seen.first:
        raise ValueError(microseconds)
    return seconds


def _stretch(thread: Thread, call: Call, files: FileCalls, enters: bool, words: list[str]) -> None:
    if words[0] == "save":
        files.event(events.ENTERS_SAVE if enters else events.LEAVES_SAVE, thread, call.start, 0.0)
        return
    thread.process.is_training, files.seen.thread_ids[thread.number] = True, thread.id
    flags = events.FOR_A_BATCH * (words[-2] == "batch") + _OUTCOMES.get(words[1], 0)
    kind = events.ENTERS_LOADER if enters else events.LEAVES_LOADER
    files.event(kind, thread, call.start, 0.0, offset=int(words[-1]), flags=flags)


def _s3_request(thread: Thread, words: list[str], files: FileCalls) -> None:
    operation, url = words[0], unquote(words[7], "latin-1")
    start, seconds, computing = (int(word) / 1e6 for word in words[1:4])
    offset, length, retries = map(int, words[4:7])
    if not (0 <= computing <= seconds < 1e9 and files.seen.first <= start < 1e11):
        raise ValueError(words)
    if (where := files.classifier.kind(url)) != DATA:
        read = length if operation == "read" else 0
        written = length if operation == "write" else 0
        files.set_apart(where, seconds, read, written)
        return
    if retries:
        files.seen.retries["s3"] += retries
    if operation == "error":
        files.seen.errors += 1
        return
    kind = events.OPERATIONS.index(operation)
    file, folder = hashes(url)
    flags = events.ON_S3
    if kind == events.READ:
        ends = thread.process.object_ends
        flags |= events.FIRST_AFTER_OPEN
        previous_end = ends.pop(file, 0)
        if offset in (0, previous_end):
            flags |= events.SEQUENTIAL
        ends[file] = offset + length
        if len(ends) > _OBJECTS_REMEMBERED:
            del ends[next(iter(ends))]
    elif kind == events.WRITE:
        flags |= events.SEQUENTIAL
    files.event(kind, thread, start, seconds, file, folder, offset, length, flags, computing)
