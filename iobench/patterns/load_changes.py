"""What `iobench explain` asks of a recipe's pattern: the way from its load to a job's."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from iobench.engine.io.target_spec import TargetSpec
from iobench.patterns.pattern import Pattern


class JobShape(NamedTuple):
    """How a job's run used the storage."""

    # "read" or "write".
    operation: str
    gpus: int
    hosts: int | None
    # The most for one GPU.
    in_flight: int
    # The mean.
    request_size: int
    is_random: bool
    # The bytes that it had on the storage.
    stored: int
    target: TargetSpec


class LoadChange(NamedTuple):
    name: str
    title: str
    # Makes the change, and says what it was. None where the load is like the job's already.
    make: Callable[[], str | None]


class LoadChanges(ABC):
    @abstractmethod
    def changes(self) -> list[LoadChange]:
        """To be made in this order."""

    @abstractmethod
    def pattern(self, expected_rate: float) -> Pattern:
        """The load with the changes so far. Each call gives it data of its own, enough for that rate."""

    @abstractmethod
    def ran_out(self, seconds: float, moved: float) -> bool:
        """Whether such a run ended too early for lack of data, and could be given more."""
