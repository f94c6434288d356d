"""From one of fio's jobs to the keys of a `throughput` load."""

import re
from typing import Any

from iobench.base.errors import InputError
from iobench.base.section import nearest
from iobench.base.units import written_size
from iobench.config.recipes.fio import options
from iobench.config.recipes.fio.job import Job

_RW = {
    "read": ("read", "sequential"),
    "write": ("write", "sequential"),
    "randread": ("read", "random"),
    "randwrite": ("write", "random"),
    "rw": ("mixed", "sequential"),
    "readwrite": ("mixed", "sequential"),
    "randrw": ("mixed", "random"),
}
_SYNCHRONOUS = ("psync", "sync", "vsync", "pvsync", "pvsync2")
_ASYNCHRONOUS = ("libaio", "aio", "io_uring", "posixaio", "windowsaio")
_USUAL_BLOCK = 4096
_BETWEEN_FILES = re.compile(r"(?<!\\):")
# The option from which each key mostly follows, for the line in a message.
SOURCES = {
    "gpus": "numjobs",
    "concurrency": "iodepth",
    "object_size": "size",
    "request_size": "bs",
    "objects": "nrfiles",
    "duration": "runtime",
}


class JobLoad:
    """Raises InputError for an option that changes the load and has no counterpart."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.notes: list[str] = []
        # Of the options that it reads, those that made no difference here.
        self.unneeded: list[str] = []
        self.lacks_size: InputError | None = None
        self._refuse_unsupported()
        self.operation, access = self._direction()
        self.engine = job.text("ioengine", _SYNCHRONOUS[0])
        if self.engine not in _SYNCHRONOUS + _ASYNCHRONOUS:
            raise job.options["ioengine"].refusal(f"choose from {', '.join(_SYNCHRONOUS + _ASYNCHRONOUS)}")
        self.is_queued = self.engine in _ASYNCHRONOUS
        self.is_direct = job.is_on("direct") or not job.is_on("buffered", default=True)
        self.copies = job.count("numjobs")
        self.files = self._files()
        self.keys: dict[str, Any] = {"operation": self.operation, "moves": "blocks", "access": self._access(access)}
        self._mix()
        self._block = self._request_size()
        self._amounts()
        self._depth()
        self._pace()
        self._writing()
        self._caching()

    def _refuse_unsupported(self) -> None:
        for name, option in self.job.options.items():
            harmless = options.HARMLESS_VALUES.get(name)
            if name in options.UNSUPPORTED or (harmless and (not option.value or self.job.text(name) != harmless)):
                raise option.refusal()

    def _read_share(self) -> int:
        job = self.job
        name = "rwmixwrite" if "rwmixwrite" in job.options else "rwmixread"
        share = job.number(name, 50)
        if share > 100:
            raise job.options[name].error("it is a percentage, so at most 100")
        return 100 - share if name == "rwmixwrite" else share

    def _direction(self) -> tuple[str, str]:
        written = self.job.text("rw", "read")
        if written not in _RW:
            option = self.job.options["rw"]
            if "trim" in written or ":" in written:
                raise option.refusal(f"choose from {', '.join(_RW)}")
            raise option.error(f"fio has no such pattern; {nearest(written, _RW)}")
        operation, access = _RW[written]
        if operation == "mixed":
            operation = {100: "read", 0: "write"}.get(self._read_share(), operation)
        return operation, access

    def _access(self, access: str) -> str:
        # A block that comes twice by chance matters only to a page cache.
        if (
            access == "random"
            and self.job.is_on("norandommap")
            and (not self.is_direct or "bsrange" in self.job.options)
        ):
            return "uniform"
        self.unneeded.append("norandommap")
        return access

    def _mix(self) -> None:
        if self.operation == "mixed":
            self.keys["mix"] = {"read": f"{self._read_share()}%", "write": f"{100 - self._read_share()}%"}

    def _files(self) -> int:
        job = self.job
        named = job.options["filename"].value if "filename" in job.options else None
        files = len(_BETWEEN_FILES.split(named)) if named else job.count("nrfiles")
        if files > 1 and job.text("file_service_type", "roundrobin") != "roundrobin":
            raise job.options["file_service_type"].refusal("remove it, and requests go round the files")
        if 0 < job.number("openfiles") < files:
            raise job.options["openfiles"].refusal()
        self.unneeded += ["file_service_type", "openfiles"]
        return files

    @property
    def shared_name(self) -> str | None:
        """What jobs have in common whose requests go to the same files."""
        job = self.job
        if "offset_increment" in job.options and job.text("offset_increment") != "0":
            return None
        if "filename" in job.options:
            return job.options["filename"].value
        pattern = (job.options["filename_format"].value or "") if "filename_format" in job.options else "$jobnum"
        return None if "$jobnum" in pattern else pattern.replace("$jobname", job.name)

    def _for_its_direction(self, name: str) -> str:
        """fio takes one value for reads and one for writes, apart by a comma. Empty if there is none."""
        parts = [part.strip() for part in self.job.text(name).split(",")]
        of_reads, of_writes = parts[0], parts[min(1, len(parts) - 1)]
        if self.operation == "mixed" and of_reads != of_writes:
            raise self.job.options[name].refusal("give reads and writes the same value")
        return of_writes if self.operation == "write" else of_reads

    def _sizes(self, name: str) -> list[int]:
        text = self._for_its_direction(name)
        ends = [text] if name != "bsrange" or "(" in text else re.split(r"[-:]", text, maxsplit=1)
        sizes = sorted(self.job.size_in(name, end.strip()) for end in ends) if text else []
        if 0 in sizes:
            raise self.job.options[name].error("it must be more than zero")
        return sizes

    def _request_size(self) -> int:
        sizes = self._sizes("bsrange") or self._sizes("bs") or [_USUAL_BLOCK]
        if self._sizes("ba") not in ([], sizes[:1]):
            raise self.job.options["ba"].refusal("remove it, and requests begin at multiples of their size")
        smallest, most = written_size(sizes[0]), written_size(sizes[-1])
        self.keys["request_size"] = most if smallest == most else f"{smallest}-{most}"
        return sizes[0]

    def _bytes(self, name: str) -> int:
        """0 where it is missing, or is a share of a device."""
        return 0 if self.job.text(name).endswith("%") else self.job.number(name)

    def _amounts(self) -> None:
        job = self.job
        if re.search(r"\w[-:]\d", job.text("filesize")) and "(" not in job.text("filesize"):
            raise job.options["filesize"].refusal("give all files one size")
        size = self._bytes("size")
        file_size = (self._bytes("filesize") or size // self.files) // self._block * self._block
        if not file_size:
            self._explain_missing_size(size)
            self.laps = float(job.count("loops"))
            return
        self.keys["object_size"] = written_size(file_size)
        a_lap = self.files * file_size
        if job.text("io_size").endswith("%"):
            wanted = a_lap * job.size_in("io_size", job.text("io_size")[:-1]) / 100
        else:
            wanted = job.number("io_size") or min(size or a_lap, a_lap)
        if requests := job.number("number_ios"):
            if "bsrange" in job.options:
                raise job.options["number_ios"].refusal("give `io_size` instead")
            wanted = min(wanted, requests * self._block)
        self.laps = job.count("loops") * max(1, wanted // self._block) * self._block / a_lap
        self._check_offsets(a_lap)

    def _explain_missing_size(self, size: int) -> None:
        job = self.job
        if size or self._bytes("filesize"):
            raise InputError(f"{job.origin}: size: a file would be smaller than one request; raise it, or lower bs")
        self.lacks_size = InputError(
            f"{job.origin}: size: fio would take it from the device or file, at which iobench never looks; "
            "give one, as with --set fio.size=4g"
        )

    def _check_offsets(self, a_lap: int) -> None:
        job = self.job
        if "offset_increment" not in job.options or self.shared_name or "filename" not in job.options:
            self.unneeded.append("offset_increment")
        elif job.text("offset_increment").endswith("%") or job.number("offset_increment") >= a_lap:
            self.notes.append(
                "With offset_increment, each job has a part of one file. Here each has a file of its own."
            )
        else:
            raise job.options["offset_increment"].refusal("make it at least `size`, so that the jobs do not overlap")

    def _depth(self) -> None:
        job = self.job
        depth = job.count("iodepth")
        self.keys["concurrency"] = depth if self.is_queued else 1
        if depth > 1 and not self.is_queued:
            self.notes.append(
                f"The engine {self.engine} is synchronous, so a job has 1 request in flight, not {depth}."
            )
        if self.is_queued and 0 < job.number("iodepth_low") < depth:
            raise job.options["iodepth_low"].refusal()
        if self.engine == "posixaio" and depth > 1:
            self.notes.append(
                "With glibc, posixaio sends a file's requests one at a time. iobench keeps the full depth."
            )
        self.unneeded.append("iodepth_low")

    def _pace(self) -> None:
        for name, key in (("rate", "rate"), ("rate_iops", "requests_per_second")):
            text = self._for_its_direction(name)
            if text and (pace := self.job.size_in(name, text)):
                if self.operation == "mixed":
                    raise self.job.options[name].refusal("it caps reads and writes apart; use --set rate= for both")
                self.keys[key] = f"{written_size(pace)}/s" if name == "rate" and pace % 1024 == 0 else pace

    def _writing(self) -> None:
        job = self.job
        if self.operation == "read":
            self.unneeded += ["fsync", "fdatasync", "end_fsync", "fsync_on_close", "sync", "verify", "do_verify"]
            self.unneeded += ["overwrite", "fallocate", "create_on_open", "refill_buffers"]
            return
        if job.text("verify", "0") not in ("0", "none", "null") and job.is_on("do_verify", default=True):
            raise job.options["verify"].refusal("it reads all back after the writes; set do_verify=0")
        self.unneeded += ["verify", "do_verify"]
        every = min(filter(None, map(job.number, ("fsync", "fdatasync"))), default=None)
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
        if self.operation == "write":
            self._new_files()

    def _new_files(self) -> None:
        job = self.job
        if not job.is_on("overwrite"):
            is_reserved = job.text("fallocate", "native") not in ("0", "none", "truncate")
            self.keys["lay_out"] = "reserved" if is_reserved and not job.is_on("create_on_open") else "empty"
        if not job.is_on("refill_buffers"):
            self.keys["fresh_bytes"] = False

    def _caching(self) -> None:
        job = self.job
        self.keeps_cache = not job.is_on("invalidate", default=True) or job.is_on("pre_read")
        if "huge" not in job.text("mem"):
            is_aligned = job.text("mem", "malloc") != "malloc" or job.number("mem_align")
            self.keys["buffers"] = "pages" if is_aligned else "malloc"
        if "cuda" in job.text("mem"):
            raise job.options["mem"].refusal()
        if not self.is_direct and self.operation != "write" and job.text("fadvise_hint", "1") != "1":
            raise job.options["fadvise_hint"].refusal("it changes how the kernel reads ahead; remove it")
        self.unneeded.append("fadvise_hint")
