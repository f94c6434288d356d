"""What every tool's recipe becomes: groups that run one after another, each a `throughput` pattern."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

from iobench.base.errors import InputError
from iobench.base.section import plain_key
from iobench.base.urls import scheme_of
from iobench.config import overrides
from iobench.config.document import Text, YamlDocument, shown_key


class Option(NamedTuple):
    """One of the tool's own settings."""

    name: str
    # None where it stands alone.
    value: str | None
    # Its file and line, or its flag.
    origin: str

    def error(self, message: str) -> InputError:
        return InputError(f"{self.origin}: {shown_key(self.name)}: {message}")

    def refusal(self, fix: str = "Remove it to run the rest") -> InputError:
        return self.error(f"this changes the load in a way that iobench does not support. {fix}")


@dataclass
class Group:
    """What runs at the same time."""

    name: str
    pattern: YamlDocument
    notes: list[str]
    # `objects` follows from this, once the number of GPUs is final.
    objects_a_gpu: int | None = None
    # For the target, if that turns out to be a folder.
    folder_keys: dict[str, Any] = field(default_factory=dict)
    # By key: why the recipe cannot say it, unless a setting does.
    lacks: dict[str, InputError] = field(default_factory=dict)

    def complete(self, given: Iterable[str]) -> None:
        """After the overrides. `given` has their dotted keys, which win over the recipe."""
        data, keys = self.pattern.data, set(map(plain_key, given))
        for key, error in self.lacks.items():
            if key not in keys:
                raise error
        teams = overrides.get(data, "teams")
        for team in teams if isinstance(teams, list) and "teams" not in keys else ():
            for key in (keys - {"gpus"}) & team.keys():
                del team[key]
        gpus = overrides.get(data, "gpus")
        if self.objects_a_gpu and "objects" not in keys and str(gpus).isdecimal():
            data["objects"] = self.objects_a_gpu * int(gpus)
        self._set_folder_keys(keys)

    def _set_folder_keys(self, given: set[str]) -> None:
        data = self.pattern.data
        target = overrides.get(data, "target")
        url = overrides.get(target, "url") if isinstance(target, dict) else target
        if url is not None and scheme_of(str(url)) != "file":
            if any(self.folder_keys.values()):
                self.notes.append("The target is no folder, so the recipe's engine and O_DIRECT do not apply.")
            return
        for key, value in self.folder_keys.items():
            depends_on_client = key == "queue_buffered" and "target.client" in given
            if f"target.{key}" not in given and not depends_on_client:
                overrides.set_value(self.pattern, f"target.{key}", value, self.pattern.name)


class Recipe(ABC):
    # The name of its command, which also begins the settings of its own options, as in `--set fio.size=1g`.
    tool: ClassVar[str]

    def __init__(self, name: str) -> None:
        self.name = name

    @classmethod
    @abstractmethod
    def claims(cls, text: Text) -> bool: ...

    @classmethod
    @abstractmethod
    def of_file(cls, text: Text) -> Self: ...

    @classmethod
    @abstractmethod
    def of_command(cls, arguments: Sequence[str]) -> Self: ...

    @abstractmethod
    def groups(self, changes: Sequence[Option]) -> list[Group]:
        """`changes` replace the recipe's own options."""

    def listed(self, kinds: Mapping[str, Iterable[str]]) -> list[str]:
        """A note for each kind of option that was left out. Only names are shown, since values may be secrets."""
        return [f"{what}: {', '.join(names)}." for what, found in kinds.items() if (names := sorted(set(found)))]


IGNORED = "These options do not change the load, and are ignored"
NEVER_USED = "All I/O goes into iobench's own folder under --target, so these are never used"


def names_in(text: str) -> frozenset[str]:
    return frozenset(text.split())
