"""The report of the goodput model alone."""

from iobench.analysis.job.figures import JobFigures
from iobench.base.units import format_share, format_time
from iobench.reports.outline.answers.cost import growth_note, of_a_job
from iobench.reports.outline.costs import costs_section
from iobench.reports.outline.designs import designs_section
from iobench.reports.verdict import job_line
from iobench.results.document import Badge, Bullets, Document, ReportSection


def outline(model: JobFigures) -> Document:
    goodput = model.goodput
    assert goodput
    document = Document("goodput", "", "", Badge("Modelled", "plain"), [job_line(model.metrics) or ""])
    if model.costs.cost_per_day is not None:
        document.headline.append(str(of_a_job(model.costs)))
        document.notes += growth_note(model.costs)
    document.sections += costs_section(model.costs)
    if goodput.interval != goodput.best_interval:
        best = f"{format_time(goodput.best_interval)}, for {format_share(goodput.best_goodput)}"
        document.notes.append(f"The best interval is {best}.")
    if len(goodput.designs) > 1 or not goodput.survives_node_loss:
        document.sections.append(designs_section(goodput, model.costs.gpu_currency))
    document.sections.append(ReportSection("Assumptions", [Bullets(model.assumptions)]))
    return document
