"""A pattern that is made of others. It has no `run`: each member has its own, with its own workers and result."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

from iobench.analysis.hooks import AnalysesMembers, AnalysisHooks
from iobench.patterns.pattern import BasePattern, Pattern, TargetUse


class Member(NamedTuple):
    # Members of one name run on the same hosts.
    name: str
    # It stands before the names of its metrics, and names its subfolder.
    scope: str
    pattern: Pattern
    # The seconds that it waits, once the others that run with it have begun.
    start: float = 0.0


class Composite(BasePattern, AnalysesMembers):
    # The key of the members' list. Each item has `name`, `run` and perhaps `set`.
    members_key: ClassVar[str]

    @abstractmethod
    def at_once(self) -> list[Member]:
        """Those that make up the run."""

    @abstractmethod
    def afterwards(self) -> list[Member]:
        """Those that then run alone, one after another, to be compared with."""

    def named_targets(self) -> dict[str, TargetUse]:
        return {
            f"{one.name}.{name}": use for one in self.at_once() for name, use in one.pattern.named_targets().items()
        }

    def hooks_of_member(self, scope: str) -> AnalysisHooks:
        return next(member.pattern for member in members_of(self) if member.scope == scope)


def members_of(pattern: BasePattern) -> list[Member]:
    return [*pattern.at_once(), *pattern.afterwards()] if isinstance(pattern, Composite) else []
