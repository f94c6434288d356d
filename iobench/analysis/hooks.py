"""The hooks through which a workload says what its measurement means. All are optional."""

from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum, auto
from typing import ClassVar, TypeVar

from iobench.analysis.diagnosis.case import Case, Finding
from iobench.analysis.run import Run
from iobench.results.document import ReportSection
from iobench.results.metric import Metric

Rule = Callable[[Case], Finding | None]
R = TypeVar("R", bound=Callable[..., Finding | list[Finding] | None])


class Turn(IntEnum):
    """When a rule runs. Each can claim only time that none before it has, so the more specific causes come first."""

    CLIENT = auto()
    NO_ANSWERS = auto()
    SOME_ENDPOINTS = auto()
    REFUSED_REQUESTS = auto()
    PATTERN = auto()
    OUTSIDE_STORAGE = auto()
    OWN_NETWORK = auto()
    SOME_OBJECTS = auto()
    SOME_GPUS = auto()
    SOME_OF_THE_TIME = auto()
    SOME_OPERATIONS = auto()
    SOME_REQUESTS = auto()
    RESTARTS = auto()
    ALL_REQUESTS = auto()
    SAVES = auto()
    CACHES = auto()
    TOO_SHORT = auto()
    WHAT_IS_LEFT = auto()


# Rules in these turns can make a clause inconclusive.
DOUBTING_TURNS = (Turn.CLIENT, Turn.OWN_NETWORK, Turn.CACHES, Turn.TOO_SHORT)


def in_turn(turn: Turn) -> Callable[[R], R]:
    """Marks a function as a rule with this turn."""

    def mark(rule: R) -> R:
        vars(rule)["turn"] = turn
        return rule

    return mark


def turn_of(rule: Rule) -> Turn:
    return getattr(rule, "turn", Turn.PATTERN)


class AnalysisHooks:
    # By name, each metric that `own_metrics` may give.
    metric_definitions: ClassVar[Mapping[str, Metric]] = {}

    def own_metrics(self, run: Run) -> Mapping[str, float]:
        """Metrics to add to the general ones, which `run.metrics` already holds."""
        return {}

    def own_rules(self) -> Sequence[Rule]:
        """Functions that each take a case, and give a finding or None."""
        return ()

    def own_sections(self, run: Run) -> Sequence[ReportSection]:
        """Sections to add to the report."""
        return ()

    def own_advice(self, finding: Finding, case: Case) -> Finding:
        """Internal. A general rule's finding in this workload's own terms, with its remedy and probes."""
        return finding

    def own_changes(self, case: Case) -> None:
        """Internal. Once all findings are named, give a `change` to those whose remedy is a setting."""

    def own_headline(self, run: Run, general: list[str]) -> list[str]:
        """Internal. The sentences that the report opens with."""
        return general

    def hooks_of_member(self, scope: str) -> "AnalysisHooks":
        """Internal. Where the pattern is made of others: that of one of them."""
        return AnalysisHooks()

    def rules_for_member(self, scope: str, whole: Run) -> Sequence[Rule]:
        """Internal. Rules that run on one member's case before its own, and may look at the other members."""
        return ()
