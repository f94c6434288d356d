"""What a task asks of its workers."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

from iobench.base.users_code import UsersCode
from iobench.engine.gpu import Gpu
from iobench.engine.io.target_spec import TargetSpec


class Address(NamedTuple):
    """A place, as a worker needs to know it."""

    target: TargetSpec
    folder: str
    writable: bool
    cache_folder: str | None = None


@dataclass(frozen=True)
class Assignment:
    work: Callable[[Gpu], Awaitable[None]]
    places: dict[str, Address]
    run_id: str
    seed: int = 0
    verify: str = "none"
    evict: bool = True
    # Set for a probe. It ends then at the latest, and a failed request ends the probe but not the run.
    time_limit: float | None = None
    users_code: UsersCode | None = None
