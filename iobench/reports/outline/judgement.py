"""The findings, checks and key figures that several kinds of report show."""

from collections import Counter
from collections.abc import Mapping, Sequence

from iobench.analysis.metrics.catalogue import Catalogue, warmth_label, warmths
from iobench.base.units import counted, some_of
from iobench.reports.verdict import badge, change_text, cost_text
from iobench.results.costs import JobCosts
from iobench.results.document import Block, Cell, FindingCard, Paragraph, Table
from iobench.results.parts import Check, ReportedFinding

MOST_FIGURES = 5


def _is_news(finding: ReportedFinding) -> bool:
    """What a long run would give is, however little this one lost, unless the job would not save as often."""
    return bool(finding.worst_case) and not finding.job_interval


def _in_which_runs(finding: ReportedFinding) -> str:
    numbers = [str(number) for number in finding.repeats or ()]
    return f", in run{'s' * (len(numbers) > 1)} {some_of(numbers)}" if numbers else ""


def finding_cards(findings: Sequence[ReportedFinding], costs: JobCosts | None, say_if_none: bool) -> list[Block]:
    if not findings and say_if_none:
        return [Paragraph("No findings.")]
    return [
        FindingCard(
            badge(finding.severity),
            finding.id,
            finding.title + _in_which_runs(finding),
            cost_text(finding, costs.gpu_currency if costs else None),
            finding.evidence,
            finding.remedy,
            is_minor=finding is not findings[0] and finding.severity == "info" and not _is_news(finding),
            change=change_text(finding),
        )
        for finding in findings
    ]


def spread(check: Check, catalogue: Catalogue) -> str:
    values = check.values or []
    if len(values) < 2:
        return "–"
    return f"{catalogue.shown(check.metric, min(values))} to {catalogue.shown(check.metric, max(values))}"


def checks_table(checks: Sequence[Check], catalogue: Catalogue) -> Table:
    columns: dict[str, list[Cell]] = {
        "Test": [check.test or "" for check in checks],
        "Metric": [catalogue.labelled(check.metric) for check in checks],
        "Required": [check.require for check in checks],
        "Value": [catalogue.shown(check.metric, check.value) for check in checks],
        "Spread": [spread(check, catalogue) for check in checks],
        "Verdict": [badge(check.verdict) for check in checks],
        "Reason": [check.reason or "" for check in checks],
    }
    used = {title: cells for title, cells in columns.items() if title == "Value" or set(cells) - {"", "–"}}
    note = "The value is the median of the repeats, and the spread their range." if "Spread" in used else None
    return Table(list(used), [list(row) for row in zip(*used.values(), strict=True)], note)


def tally(checks: Sequence[Check], noun: str) -> str:
    counts = Counter(check.verdict for check in checks)
    parts = [f"{counts['pass']} of {counted(len(checks), noun)} held"]
    if counts["fail"]:
        parts.append(f"{counts['fail']} failed")
    if counts["inconclusive"]:
        parts.append(f"{counts['inconclusive']} inconclusive")
    return "; ".join(parts) + "."


def own_key_figures(metrics: Mapping[str, float], catalogue: Catalogue) -> dict[str, str]:
    """The titles of the pattern's own key figures, by metric. What is configured belongs to a plan."""
    return {
        name: metric.title
        for name, metric in catalogue.own.items()
        if metric.title and metric.source != "configured" and metrics.get(name)
    }


def key_figures(metrics: Mapping[str, float], catalogue: Catalogue) -> dict[str, str]:
    """The titles of the figures to see first, by metric."""
    titles = {}
    for name, title in (("gpu.utilization", "GPUs busy"), ("read.throughput", "Read throughput")):
        for prefix in warmths(metrics):
            titles[prefix + name] = f"{title}, {warmth_label(prefix).lower()}" if prefix else title
    titles["write.throughput"] = "Write throughput"
    return {name: title for name, title in titles.items() if metrics.get(name)} | own_key_figures(metrics, catalogue)
