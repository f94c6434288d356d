"""A job's requests: their direction, their sizes, and the order of their blocks and files."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from iobench.base.section import nearest
from iobench.base.units import ceil_div, written_size
from iobench.config.recipes.fio.job import Job
from iobench.patterns.throughput.distributions import FileService, Skew

_RW = {
    "read": ("read", "sequential"),
    "write": ("write", "sequential"),
    "randread": ("read", "random"),
    "randwrite": ("write", "random"),
    "rw": ("mixed", "sequential"),
    "readwrite": ("mixed", "sequential"),
    "randrw": ("mixed", "random"),
}
_USUAL_BLOCK = 4096
# fio's numbers for a curve that is given none.
_USUAL_CURVES = {"zipf": "zipf:1.1", "pareto": "pareto:0.2", "normal": "normal:0"}


class Requests:
    def __init__(self, job: Job, files: int) -> None:
        self._job = job
        self.operation, order = self._direction()
        self.keys: dict[str, Any] = {"operation": self.operation, "moves": "blocks", "access": order}
        if self.operation == "mixed":
            self.keys["mix"] = {"read": f"{self._read_share()}%", "write": f"{100 - self._read_share()}%"}
        self.smallest, self.largest = self._request_sizes()
        self.service = self._file_service(files)
        self.open_files = job.number("openfiles") if 0 < job.number("openfiles") < files else 0
        if self.open_files:
            self.keys["open_files"] = self.open_files
        self.keys["access"] = self.access = "uniform" if order == "random" and self._draws_freely() else order
        self._check_files_end()

    @property
    def repeats(self) -> bool:
        return self.access == "uniform" or self.service.is_skewed

    @property
    def writes_at_random(self) -> bool:
        return self.access == "uniform" and self.operation != "read"

    def until_files_run_out(self, blocks: int) -> int:
        """In sequence, a mix goes on until its reads or its writes have had all blocks."""
        if self.operation != "mixed" or self.access != "sequential":
            return blocks
        return ceil_div(100 * blocks, max(self._read_share(), 100 - self._read_share()))

    @property
    def is_one_stream(self) -> bool:
        return self.access == "sequential" and self.smallest == self.largest

    def for_its_direction(self, name: str) -> str:
        """fio takes one value for reads and one for writes, apart by a comma. Empty if there is none."""
        parts = [part.strip() for part in self._job.text(name).split(",")]
        of_reads, of_writes = parts[0], parts[min(1, len(parts) - 1)]
        if self.operation == "mixed" and of_reads != of_writes:
            raise self._job.options[name].refusal("Give reads and writes the same value")
        return of_writes if self.operation == "write" else of_reads

    def _read_share(self) -> int:
        job = self._job
        name = "rwmixwrite" if "rwmixwrite" in job.options else "rwmixread"
        share = job.number(name, 50)
        if share > 100:
            raise job.options[name].error("it is a percentage, so at most 100")
        return 100 - share if name == "rwmixwrite" else share

    def _direction(self) -> tuple[str, str]:
        written = self._job.text("rw", "read")
        if written not in _RW:
            option = self._job.options["rw"]
            if "trim" in written or ":" in written:
                raise option.refusal(f"Choose from {', '.join(_RW)}")
            raise option.error(f"fio has no such pattern. {nearest(written, _RW)}")
        operation, order = _RW[written]
        if operation == "mixed":
            operation = {100: "read", 0: "write"}.get(self._read_share(), operation)
        return operation, order

    def _size(self, name: str, text: str) -> int:
        if not (size := self._job.size_in(name, text.strip())):
            raise self._job.options[name].error("it must be more than zero")
        return size

    def _sizes(self, name: str) -> list[int]:
        text = self.for_its_direction(name)
        ends = [text] if name != "bsrange" or "(" in text else re.split(r"[-:]", text, maxsplit=1)
        return sorted(self._size(name, end) for end in ends) if text else []

    def _size_shares(self) -> Counter[int]:
        """Sizes without a percentage share what is left, and what is still left goes to the last most common."""
        job, text = self._job, self.for_its_direction("bssplit")
        entries = [entry.partition("/") for entry in text.split(":") if entry]
        sizes = [self._size("bssplit", size) for size, _, _ in entries]
        given = [job.size_in("bssplit", share.rstrip("%") or "0") for _, _, share in entries]
        if sum(given) > 100:
            raise job.options["bssplit"].error("the percentages add up to more than 100. Lower them")
        shares = Counter[int]()
        for size, share in zip(sizes, given, strict=True):
            shares[size // min(sizes) * min(sizes)] += share or (100 - sum(given)) // given.count(0)
        if shares:
            shares[max(reversed(shares), key=shares.__getitem__)] += 100 - shares.total()
        if 0 in shares.values():
            raise job.options["bssplit"].error("no share is left for one of the sizes. Remove that one")
        return shares

    def _request_sizes(self) -> tuple[int, int]:
        shares = self._size_shares()
        sizes = sorted(shares) or self._sizes("bsrange") or self._sizes("bs") or [_USUAL_BLOCK]
        if sizes[-1] % sizes[0]:
            raise self._job.options["bsrange"].refusal("Make its larger size a multiple of the smaller")
        if self._sizes("ba") not in ([], sizes[:1]):
            raise self._job.options["ba"].refusal("Remove it, and requests begin at multiples of their size")
        smallest, largest = written_size(sizes[0]), written_size(sizes[-1])
        if len(shares) > 1:
            self.keys["bssplit"] = ":".join(f"{written_size(size)}/{shares[size]}" for size in sizes)
        else:
            self.keys["request_size"] = largest if smallest == largest else f"{smallest}-{largest}"
        return sizes[0], sizes[-1]

    def _carry_choice(self, name: str, text: str, check: Callable[[str], object]) -> str:
        text = text.replace("gauss", "normal")
        self.keys[name] = text = _USUAL_CURVES.get(text, text)
        try:
            check(text)
        except ValueError as error:
            raise self._job.options[name].refusal(f"The cause: {error}") from None
        return text

    def _file_service(self, files: int) -> FileService:
        text = self._job.text("file_service_type", "roundrobin")
        if files == 1 and text.startswith(("sequential", "roundrobin", "random")):
            return FileService("roundrobin")
        # A count changes nothing where a file is gone through to its end.
        text = "sequential" if text.startswith("sequential:") else text
        if text != "roundrobin":
            text = self._carry_choice("file_service_type", text, FileService.of)
        return FileService.of(text)

    def _draws_freely(self) -> bool:
        """Whether a block may come twice before each has come once."""
        job = self._job
        if (skew := self.for_its_direction("random_distribution")) not in ("", "random"):
            self._carry_choice("random_distribution", skew, Skew)
            return True
        # That generator comes to each block once, even without a map.
        return job.is_on("norandommap") and job.text("random_generator") != "lfsr"

    def _check_files_end(self) -> None:
        if self.repeats and (self.open_files or self.service.order == "sequential"):
            option = self._job.options["openfiles" if self.open_files else "file_service_type"]
            raise option.refusal("A job that repeats blocks would never leave its first files. Remove it")
