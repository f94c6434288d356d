"""Which part of its files a job goes through, and how much it moves there. The sums are those of fio 3.33."""

from typing import NamedTuple

from iobench.base.errors import InputError
from iobench.base.units import ceil_div
from iobench.config.recipes.fio.files import JobFiles
from iobench.config.recipes.fio.job import Job
from iobench.config.recipes.fio.requests import Requests
from iobench.patterns.pattern import MOST_GPUS

# fio ends a pass at `size` only by counting the requests that were queued, and these engines queue none.
_END_AT_ONCE = ("psync", "sync", "pvsync", "pvsync2")


class Part(NamedTuple):
    """What one copy of a job does in each of its files."""

    offset: int
    # In whole blocks.
    length: int
    laps: float
    # The size to which fio extends the file.
    end: int


class Amounts:
    def __init__(self, job: Job, files: JobFiles, requests: Requests, reads_back: bool) -> None:
        self._job, self._files, self._requests, self._reads_back = job, files, requests, reads_back
        self._block = requests.smallest
        self._existing = files.existing.size if files.existing else 0
        if job.is_a_range("filesize") and "(" not in job.text("filesize"):
            raise job.options["filesize"].refusal("Give all files one size")
        self._size, self._file_size = job.unless_a_share("size"), job.number("filesize")
        self.is_known = bool(self._size or self._file_size or self._existing)

    def parts(self) -> list[Part]:
        """One for each copy of the job, or just one where they are all the same."""
        job = self._job
        are_apart = job.unless_a_share("offset_increment") or job.percentage("offset_increment")
        copies = min(job.count("numjobs"), MOST_GPUS) if are_apart else 1
        found = [self._part(self._offset(copy)) for copy in range(copies)]
        return found if len({part.length for part in found}) == 1 else list(map(self._as_far_as_it_gets, found))

    def _offset(self, copy: int) -> int:
        job = self._job
        offset = self._bytes_into_a_file("offset") + copy * self._bytes_into_a_file("offset_increment")
        if not (job.percentage("offset") or job.percentage("offset_increment")):
            return offset
        alignment = job.number("offset_align") or self._block
        return ceil_div(offset, alignment) * alignment

    def _bytes_into_a_file(self, name: str) -> int:
        percentage = self._job.percentage(name)
        if percentage and not self._existing:
            raise self._job.options[name].error(
                "fio takes this share of the file that it finds, at which iobench never looks. Give it in bytes"
            )
        return self._existing * percentage // 100 if percentage else self._job.unless_a_share(name)

    def _region(self, offset: int) -> int:
        """The bytes of each file that requests may go to."""
        job = self._job
        if self._size and not self._file_size:
            return self._size // self._files.count
        whole = self._file_size or self._existing
        if offset >= whole:
            option = job.options["offset_increment" if self._offset(0) < whole else "offset"]
            raise option.error("a job would begin beyond the end of its file. Lower it, or raise `filesize`")
        if job.percentage("size") in (0, 100):
            return whole - offset
        return min(whole * job.percentage("size") // 100, whole - offset) // self._block * self._block

    def _part(self, offset: int) -> Part:
        region, block = self._region(offset), self._block
        blocks = region // block
        for name in ("offset", "offset_increment"):
            if self._job.percentage(name) and offset + region > self._existing and self._requests.largest > block:
                raise self._job.options[name].refusal("The share moves as fio extends the file. Give it in bytes")
        if self._requests.is_one_stream and offset + (blocks + 1) * block <= self._existing:
            # The last request only has to begin within the region, and to end within the file.
            blocks = ceil_div(region, block)
        if not blocks:
            raise InputError(f"{self._job.origin}: size: a file is smaller than one request. Raise it, or lower bs")
        a_lap = blocks * self._files.count
        return Part(offset, blocks * block, self._blocks_moved(region, a_lap) / a_lap, offset + region)

    def _blocks_moved(self, region: int, a_lap: int) -> int:
        """fio makes one pass for each of `loops`, and further ones while `io_size` is not reached."""
        job, block, loops = self._job, self._block, self._job.count("loops")
        size = region * (job.percentage("io_size") or 100) // 100 * self._files.count
        size = min(self._size or size, size)
        io_size = job.unless_a_share("io_size")
        if size < block:
            raise InputError(f"{job.origin}: size: the job would move less than one request. Raise it, or lower bs")
        a_pass = most = ceil_div((io_size or size) * loops, block)
        if self._job.text("ioengine", "psync") not in _END_AT_ONCE:
            a_pass = ceil_div(max(size, io_size) if self._requests.writes_at_random else size, block)
        if not self._requests.repeats:
            a_pass = min(a_pass, self._requests.until_files_run_out(a_lap))
        counted_a_pass = a_pass * block * (2 if self._reads_back else 1)
        passes = max(loops, (io_size - self._requests.largest) // counted_a_pass + 1)
        blocks = min(passes * a_pass, most)
        if self._reads_back and self._requests.operation == "mixed" and io_size > size:
            raise job.options["io_size"].refusal("Beside `verify`, it counts reads by chance. Give `loops` instead")
        return min(blocks, self._most_requests(a_pass) or blocks)

    def _most_requests(self, a_pass: int) -> int:
        job = self._job
        most = job.number("number_ios") * job.count("loops")
        if most and self._requests.largest > self._block:
            raise job.options["number_ios"].refusal("Give `io_size` instead")
        if most > a_pass and self._reads_back:
            raise job.options["number_ios"].refusal("Beside `verify`, it counts reads too. Give `loops` instead")
        return most

    def _as_far_as_it_gets(self, part: Part) -> Part:
        """Copies that each read a stretch and stop are alike, however far their regions go on."""
        if part.laps >= 1 or self._job.is_endless or self._files.count > 1 or self._requests.access != "sequential":
            return part
        return part._replace(length=round(part.laps * part.length), laps=1.0)
