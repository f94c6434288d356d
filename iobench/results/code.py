"""What a result keeps of the user's own code, and the names under which its figures are measured."""

from dataclasses import dataclass, replace
from typing import Self

from iobench.results.measured.measurement import MAIN_PHASE, Flow, FlowTraffic, Measurement
from iobench.results.record import Record

# The sums of one activity. `of_purpose` gives their whole names.
# Seconds in the functions' calls.
IN_CALLS = "in_calls"
# The same without the wait for a run's first batch, and of those the seconds on a core and in the queue for one.
IN_STALLS, RUNNING, QUEUED = "in_stalls", "running", "queued"
# CPU seconds of all the code's processes, and the seconds that their threads waited for a file system.
CPU_TIME, IN_FILES = "cpu_time", "in_files"
# The lifetimes of the child processes that read, and the packets with data that were sent to an object store.
READER_SECONDS, PACKETS_SENT = "reader_seconds", "packets_sent"
# Series of the timeline: the seconds on a core, and in the queue for one, of a GPU's busiest process.
BUSIEST_RUNNING, BUSIEST_QUEUED = "code.running", "code.queued"
SAVED_BYTES, SAVES = "code.saved_bytes", "code.saves"
# The seconds until saves that went on in the background had returned, and their number.
STAGING_TIME, STAGINGS = "code.staging_time", "code.stagings"
SET_UP_TIME = "code.set_up_time"
# An empty span that marks the end of that time, where the code saves.
CODE_IS_READY = "code-is-ready"
# The seconds that the imitation's GPUs computed, and that they stepped.
IMITATION_COMPUTE, IMITATION_TIME = "imitation.compute", "imitation.time"


def of_purpose(name: str, purpose: str) -> str:
    """`purpose` is an activity and its place, with `/` between them."""
    return f"code.{name}/{purpose}"


def declared(argument: str) -> str:
    """The sum that is above 0 if the loader's function takes this argument."""
    return f"code.declares/{argument}"


class UsedCode(Record):
    file: str
    """The name of the file that --code gave. Its text is not kept."""
    sha256: str
    """The hash of that file."""
    versions: dict[str, str]
    """Those of its Python, and of the libraries that it imported."""


@dataclass(frozen=True)
class CodeFacts:
    """Where the user's functions do a part of the work. Their bytes are counted, and their requests are not seen."""

    # The GPUs that run them, from the first on.
    gpus: int
    # True where they stand for the loader, or for the load of a model.
    reads: bool = False
    saves: bool = False
    # The rest is known only after the run. These are the bytes of one GPU's step, and of one save of all GPUs.
    batch_bytes: float = 0.0
    saved_bytes: int = 0
    # None where saves block.
    staging_time: float | None = None
    imitation_error: float | None = None

    def measured_in(self, found: Measurement) -> Self:
        def mean(total: str, count: str) -> float | None:
            return found.sum_of(total) / found.sum_of(count) if found.sum_of(count) else None

        imitated = mean(IMITATION_COMPUTE, IMITATION_TIME)
        compute = sum(times.compute for times in found.steps.values())
        waiting = sum(times.waiting for times in found.steps.values())
        reads = found.traffic.get(Flow("read", MAIN_PHASE, "target"), FlowTraffic()).by_gpu
        fetched = sum(tally.bytes for gpu, tally in reads.items() if gpu < self.gpus)
        return replace(
            self,
            batch_bytes=fetched / (self.gpus * found.step_count) if self.reads and found.step_count else 0.0,
            saved_bytes=round(mean(SAVED_BYTES, SAVES) or 0),
            staging_time=mean(STAGING_TIME, STAGINGS),
            imitation_error=imitated - compute / (compute + waiting) if imitated and compute else None,
        )
