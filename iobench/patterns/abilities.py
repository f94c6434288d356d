"""What only some patterns can do. A pattern names its abilities as base classes, and whoever wants one asks for it.

They are not matched by their methods' names, since a plugin may have a key of any name.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.job.facts import RunsCode
from iobench.analysis.job.needs import Need
from iobench.engine.io.connection import Connection
from iobench.engine.io.target_spec import TargetSpec
from iobench.engine.shared_bytes import SharedBytes
from iobench.patterns.composite import members_of
from iobench.patterns.load_changes import JobShape, LoadChanges
from iobench.patterns.pattern import BasePattern, ObjectSet, Pattern
from iobench.results.workload import Workload


class Inspects(ABC):
    @abstractmethod
    async def inspect(self, connections: Mapping[str, Connection]) -> Self:
        """The pattern to run, after a look at existing data. It is called once, on the first host."""


class ReadsExistingData(Inspects):
    @abstractmethod
    def existing_data(self) -> ObjectSet | None:
        """What `inspect` found."""

    @abstractmethod
    def shared_bytes(self) -> SharedBytes | None:
        """The part of that which is too large for every process to have a copy."""


def data_read_by(pattern: Pattern) -> ObjectSet | None:
    """The objects of the "target" place that `run` reads."""
    existing = pattern.existing_data() if isinstance(pattern, ReadsExistingData) else None
    return existing or pattern.generated_data()


class FitsHosts(ABC):
    @abstractmethod
    def with_gpus_on_a_host(self, most: int) -> Self:
        """The pattern to run, once the hosts are known. It may raise InputError."""


class PrefersDirect(ABC):
    """Its "target" may have `direct` on by default. A run first tries whether the mount allows that."""

    @abstractmethod
    def is_direct_by_default(self) -> bool: ...

    @abstractmethod
    def with_direct(self, direct: bool) -> Self:
        """As if the user had set it."""


class LoadsModelFiles(ABC):
    @classmethod
    @abstractmethod
    def keys_for_files_at(cls, url: str, keys: Mapping[str, Any], target: TargetSpec | None) -> dict[str, Any]:
        """The keys to add where `model` names safetensors files. `target` is None if the pattern names none."""


class HasInputFiles(ABC):
    @abstractmethod
    def input_files(self) -> dict[str, Path]:
        """The files on this host that it cannot run without, by the keys that name them."""


def input_files_of(pattern: BasePattern) -> dict[str, Path]:
    return pattern.input_files() if isinstance(pattern, HasInputFiles) else {}


def functions_of(pattern: BasePattern) -> dict[str, str]:
    """The user's own, by their keys."""
    found = pattern.functions() if isinstance(pattern, RunsCode) else {}
    return found | {key: name for member in members_of(pattern) for key, name in functions_of(member.pattern).items()}


class Cautions(ABC):
    @abstractmethod
    def caution(self) -> str | None:
        """Why a clause that it meets may promise less than it seems to. It follows the name of a contract's test."""


class Variant(NamedTuple):
    """A probe: a short run of the same pattern. If it has data of its own, that is written for it."""

    # The change, as a finding quotes it.
    setting: str
    pattern: Pattern
    # The time to set aside for it.
    seconds: float
    # The place that it writes to, if it is not a run that reads the "target".
    writes_to: str | None = None
    # Where it runs on the run's own data: the seconds that the user's code takes to start, if it has any.
    set_up_time: float | None = None


class HasProbes(ABC):
    @abstractmethod
    def probe_variants(self, case: Case, change: Mapping[str, Any], rooms: Mapping[str, int]) -> dict[str, Variant]:
        """The probes that findings can ask for, by name. One tries `change`. `rooms` has each place's bytes a GPU."""


class NeedTest(NamedTuple):
    """A test of a contract, which holds the storage to a part of what the job needs."""

    title: str
    description: str
    # A pattern's keys, as a file has them.
    run: dict[str, Any]
    require: dict[str, str]


class StatesNeeds(ABC):
    """For `iobench needs --out`."""

    @abstractmethod
    def need_tests(self, keys: dict[str, Any], gpus: int, need: Need) -> list[NeedTest]:
        """For a trial on `gpus`. `keys` are this pattern's, as a file would have them."""


class HasLoader(ABC):
    """For `iobench explain`."""

    @abstractmethod
    def without_barrier(self, workload: Workload) -> Pattern:
        """The same requests with no compute, and no GPU waiting for another."""


class PlainLoad(ABC):
    """What a recipe of fio or warp becomes. `iobench explain` starts from one."""

    @abstractmethod
    def operations(self) -> set[str]:
        """Those that it is made of, such as "read"."""

    @abstractmethod
    def length(self) -> float | None:
        """The seconds that it measures for, where it ends by the clock."""

    @abstractmethod
    def changes_towards(self, job: JobShape, seconds: float) -> LoadChanges:
        """Each changed load is to last for so many seconds."""


def operations_of(pattern: BasePattern) -> set[str]:
    return pattern.operations() if isinstance(pattern, PlainLoad) else set()
