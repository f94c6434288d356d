"""From one of fio's jobs to the keys of a `throughput` load."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from iobench.base.errors import InputError
from iobench.base.units import written_size
from iobench.config.recipes.fio import options
from iobench.config.recipes.fio.amounts import Amounts, Part
from iobench.config.recipes.fio.files import JobFiles, LaidOut
from iobench.config.recipes.fio.job import Job
from iobench.config.recipes.fio.requests import Requests

_SYNCHRONOUS = ("psync", "sync", "vsync", "pvsync", "pvsync2")
_QUEUED = ("libaio", "aio", "io_uring", "windowsaio")
_ON_FILES = {"filecreate": "create", "filestat": "stat", "filedelete": "delete"}
_ENGINES = (*_SYNCHRONOUS, *_QUEUED, "posixaio", *_ON_FILES)
# glibc's limit on the threads behind posixaio.
_MOST_AIO_THREADS = 20
_OF_WRITES = (
    *("fsync", "fdatasync", "end_fsync", "fsync_on_close", "sync", "verify", "do_verify", "overwrite", "fallocate"),
    *("create_on_open", "refill_buffers", "scramble_buffers", "serialize_overlap"),
)
_BESIDE_THE_SIZE = ("io_size", "number_ios", "offset", "offset_increment")
# With an engine that moves no bytes, these would still change how many files it gets to, or how fast.
_OF_BYTES = (*_BESIDE_THE_SIZE, "rate", "rate_iops", "fsync", "fdatasync")
# The option from which each key mostly follows, for the line in a message.
SOURCES = {
    "gpus": "numjobs",
    "concurrency": "iodepth",
    "object_size": "size",
    "request_size": "bs",
    "objects": "nrfiles",
    "duration": "runtime",
    "warmup": "ramp_time",
    "read_back": "verify",
    "teams": "offset_increment",
}


class JobLoad:
    """Raises InputError for an option that changes the load and has no counterpart."""

    def __init__(self, job: Job, earlier: Mapping[str, LaidOut]) -> None:
        self.job = job
        self.notes: list[str] = []
        # Of the options that it reads, those that made no difference here.
        self.unneeded: list[str] = []
        self.lacks_size: InputError | None = None
        self.engine = job.text("ioengine", _SYNCHRONOUS[0])
        self._refuse_unsupported()
        self.is_queued = self.engine in _QUEUED
        self.copies = job.count("numjobs")
        self.files = JobFiles(job, earlier)
        self.requests = Requests(job, self.files.count)
        self.keys: dict[str, Any] = dict(self.requests.keys)
        self.keeps_cache = not job.is_on("invalidate", default=True) or job.is_on("pre_read")
        self._reads_back = self._verifies()
        self._parts = self._amounts()
        if self.engine in _ON_FILES:
            self._on_files()
            return
        self._depth()
        self._pace()
        self._writing()
        self._buffers()

    def _refuse_unsupported(self) -> None:
        """The engine comes first, since it may be what the other options belong to."""
        if self.engine not in _ENGINES:
            shown = self.engine[:20] if self.engine.replace("-", "_").isidentifier() else "that is named here"
            raise self.job.options["ioengine"].error(
                f"iobench lacks the engine {shown}. Choose from {', '.join(_ENGINES)}"
            )
        for name, option in self.job.options.items():
            harmless = options.HARMLESS_VALUES.get(name)
            if not options.is_taken(name) or (harmless and (not option.value or self.job.text(name) != harmless)):
                raise options.refusal_of(option)

    @property
    def shared_name(self) -> str | None:
        """What jobs have in common whose requests go to the same files."""
        return self.files.name if self.files.are_shared else None

    def laid_out(self) -> LaidOut | None:
        """What the groups after it find."""
        if not self._parts or self.job.is_on("unlink") or self.engine in ("filecreate", "filedelete"):
            return None
        before = self.files.existing
        size = max(before.size if before else 0, *(part.end for part in self._parts))
        is_written = "lay_out" not in self.keys or not self.job.is_on("create_only")
        return LaidOut(self.copies, self.files.count, size, is_written)

    def teams(self) -> list[tuple[int, dict[str, Any]]]:
        """Its copies that have the same keys, with their number."""
        if not self._parts:
            return [(self.copies, self.keys | {"laps": self.job.count("loops")})]
        first, *_ = parts = self._parts
        steps = {later.offset - part.offset for part, later in pairwise(parts)}
        if len(steps) > 1 or len({(part.length, part.laps) for part in parts}) > 1:
            return [(1, self._keys_of(part)) for part in parts]
        increment = next(iter(steps), 0)
        # In a file of its own, a job's place matters only for the alignment.
        matters = increment and (self.files.are_shared or increment % self.requests.smallest)
        apart = {"offset_increment": written_size(increment)} if matters else {}
        return [(self.copies, self._keys_of(first) | apart)]

    def _keys_of(self, part: Part) -> dict[str, Any]:
        laps = int(part.laps) if part.laps % 1 == 0 else part.laps
        offset = {"offset": written_size(part.offset)} if part.offset else {}
        return self.keys | {"object_size": written_size(part.length), **offset, "laps": laps}

    def _verifies(self) -> bool:
        job = self.job
        is_asked = job.text("verify", "0") not in ("0", "none") and job.is_on("do_verify", default=True)
        if not is_asked or self.requests.operation == "read":
            self.unneeded += ["verify", "do_verify"]
            return False
        if self.requests.repeats:
            raise job.options["verify"].refusal("The job writes some blocks twice. Set do_verify=0")
        return True

    def _amounts(self) -> list[Part]:
        """Empty where the size is left to a setting."""
        job = self.job
        amounts = Amounts(job, self.files, self.requests, self._reads_back)
        if amounts.is_known:
            return amounts.parts()
        if self.engine == "filecreate":
            return [Part(0, self.requests.smallest, job.count("loops"), 0)]
        self.lacks_size = InputError(
            f"{job.origin}: size: fio would take it from the device or file, at which iobench never looks. "
            f"Give one, as with --set fio.{'filesize' if 'size' in job.options else 'size'}=4g"
        )
        if job.percentage("size") not in (0, 100) or any(job.text(name, "0") != "0" for name in _BESIDE_THE_SIZE):
            raise self.lacks_size
        return []

    def _on_files(self) -> None:
        job, operation = self.job, _ON_FILES[self.engine]
        for name in _OF_BYTES:
            if job.text(name, "0") != "0":
                raise job.options[name].refusal(f"The engine {self.engine} moves no bytes. Remove it")
        if self.files.are_shared and self.copies > 1:
            raise job.options["numjobs"].refusal("The jobs would race for the same files. Name them with $jobnum")
        if self.requests.repeats or any(part.laps % 1 for part in self._parts):
            raise job.options["ioengine"].refusal(
                "Not every file would get its turn. Give only `nrfiles` and `filesize`"
            )
        for name, repeats in (("time_based", job.is_on("time_based")), ("loops", job.count("loops") > 1)):
            if repeats and operation != "stat":
                raise job.options[name].refusal(f"{self.engine} can {operation} a file only once. Remove it")
        access = "random" if self.requests.service.order == "random" else "sequential"
        self.keys = {"operation": operation, "moves": "objects", "access": access, "concurrency": 1}
        self.notes.append(f"Each file is one operation of {self.engine}, where fio's IOPS count every block of it.")
        self.unneeded += [*_OF_WRITES, "iodepth", "openfiles"]

    def _depth(self) -> None:
        job, depth = self.job, self.job.count("iodepth")
        self.keys["concurrency"] = in_flight = self._in_flight(depth)
        if in_flight < depth and self.engine == "posixaio":
            self.notes.append(
                f"posixaio sends a file's requests one at a time, so a job has {in_flight} in flight, not {depth}."
            )
        elif in_flight < depth:
            self.notes.append(
                f"The engine {self.engine} is synchronous, so a job has 1 request in flight, not {depth}."
            )
        if in_flight > 1 and self.requests.open_files and self.requests.service.order != "sequential":
            self.notes.append("As in fio, `openfiles` leaves a job few requests in flight until its last files.")
        lets_it_drain = {
            "iodepth_low": 0 < job.number("iodepth_low") < depth,
            "iodepth_batch_complete_min": job.number("iodepth_batch_complete_min") > 1,
            "serialize_overlap": job.is_on("serialize_overlap") and self.requests.operation != "read",
        }
        for name, does in lets_it_drain.items():
            if does and in_flight > 1:
                raise job.options[name].refusal("Remove it, and the queue is kept full")
        self.unneeded += lets_it_drain

    def _in_flight(self, depth: int) -> int:
        job, requests = self.job, self.requests
        is_offloaded = self._is_offloaded()
        if self.engine == "vsync" and depth > 1:
            raise job.options["iodepth"].refusal("vsync would join requests into larger ones. Set iodepth=1")
        if self.engine == "posixaio":
            files = 1 if requests.service.order == "sequential" else requests.open_files or self.files.count
            return min(depth, files, _MOST_AIO_THREADS)
        # With offload, there is a thread for each request in flight.
        return depth if self.is_queued or is_offloaded else 1

    def _is_offloaded(self) -> bool:
        job = self.job
        mode = job.text("io_submit_mode", "inline")
        if mode == "inline":
            return False
        option = job.options["io_submit_mode"]
        if mode != "offload":
            raise option.error("write inline or offload")
        if self.engine not in _SYNCHRONOUS or self.requests.open_files:
            raise option.refusal("It needs a synchronous engine and no `openfiles`. Remove it")
        goes_round = job.unless_a_share("io_size") and any(part.laps > 1 for part in self._parts)
        counts = goes_round or job.count("loops") > 1 or job.number("number_ios")
        if counts and not job.is_endless:
            raise option.refusal(
                "With it, fio loses count of its laps and requests. Make one pass, or use `time_based`"
            )
        return True

    def _pace(self) -> None:
        for name, key in (("rate", "rate"), ("rate_iops", "requests_per_second")):
            text = self.requests.for_its_direction(name)
            if text and (pace := self.job.size_in(name, text)):
                if self.requests.operation == "mixed":
                    raise self.job.options[name].refusal("It caps reads and writes apart. Use --set rate= for both")
                self.keys[key] = f"{written_size(pace)}/s" if name == "rate" and pace % 1024 == 0 else pace

    def _writing(self) -> None:
        job = self.job
        if self.requests.operation == "read":
            self.unneeded += _OF_WRITES
            return
        self._flushing()
        if self._reads_back:
            self.keys["read_back"] = True
        has_fresh_bytes = job.is_on("refill_buffers") or job.text("verify", "0") not in ("0", "none")
        if not (has_fresh_bytes or job.is_on("scramble_buffers", default=True)):
            raise job.options["scramble_buffers"].refusal("The storage could deduplicate the writes. Remove it")
        if self.requests.operation == "write":
            self._new_files()
            if not has_fresh_bytes:
                self.keys["fresh_bytes"] = False

    def _flushing(self) -> None:
        job = self.job
        every = min(
            filter(None, (job.number("fsync"), job.number("fdatasync"), self._writes_until_a_close())), default=None
        )
        is_synchronous = "sync" in job.options and (
            job.options["sync"].value is None or job.text("sync") not in ("0", "none")
        )
        self.keys["durable"] = bool(every or is_synchronous or job.is_on("end_fsync") or job.is_on("fsync_on_close"))
        if every:
            self.keys["fsync_every"] = every
        if is_synchronous:
            self.keys["sync_writes"] = True
        if job.number("fdatasync") or (is_synchronous and job.options["sync"].value == "dsync"):
            self.notes.append(
                "iobench flushes a file's times along with its bytes, which fdatasync and dsync leave out."
            )

    def _writes_until_a_close(self) -> int:
        """For `fsync_on_close`. 0 where files are closed only at the end of a pass."""
        requests = self.requests
        is_in_turn = requests.open_files or requests.service.order == "sequential"
        if not (self.job.is_on("fsync_on_close") and is_in_turn):
            return 0
        is_regular = requests.operation == "write" and requests.smallest == requests.largest and requests.open_files < 2
        if not is_regular or len({part.length for part in self._parts}) != 1:
            raise self.job.options["fsync_on_close"].refusal(
                "It needs writes of one size to one file at a time. Use `fsync`"
            )
        return self._parts[0].length // requests.smallest

    def _new_files(self) -> None:
        job, before = self.job, self.files.existing
        if before and all(part.end <= before.size for part in self._parts):
            self.keys |= {} if before.is_written else {"lay_out": "reserved"}
        elif job.is_on("create_on_open"):
            self.keys["lay_out"] = "on-open"
        elif not job.is_on("overwrite"):
            self.keys["lay_out"] = "empty" if job.text("fallocate") in ("0", "none", "truncate") else "reserved"

    def _buffers(self) -> None:
        job = self.job
        if "huge" not in job.text("mem"):
            is_aligned = job.text("mem", "malloc") != "malloc" or job.number("mem_align")
            self.keys["buffers"] = "pages" if is_aligned else "malloc"
        if "cuda" in job.text("mem"):
            raise job.options["mem"].refusal()
        if not job.is_direct and self.requests.operation != "write" and job.text("fadvise_hint", "1") != "1":
            raise job.options["fadvise_hint"].refusal("It changes how the kernel reads ahead. Remove it")
        self.unneeded.append("fadvise_hint")
