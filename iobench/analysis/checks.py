"""Judges requirements. A clause is inconclusive where the measurement cannot carry its verdict."""

import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from statistics import median
from typing import Any, NamedTuple

from iobench.analysis.catalogue import METRICS, PERCENTILES, TIER_METRICS, Metric, format_metric, metric_named
from iobench.core.section import nearest, plain_key

Check = dict[str, Any]
_RELATIONS = {">=": operator.ge, "<=": operator.le, "==": operator.eq, ">": operator.gt, "<": operator.lt}
_SPELLINGS = {"≥": ">=", "≤": "<=", "=>": ">=", "=<": "<=", "=": "=="}
_FEWEST_FOR_ANY_PERCENTILE = 10


class Requirement(NamedTuple):
    name: str
    metric: Metric
    text: str
    relation: str
    limit: float

    def holds(self, value: float) -> bool:
        return bool(_RELATIONS[self.relation](value, self.limit))


def parse_requirement(name: str, text: object, tiers: Iterable[str] | None = None) -> Requirement:
    """Raises ValueError for an unknown metric or a wrong unit. `tiers`, if given, are the only ones allowed."""
    parts = name.strip().split(".")
    keeps_spelling = len(parts) == 3 and parts[0].lower() in ("tier", "phase")
    name = ".".join(part if keeps_spelling and at == 1 else plain_key(part) for at, part in enumerate(parts))
    known = [*METRICS, *(f"tier.{tier}.{key}" for tier in tiers or () for key in TIER_METRICS)]
    metric = metric_named(name)
    if metric is None or (tiers is not None and name.startswith("tier.") and name not in known):
        advice = nearest(name, known)
        raise ValueError(f"unknown metric; {advice if advice.endswith('?') else 'docs/method.md lists them all'}")
    match = re.fullmatch(r"\s*(>=|<=|==|=>|=<|[><=≥≤])\s*(.+?)\s*", str(text))
    if not match:
        wrong = "there is no condition" if text is None else f"'{text}' is no condition"
        raise ValueError(f'{wrong}; write it in quotes, as in ">= 90%" or "<= 200ms"')
    relation = _SPELLINGS.get(match[1], match[1])
    return Requirement(name, metric, f"{relation} {match[2]}", relation, metric.unit.parse(match[2]))


def _too_few_requests(name: str, metrics: Mapping[str, float]) -> str | None:
    match = re.fullmatch(r"(.*[._])(?:latency|first_byte)_(p\d+)", name)
    if not match or (requests := metrics.get(f"{match[1]}requests")) is None:
        return None
    needed = max(_FEWEST_FOR_ANY_PERCENTILE, round(1 / (1 - PERCENTILES[match[2]])))
    return f"a {match[2]} needs {needed:,} requests, and there were {requests:,.0f}" if requests < needed else None


def _doubt(requirement: Requirement, holds: bool, summary: Mapping[str, Any]) -> str | None:
    if summary["status"] != "complete":
        return f"the run did not finish ({summary['status']})"
    if few := _too_few_requests(requirement.name, summary["metrics"]):
        return few
    if not requirement.metric.better or requirement.name.startswith("requests."):
        return None
    for finding in summary["findings"]:
        worst = finding.get("worst_case", {}).get(requirement.name)
        if holds and worst is not None and not requirement.holds(worst):
            return f"the run was too short, and a long one would give about {format_metric(requirement.name, worst)}"
        covered = any(
            re.match(rf"(cold\.|warm\.)?{re.escape(start)}", requirement.name) for start in finding.get("doubts", ())
        )
        if covered and finding["id"] == "client-bound" and not holds:
            return "iobench itself was the limit, so the storage may be faster"
        if covered and finding["id"] == "page-cache" and holds:
            return "RAM served the reads, so the storage may be slower"
    return None


def judge(requirement: Requirement, summary: Mapping[str, Any]) -> Check:
    value = summary["metrics"].get(requirement.name)
    check = {"metric": requirement.name, "require": requirement.text, "value": value}
    if value is None:
        reason = (
            "this run does not measure it" if summary["status"] == "complete" else _doubt(requirement, False, summary)
        )
        return check | {"verdict": "inconclusive", "reason": reason}
    holds = requirement.holds(value)
    if reason := _doubt(requirement, holds, summary):
        return check | {"verdict": "inconclusive", "reason": reason}
    return check | {"verdict": "pass" if holds else "fail", "reason": None}


def judge_repeats(requirement: Requirement, summaries: Sequence[Mapping[str, Any]]) -> Check:
    """One verdict for repeated runs. Its value is their median."""
    checks = [judge(requirement, summary) for summary in summaries]
    values = [check["value"] for check in checks if check["value"] is not None]
    verdicts = {check["verdict"] for check in checks}
    if not checks:
        verdict, reason = "inconclusive", "the test did not run"
    elif {"pass", "fail"} <= verdicts:
        verdict, reason = "inconclusive", "the repeats fall on both sides of the limit"
    else:
        doubtful = next((check for check in checks if check["verdict"] == "inconclusive"), checks[0])
        verdict, reason = doubtful["verdict"], doubtful["reason"]
    return {
        "metric": requirement.name,
        "require": requirement.text,
        "value": median(values) if values else None,
        "values": values,
        "verdict": verdict,
        "reason": reason,
    }
