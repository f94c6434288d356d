"""Names what cost GPU time. Rules run in order, and each can only claim time that none before it has."""

from collections.abc import Callable
from typing import Any

from iobench.analysis.findings import brevity, cache, client, link, page_cache, saving, slow_requests, straggler
from iobench.analysis.findings.case import Case, Finding
from iobench.analysis.job_model import JobModel
from iobench.analysis.run import Run

# The most specific causes come first. The last rule for stalls takes what is left.
RULES: list[Callable[[Case], Finding | None]] = [
    client.client_bound,
    slow_requests.throttling,
    saving.drain_backlog,
    saving.interference,
    cache.thrash,
    straggler.straggler,
    link.decay,
    slow_requests.metadata,
    slow_requests.tail,
    brevity.short_epochs,
    link.bandwidth_or_latency,
    saving.stall,
    page_cache.from_ram,
    brevity.head_start,
    brevity.too_short,
]
_SEVERITIES = ("critical", "warning", "info")


def _findings(run: Run, metrics: dict[str, float]) -> list[Finding]:
    case, found = Case(run, metrics), {}
    for rule in RULES:
        if (finding := rule(case)) and finding.id not in found:
            case.claim(finding)
            found[finding.id] = finding
    return sorted(found.values(), key=lambda finding: (-finding.lost, _SEVERITIES.index(finding.severity)))


def next_probe(run: Run, metrics: dict[str, float]) -> list[str]:
    """The experiments that would test the present diagnosis, most telling first, less those already run."""
    wanted = [name for finding in _findings(run, metrics) if finding.severity != "info" for name in finding.probes]
    return [name for name in wanted if name not in run.probes]


def diagnose(run: Run, metrics: dict[str, float], model: JobModel) -> list[dict[str, Any]]:
    rows = []
    for finding in _findings(run, metrics):
        in_job = finding.waiting + finding.saving * model.checkpoint_weight
        rows.append(
            {
                "id": finding.id,
                "severity": finding.severity,
                "title": finding.title,
                "gpu_time_lost": finding.lost,
                "mfu_points_lost": None if model.ideal_mfu is None else 100 * model.ideal_mfu * in_job,
                "cost_per_day": None if model.cost_per_day is None else model.cost_per_day * in_job,
                "evidence": finding.evidence,
                "remedy": finding.remedy,
                "doubts": list(finding.doubts),
                "worst_case": dict(finding.worst_case),
            }
        )
    return rows
