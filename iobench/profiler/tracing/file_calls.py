"""The meaning of each system call on a file or a pipe."""

import posixpath
import re
from collections.abc import Callable

from iobench.profiler.tracing import events
from iobench.profiler.tracing.job_state import OpenFile, Sightings, Thread
from iobench.profiler.tracing.paths import DATA, SYSTEM, Classifier
from iobench.profiler.tracing.strace_lines import Call, unescape

_READS = ("read", "readv", "pread64", "preadv", "preadv2")
_WRITES = ("write", "writev", "pwrite64", "pwritev", "pwritev2")
_COPIES = ("sendfile", "copy_file_range", "splice")
_OPENS = ("open", "openat", "openat2", "creat")
_LOOK_UPS = ("stat", "lstat", "newfstatat", "statx", "access", "faccessat", "faccessat2")
_RENAMES = ("rename", "renameat", "renameat2")
_DELETES = ("unlink", "unlinkat")
_SYNCS = ("fsync", "fdatasync")
_DUPLICATES = ("dup", "dup2", "dup3")
FILE_CALLS = (
    *(*_READS, *_WRITES, *_COPIES, *_OPENS, *_LOOK_UPS, *_RENAMES, *_DELETES, *_SYNCS, *_DUPLICATES),
    *("close", "lseek", "getdents64", "mmap"),
)
_DESCRIPTOR = re.compile(r"(\d+)<([^>]*)>")
_DESCRIPTOR_AND_OFFSET = re.compile(r"(\d+)<([^>]*)>(?:\(deleted\))?(?:, \[(\d+)\])?")
_PATH = re.compile(r'(?:(AT_FDCWD|\d+)<([^>]*)>, )?"((?:[^"\\]|\\.)*)"')
_FOR_WRITING = re.compile(r"O_WRONLY|O_TRUNC")
# Python's tempfile tries out its folder with four bytes in such a file.
_TEMPFILE_PROBE = re.compile(r'/[a-z0-9_]{8}", O_RDWR\|O_CREAT\|O_EXCL\|O_NOFOLLOW\|O_CLOEXEC, 0600$')


def hashes(path: str) -> tuple[int, int]:
    """Stand-ins for a path and its folder."""
    return hash(path), hash(path.rpartition("/")[0])


class FileCalls:
    def __init__(self, classifier: Classifier, seen: Sightings, event: Callable[..., None]) -> None:
        self.classifier, self.seen, self.event = classifier, seen, event
        self.handlers: dict[str, Callable[[Thread, Call], None]] = {
            **dict.fromkeys((*_READS, *_WRITES), self._read_or_write),
            **dict.fromkeys(_COPIES, self._copy),
            **dict.fromkeys(_OPENS, self._open),
            **dict.fromkeys((*_LOOK_UPS, *_DELETES, *_RENAMES), self._by_name),
            **dict.fromkeys(_SYNCS, self._sync),
            **dict.fromkeys(_DUPLICATES, self._duplicate),
            "close": self._close,
            "lseek": self._seek,
            "getdents64": self._list,
            "mmap": self._map,
        }

    def set_apart(self, kind: str, seconds: float, read: int = 0, written: int = 0) -> None:
        usage = self.seen.set_apart[kind]
        usage.calls += 1
        usage.read += read
        usage.written += written
        usage.seconds += seconds

    def send(self, thread: Thread, call: Call, main: Thread | None) -> None:
        if thread.inside_since == call.start or (call.seconds is not None and call.value <= 0):
            return
        length = int(call.arguments.rpartition(",")[2]) if call.seconds is None else call.value
        # Queues write from a helper thread, for a main thread that may by now be inside its next call.
        sender = main or thread
        start = min(call.start, sender.inside_since or call.start)
        waited = sender.waited
        pipe = call.arguments.partition("<")[2].partition(">")[0]
        self.event(events.SEND, sender, start, 0.0, hash(pipe), length=length)
        sender.waited = waited if sender is not thread else 0.0

    def begin_close(self, thread: Thread, call: Call) -> None:
        """The descriptor is free at once, so another thread can have it again before this call returns."""
        found = _DESCRIPTOR.match(call.arguments)
        thread.closing = thread.process.files.pop(int(found[1]), None) if found else None

    def end_close(self, thread: Thread, start: float, seconds: float = 0.0) -> None:
        if file := thread.closing:
            thread.closing = None
            self._stored(thread, file, start, seconds)

    def close_all(self, thread: Thread, moment: float) -> None:
        for file in thread.process.files.values():
            self._stored(thread, file, moment, 0.0)
        thread.process.files, thread.process.object_ends = {}, {}

    def _new_file(self, printed: str) -> OpenFile:
        path = unescape(printed).removesuffix(" (deleted)")
        return OpenFile(printed, self.classifier.kind(path), *hashes(path))

    def _file(self, thread: Thread, descriptor: str, printed: str) -> OpenFile | None:
        if not printed.startswith("/"):
            return None
        files, number = thread.process.files, int(descriptor)
        file = files.get(number)
        if file is None or file.printed_path != printed:
            # Inherited, renamed while open, or replaced by a call that is not traced.
            earlier, file = file, self._new_file(printed)
            files[number] = file
            if earlier:
                self._stored(thread, earlier, self.seen.last, 0.0)
        return file

    def _first_file(self, thread: Thread, call: Call) -> OpenFile | None:
        found = _DESCRIPTOR.match(call.arguments)
        return self._file(thread, found[1], found[2]) if found else None

    def _read_or_write(self, thread: Thread, call: Call) -> None:
        if call.value < 0 or not (found := _DESCRIPTOR.match(call.arguments)):
            return
        name, offset, seconds = call.name, -1, call.seconds or 0.0
        if name[0] == "p":
            offset = int(call.arguments.rsplit(", ", 2)[-2 if name[-1] == "2" else -1])
        kind = events.READ if "read" in name else events.WRITE
        self._transfer(thread, kind, self._file(thread, found[1], found[2]), offset, call.value, call.start, seconds)
        if kind == events.READ and found[2].startswith("pipe:"):
            waited = thread.waited
            self.event(events.RECEIVE, thread, call.start - waited, waited + seconds, hash(found[2]), length=call.value)

    def _copy(self, thread: Thread, call: Call) -> None:
        if call.value < 0:
            return
        source, sink = _DESCRIPTOR_AND_OFFSET.findall(call.arguments)
        if call.name == "sendfile":
            source, sink = sink, source
        # One call does both, so each gets half of its time.
        half = (call.seconds or 0.0) / 2
        halves = ((events.READ, call.start, source), (events.WRITE, call.start + half, sink))
        for kind, start, (descriptor, path, offset) in halves:
            file = self._file(thread, descriptor, path)
            self._transfer(thread, kind, file, int(offset or -1), call.value, start, half)

    def _transfer(
        self, thread: Thread, kind: int, file: OpenFile | None, offset: int, length: int, start: float, seconds: float
    ) -> None:
        is_read, seen = kind == events.READ, self.seen
        if is_read:
            seen.all_read += length
            seen.files_read += length if file else 0
        else:
            seen.all_written += length
        if file is None:
            return
        if file.kind != DATA:
            read, written = (length, 0) if is_read else (0, length)
            self.set_apart(file.kind, seconds, read, written)
            return
        if not length:
            return
        if offset < 0:
            offset = file.position
            file.position += length
        flags = events.SEQUENTIAL if offset == (file.previous_end or 0) else 0
        if file.previous_end is None:
            flags |= events.FIRST_AFTER_OPEN
        self.event(kind, thread, start, seconds, file.file, file.folder, offset, length, flags)
        file.previous_end = offset + length
        if not is_read:
            file.first_write = file.first_write if file.written else start
            file.written += length

    def _stored(self, thread: Thread, file: OpenFile, start: float, seconds: float) -> None:
        if file.written:
            written, file.written = file.written, 0
            microseconds_open = max(0, round((start - file.first_write) * 1e6))
            self.event(events.STORED, thread, start, seconds, file.file, file.folder, microseconds_open, written)

    def _request(self, kind: int, thread: Thread, call: Call, file: OpenFile, flags: int = 0) -> None:
        if file.kind == DATA:
            self.event(kind, thread, call.start, call.seconds, file.file, file.folder, flags=flags)
        else:
            self.set_apart(file.kind, call.seconds or 0.0)

    def _paths(self, thread: Thread, call: Call) -> list[str]:
        paths = []
        for base, folder, name in _PATH.findall(call.arguments):
            if base == "AT_FDCWD":
                thread.process.folder = unescape(folder)
            if name:
                inside = unescape(folder) or thread.process.folder
                paths.append(posixpath.normpath(posixpath.join(inside, unescape(name))))
        return paths

    def _open(self, thread: Thread, call: Call) -> None:
        if call.value < 0:
            self._by_name(thread, call)
        elif call.detail.startswith("</"):
            if call.arguments.startswith("AT_FDCWD<"):
                thread.process.folder = unescape(call.arguments[9:].partition(">")[0])
            if earlier := thread.process.files.get(call.value):
                self._stored(thread, earlier, call.start, 0.0)
            thread.process.files[call.value] = file = self._new_file(call.detail[1:].partition(">")[0])
            if call.arguments.endswith("0600") and _TEMPFILE_PROBE.search(call.arguments):
                file.kind, thread.probe = SYSTEM, self._paths(thread, call)[0]
            is_for_writing = call.name == "creat" or bool(_FOR_WRITING.search(call.arguments.rpartition('"')[2]))
            self._request(events.OPEN, thread, call, file, events.FOR_WRITING * is_for_writing)

    def _by_name(self, thread: Thread, call: Call) -> None:
        # An empty name asks about an open descriptor, which is no look-up.
        if not (paths := self._paths(thread, call)):
            return
        file = OpenFile("", SYSTEM if paths[0] == thread.probe else self.classifier.kind(paths[0]), *hashes(paths[0]))
        if call.value < 0:
            kind = events.MISS
        elif call.name in _DELETES:
            kind = events.DELETE
        elif call.name in _RENAMES:
            kind = events.COMMIT
        else:
            kind = events.STAT
        if kind == events.COMMIT and file.kind == DATA:
            self.event(events.RENAME, thread, call.start, 0.0, file.file, file.folder, hash(paths[-1]))
        self._request(kind, thread, call, file)

    def _sync(self, thread: Thread, call: Call) -> None:
        if call.value == 0 and (file := self._first_file(thread, call)):
            self._request(events.COMMIT, thread, call, file)
            self._stored(thread, file, call.start + (call.seconds or 0.0), 0.0)

    def _close(self, thread: Thread, call: Call) -> None:
        if thread.inside_since != call.start:
            self.begin_close(thread, call)
        self.end_close(thread, call.start, call.seconds or 0.0)

    def _duplicate(self, thread: Thread, call: Call) -> None:
        if call.value >= 0:
            file = self._first_file(thread, call)
            if replaced := thread.process.files.pop(call.value, None):
                self._stored(thread, replaced, call.start, 0.0)
            if file:
                thread.process.files[call.value] = file

    def _seek(self, thread: Thread, call: Call) -> None:
        if call.arguments.endswith(("SEEK_CUR", "SEEK_SET")):
            self.seen.seeks += 1
            self.seen.seek_seconds += call.seconds or 0.0
        if call.value >= 0 and (file := self._first_file(thread, call)):
            file.position = call.value

    def _list(self, thread: Thread, call: Call) -> None:
        if call.value > 0 and (file := self._first_file(thread, call)):
            # Only a folder's first page stands for a listing in the replay.
            if file.kind == DATA:
                flags = 0 if file.position else events.FIRST_AFTER_OPEN
                self.event(events.LIST, thread, call.start, call.seconds, file.file, file.folder, flags=flags)
            else:
                self.set_apart(file.kind, call.seconds or 0.0)
            file.position += 1

    def _map(self, thread: Thread, call: Call) -> None:
        found = _DESCRIPTOR.search(call.arguments)
        if call.value >= 0 and found and (file := self._file(thread, found[1], found[2])) and file.kind == DATA:
            self.seen.maps += 1
            size = int(call.arguments.split(", ")[1])
            self.seen.mapped_bytes += size
            self.seen.mapped[file.file] = max(size, self.seen.mapped.get(file.file, 0))
            thread.process.mapped_bytes += size
