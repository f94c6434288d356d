"""Judges requirements. A clause is inconclusive where the measurement cannot carry its verdict."""

import operator
import re
from collections.abc import Collection, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from iobench.analysis.diagnosis.kinds import (
    ClientBound,
    HostLink,
    ImitationOff,
    OneHost,
    PageCache,
    TooShort,
    Unaligned,
    UnseenCache,
)
from iobench.analysis.metrics.catalogue import ANY_PLACE, COLD, PERCENTILES, WARM, Catalogue, without_warmth
from iobench.base.section import nearest, plain_key
from iobench.results.metric import Metric
from iobench.results.parts import Check, ReportedFinding, Verdict
from iobench.results.summary import MeasuredSummary, RunSummary, Summary

_RELATIONS = {">=": operator.ge, "<=": operator.le, "==": operator.eq, ">": operator.gt, "<": operator.lt}
_SPELLINGS = {"≥": ">=", "≤": "<=", "=>": ">=", "=<": "<=", "=": "=="}
_FEWEST_FOR_ANY_PERCENTILE = 10
# These could only have risen, had a run gone on.
_ONLY_RISING = re.compile(r"requests\.\w+|(read|write)\.(bytes|requests|latency_max)")
_OF_ONE_REQUEST = re.compile(r"latency_|first_byte_")
_FOLLOWS_FROM_TIMES = re.compile(r"^(gpu|job)\.|_stall$")
_OF_REQUESTS = re.compile(r"requests|latency_|first_byte_")
_ERRORS = "requests.errors"


class Requirement(NamedTuple):
    name: str
    metric: Metric
    text: str
    relation: str
    limit: float

    def holds(self, value: float) -> bool:
        return bool(_RELATIONS[self.relation](value, self.limit))

    @property
    def is_of_speed(self) -> bool:
        return self.metric.better is not None and not self.name.startswith("requests.")

    @property
    def depends_on_size(self) -> bool:
        """Whether fewer bytes make it look better: any time but a single request's, and what follows from one."""
        is_a_time = self.metric.unit == "seconds" and not _OF_ONE_REQUEST.search(self.name)
        return is_a_time or bool(_FOLLOWS_FROM_TIMES.search(without_warmth(self.name)))

    def is_broken_for_good(self, value: float) -> bool:
        """Whether it fails, and would have failed however the run went on."""
        is_over = self.relation in ("<", "<=", "==") and value >= self.limit and not self.holds(value)
        return is_over and bool(_ONLY_RISING.fullmatch(self.name))


def spelling(written: str, catalogue: Catalogue) -> str:
    """Any letter case will do, and `-` for `_`, but not in the name of a place, a phase or a member."""
    parts = written.strip().split(".")
    plain = list(map(plain_key, parts))
    if scope := catalogue.split(".".join(plain))[0]:
        length = scope.count(".") + 1
        return ".".join([plain[0], parts[1], *plain[2:length], spelling(".".join(parts[length:]), catalogue)])
    match = catalogue.match(".".join(plain))
    if match and match.part:
        return ".".join([plain[0], *parts[1:-1], plain[-1]])
    return ".".join(plain)


def parse_requirement(
    written: str, text: object, catalogue: Catalogue, places: Collection[str] | None = None
) -> Requirement:
    """Raises ValueError for an unknown metric or a wrong unit. `places`, if given, are the only ones allowed."""
    name = spelling(written, catalogue)
    match = catalogue.match(name)
    is_of_a_place = match is not None and f".{ANY_PLACE}." in match.defined_as
    if match is None or (is_of_a_place and places is not None and match.part not in places):
        known = {
            defined.replace(ANY_PLACE, place) for defined in catalogue.definitions for place in places or [ANY_PLACE]
        }
        scope, inner = catalogue.split(name)
        advice = nearest(name, {f"{scope}.{one}" for one in known}) if scope else nearest(inner, known)
        advice = advice if advice.endswith("?") else "docs/reference/metrics.md lists them all"
        raise ValueError(f"unknown metric. {advice}")
    condition = re.fullmatch(r"\s*(>=|<=|==|=>|=<|[><=≥≤])\s*(.+?)\s*", str(text))
    if not condition:
        wrong = "there is no condition" if text is None else f"'{text}' is no condition"
        raise ValueError(f'{wrong}. Write it in quotes, as in ">= 90%" or "<= 200ms"')
    metric, relation = catalogue.definitions[match.defined_as], _SPELLINGS.get(condition[1], condition[1])
    return Requirement(name, metric, f"{relation} {condition[2]}", relation, metric.parse(condition[2]))


def _too_few_requests(name: str, metrics: Mapping[str, float]) -> str | None:
    match = re.fullmatch(r"(.*[._])(?:latency|first_byte)_(p\d+)", name)
    if not match or match[2] not in PERCENTILES or (requests := metrics.get(f"{match[1]}requests")) is None:
        return None
    needed = max(_FEWEST_FOR_ANY_PERCENTILE, round(1 / (1 - PERCENTILES[match[2]])))
    return f"a {match[2]} needs {needed:,} requests, and there were {requests:,.0f}" if requests < needed else None


def _doubt_from(finding: ReportedFinding, requirement: Requirement, holds: bool, has_code: bool) -> str | None:
    worst = finding.worst_case.get(requirement.name)
    if holds and worst is not None and not requirement.holds(worst):
        return f"the run was too short, and a long one would give about {requirement.metric.format(worst)}"
    if not without_warmth(requirement.name).startswith(tuple(finding.doubts)):
        return None
    if finding.id == ClientBound.id and not holds:
        return f"{'this host' if has_code else 'iobench itself'} was the limit, so the storage may be faster"
    if finding.id == ImitationOff.id:
        return "the crowd's imitation was far off, so the job's pressure may be another"
    if finding.id == Unaligned.id:
        return "the writes could not use O_DIRECT, and went one at a time"
    if finding.id == HostLink.id and not holds:
        return "a host's own link was the limit, so the storage may be faster"
    if finding.id == TooShort.id and not holds:
        return "the run did not reach this limit, so the storage may be faster"
    if finding.id == PageCache.id and holds:
        return "RAM served the reads, so the storage may be slower"
    if finding.id == OneHost.id and holds:
        return "one host has one view of this storage, so it takes two to test that"
    if finding.id == UnseenCache.id and holds and not requirement.name.startswith(WARM):
        return "a cache may have served the reads, so the storage may be slower"
    return None


def _not_measured(name: str, summary: Summary) -> str:
    members = summary.members if isinstance(summary, RunSummary) else []
    scoped = (f"{member.scope}.{name}" for member in members)
    if of_a_member := next((one for one in scoped if one in summary.metrics), None):
        return f"it is measured only for each job, as {of_a_member}"
    if summary.code and _OF_REQUESTS.search(name):
        return "your code's requests are not seen"
    return "this run does not measure it"


def _doubt(requirement: Requirement, value: float | None, summary: Summary, is_unchecked: bool) -> str | None:
    if not summary.is_complete:
        may_be_a_pause = requirement.is_of_speed and "client.paused_time" in summary.metrics
        is_decided = value is not None and requirement.is_broken_for_good(value) and not may_be_a_pause
        return None if is_decided else f"the run did not finish ({summary.status})"
    if value is None:
        return _not_measured(requirement.name, summary)
    if few := _too_few_requests(requirement.name, summary.metrics):
        return few
    is_shrunk = isinstance(summary, MeasuredSummary) and summary.workload.is_shrunk
    if is_shrunk and requirement.depends_on_size and requirement.holds(value):
        return "the run was smaller than the job (see `scale`), so the time at full size was not measured"
    if not requirement.is_of_speed:
        return None
    if is_unchecked:
        return "a rule that checks the measurement failed"
    holds, has_code = requirement.holds(value), summary.code is not None
    doubts = (_doubt_from(finding, requirement, holds, has_code) for finding in summary.findings)
    return next(filter(None, doubts), None)


def _judge_by_cold_reads(requirement: Requirement, summary: Summary, is_unchecked: bool) -> Check:
    """With the cache bypassed, no epoch is warm. A limit that the storage meets even so holds with the cache too."""
    check = judge(requirement._replace(name=COLD + without_warmth(requirement.name)), summary, is_unchecked)
    check.metric = requirement.name
    if check.verdict == "fail":
        check.verdict, check.reason = "inconclusive", "the cache was bypassed, so warm reads may be faster"
    return check


def judge(requirement: Requirement, summary: Summary, is_unchecked: bool = False) -> Check:
    value = summary.metrics.get(requirement.name)
    is_bypassed = any(target.bypasses_cache for target in summary.targets)
    if value is None and is_bypassed and requirement.name.startswith(WARM) and requirement.is_of_speed:
        return _judge_by_cold_reads(requirement, summary, is_unchecked)
    reason = _doubt(requirement, value, summary, is_unchecked)
    verdict: Verdict = "inconclusive"
    if value is not None and not reason:
        verdict = "pass" if requirement.holds(value) else "fail"
    return Check(metric=requirement.name, require=requirement.text, value=value, verdict=verdict, reason=reason)


def judge_repeats(name: str, text: str, checks: Sequence[Check], repeats: int) -> Check:
    """One verdict from those of the repeats that ran. Its value is their median, or the most errors of any."""
    values = [check.value for check in checks if check.value is not None]
    verdicts = {check.verdict for check in checks}
    verdict: Verdict = "inconclusive"
    reason: str | None
    if not checks:
        reason = "the test did not run"
    elif name == _ERRORS and "fail" in verdicts:
        # An error is no matter of chance that other repeats could outweigh.
        verdict, reason = "fail", None
    elif {"pass", "fail"} <= verdicts:
        reason = "the repeats fall on both sides of the limit"
    elif verdicts == {"pass"} and len(checks) < repeats:
        reason = "not all repeats ran"
    else:
        doubtful = next((check for check in checks if check.verdict == "inconclusive"), checks[0])
        verdict, reason = doubtful.verdict, doubtful.reason
    value = None
    if values:
        value = max(values) if name == _ERRORS else median(values)
    return Check(metric=name, require=text, value=value, values=values, verdict=verdict, reason=reason)
