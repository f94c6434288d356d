"""Reads what the job's Python processes say about themselves: ranks, libraries, steps, waits and S3 requests.

A note is a look-up of a path that cannot exist. It needs no descriptor, cannot block, and reaches the
profiler through strace in order with the job's other calls.
"""

import re
from collections.abc import Mapping
from urllib.parse import unquote

from iobench.profiler.tracing import events
from iobench.profiler.tracing.file_calls import FileCalls, hashes
from iobench.profiler.tracing.job_state import LoaderSettings, Thread
from iobench.profiler.tracing.paths import DATA
from iobench.profiler.tracing.strace_lines import Call

NOTE = '"/dev/null/iobench/'
# It loads no dataset itself, but decides what WebDataset sends.
S3FS = "s3fs"
_OBJECTS_REMEMBERED = 256
_MOMENTS = {"step": events.STEP, "enters": events.ENTERS_LOADER, "leaves": events.LEAVES_LOADER}


def read_note(thread: Thread, call: Call, files: FileCalls, threads: Mapping[int, Thread]) -> None:
    subject, *words = call.arguments.partition(NOTE)[2].partition('"')[0].split("/")
    if subject in _MOMENTS:
        files.event(_MOMENTS[subject], thread, call.start, 0.0)
    elif subject == "native":
        thread.process.has_native_threads = True
    elif subject == "socket":
        files.seen.followed.add(int(words[0]))
    elif subject == "loader":
        files.seen.loader = files.seen.loader or LoaderSettings(int(words[0]), int(words[1]), int(words[2]))
    elif subject == "library" and re.fullmatch(r"[a-z0-9-]+", words[0]):
        files.seen.libraries = [*(name for name in files.seen.libraries if name != words[0]), words[0]]
        thread.process.has_library |= words[0] != S3FS
    elif subject == "wakes":
        files.event(events.WAKES, thread, call.start, 0.0, offset=threads.get(int(words[0]), thread).number)
    elif subject == "waited" and 0 <= (seconds := int(words[0]) / 1e6) <= call.start - files.seen.first:
        files.event(events.WAITED, thread, call.start - seconds, seconds)
    elif subject in ("RANK", "LOCAL_RANK") and 0 <= int(words[0]) < 10**7:
        thread.process.variables[subject] = int(words[0])
    elif subject == "s3":
        _s3_request(thread, words, files)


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
