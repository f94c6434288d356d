"""The checks, and how their outcomes get from the GPUs into the measurement."""

from enum import StrEnum
from typing import NamedTuple

from iobench.analysis.run import Run
from iobench.engine.gpu import Gpu


class ConsistencyCheck(StrEnum):
    WRITE = "Read after a write"
    LISTED = "Listing after a write"
    OVERWRITE = "Read after an overwrite"
    IN_PLACE = "Read after a write in place"
    DELETE = "Read after a delete"
    UNLISTED = "Listing after a delete"
    CREATE = "Exclusive create"
    MKDIR = "Exclusive mkdir"
    RENAME = "Atomic rename"
    FLOCK = "Locks (flock)"
    FCNTL = "Locks (fcntl)"


ONLY_ON_FOLDERS = (
    ConsistencyCheck.IN_PLACE,
    ConsistencyCheck.CREATE,
    ConsistencyCheck.MKDIR,
    ConsistencyCheck.RENAME,
    ConsistencyCheck.FLOCK,
    ConsistencyCheck.FCNTL,
)


class Outcome(NamedTuple):
    tries: int
    violations: int
    # The longest that a change stayed unseen.
    delay: float
    # Of the worst violation.
    example: str
    # Why the storage does not offer it, if it does not.
    refusal: str


def book_pass(gpu: Gpu, check: ConsistencyCheck) -> None:
    gpu.book(f"tries/{check.name}", 1)


def book_violation(gpu: Gpu, check: ConsistencyCheck, example: str, delay: float = 0.0) -> None:
    gpu.book(f"tries/{check.name}", 1)
    gpu.book(f"violations/{check.name}", 1)
    gpu.book_worst(f"violations/{check.name}", delay, example)


def book_refusal(gpu: Gpu, check: ConsistencyCheck, reason: str) -> None:
    gpu.book_worst(f"refusals/{check.name}", 0.0, reason)


def outcome_of(run: Run, check: ConsistencyCheck) -> Outcome:
    found = run.measurement
    tries, violations = (round(found.sum_of(f"{what}/{check.name}")) for what in ("tries", "violations"))
    delay, example = found.worst.get(f"violations/{check.name}", (0.0, ""))
    return Outcome(tries, violations, delay, example, found.worst.get(f"refusals/{check.name}", (0.0, ""))[1])
