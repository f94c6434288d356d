"""The report of a sweep."""

from iobench.analysis.metrics.catalogue import Catalogue, warmths
from iobench.base.units import counted, format_rate, format_share
from iobench.reports.outline.costs import costs_section
from iobench.reports.outline.judgement import checks_table, own_key_figures
from iobench.reports.outline.set_up import resumptions
from iobench.reports.verdict import badge
from iobench.results.document import Block, Cell, Chart, Document, Link, Paragraph, ReportSection, Table
from iobench.results.summary import Point, Scaling, SweepSummary


def _columns(summary: SweepSummary, catalogue: Catalogue) -> list[str]:
    """The metrics that some point has. Cold and warm are never blended."""
    names = []
    for name in (summary.plotted or "", "gpu.utilization", "read.throughput", "read.latency_p99"):
        for point in summary.points:
            names += [prefix + name if prefix + name in point.metrics else name for prefix in warmths(point.metrics)]
    for point in summary.points:
        own = own_key_figures(point.metrics, catalogue)
        # A figure that can be better or worse says more than a count.
        names += sorted(own, key=lambda name: catalogue.own[name].better is None)[:1]
    return [name for name in dict.fromkeys(names) if any(point.metrics.get(name) for point in summary.points)]


def _outcome(point: Point) -> str:
    if point.status != "complete" or point.passed is None:
        return point.status
    if point.passed:
        return "pass"
    return "fail" if any(check.verdict == "fail" for check in point.checks) else "inconclusive"


def _points(summary: SweepSummary, catalogue: Catalogue) -> Table:
    names = _columns(summary, catalogue)
    rows: list[list[Cell]] = [
        [
            Link(str(number), point.folder),
            *(point.settings.get(key, "") for key in summary.varied),
            *(catalogue.shown(name, point.metrics.get(name)) for name in names),
            badge(_outcome(point)),
            ", ".join(filter(None, (point.finding, "knee" if point.knee else None))),
        ]
        for number, point in enumerate(summary.points, 1)
    ]
    return Table(["Run", *summary.varied, *map(catalogue.labelled, names), "Result", "Remarks"], rows)


def _scaling(scaling: Scaling | None) -> list[Block]:
    if scaling is None:
        return []
    rows: list[list[Cell]] = []
    if scaling.job_gpus is not None:
        rows.append(["GPUs in the job", f"{scaling.job_gpus:,}"])
    rows.append(["GPUs proven by measurement", f"{scaling.proven_gpus:,}"])
    if scaling.required_bandwidth is not None:
        rows.append(["Bandwidth that the job needs", format_rate(scaling.required_bandwidth)])
    if scaling.ceiling is not None:
        rows.append(["Ceiling of the storage", format_rate(scaling.ceiling)])
    if scaling.utilization is not None:
        rows.append(["GPUs busy at the job's size", format_share(scaling.utilization)])
    if scaling.utilization_range is not None:
        rows.append(["Its range", " to ".join(map(format_share, scaling.utilization_range))])
    return [Paragraph(scaling.text), Table(["", "Value"], rows)]


def fill(document: Document, summary: SweepSummary) -> None:
    catalogue = Catalogue.of(summary)
    if not (document.headline and summary.is_complete):
        document.headline.insert(0, f"{counted(len(summary.points), 'point')} measured.")
    document.notes += resumptions(summary)
    if summary.max_gpus:
        document.figures.append(("Most GPUs that met every requirement", f"{summary.max_gpus:,}"))
    chart = Chart("sweep", "Each dot is one finished run. A ring marks a knee.")
    document.sections = [
        ReportSection("Points", [chart, _points(summary, catalogue)]),
        ReportSection("Checks", [checks_table(summary.checks, catalogue)], on_terminal=False),
        ReportSection("At the job's size", _scaling(summary.scaling), modelled=True, on_terminal=False),
        *costs_section(summary.costs, with_guarantee=summary.scaling is None),
    ]
