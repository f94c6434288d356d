"""Gives a summary that iobench 0.1 wrote the keys that later versions added. The file itself is never changed."""

from dataclasses import fields, replace
from typing import Any

from iobench.results.measured.measurement import MAIN_PHASE, Role
from iobench.results.summary import ContractSummary, MeasuredSummary, Summary, medians_by_test
from iobench.results.workload import Loader, Saving, Tier, Workload

_ROLES_OF_SAVES = {role.value: role for role in (Role.BLOCKED, Role.SAVE, Role.DRAIN, Role.RESTORE)}


def is_from_first_release(stored: dict[str, Any]) -> bool:
    return "definitions" not in stored


def migrate(summary: Summary) -> None:
    """Raises KeyError or TypeError if `facts` is not as that version wrote it."""
    if isinstance(summary, ContractSummary):
        summary.metrics = medians_by_test(summary.tests)
    if isinstance(summary, MeasuredSummary):
        summary.workload = _workload(summary.facts)
        summary.analysis = "whole"
        summary.spans = [replace(span, role=_role(span.name, summary)) for span in summary.spans]


def _workload(facts: dict[str, Any]) -> Workload:
    """That version described a workload only by these keys."""
    loader = saving = None
    if facts.get("readers"):
        loader = Loader(**{field.name: facts[field.name] for field in fields(Loader) if field.name in facts})
    if facts.get("tiers"):
        staging_time = facts["staging_time"] if facts["mode"] == "async" else None
        saving = Saving(tuple(Tier(**tier) for tier in facts["tiers"]), facts["scale"], staging_time)
    in_flight = facts.get("readers") or facts.get("concurrency")
    return Workload(loader, saving, in_flight, facts.get("profiled_time"), facts.get("think_time"))


def _role(name: str, summary: MeasuredSummary) -> Role:
    if name == MAIN_PHASE:
        return Role.MAIN
    if f"phase.{name}.time" in summary.metrics:
        return Role.NAMED
    return _ROLES_OF_SAVES.get(name, Role.PART)
