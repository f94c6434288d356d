"""Whether a job's losses hold time that iobench itself lost, so that they are only upper bounds."""

from iobench.analysis.diagnosis.kinds import ClientBound
from iobench.results.summary import ContractSummary, Summary

_LOST = "job.lost_cost_per_day"


def is_held_back(summary: Summary) -> bool:
    findings = summary.findings
    if isinstance(summary, ContractSummary):
        findings = [finding for test in summary.tests if test.costs for finding in test.findings]
    return any(one.id == ClientBound.id and _LOST.startswith(tuple(one.doubts)) for one in findings)
