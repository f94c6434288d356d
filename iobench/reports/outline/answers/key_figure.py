"""The first answer for a workload without steps: the first figure by which it is judged."""

from iobench.analysis.checks import Requirement, judge
from iobench.analysis.job.own_time import is_held_back
from iobench.analysis.metrics.catalogue import Catalogue, warmth_label, warmths
from iobench.base.units import sentence
from iobench.results.document import Answer, Grade
from iobench.results.summary import MeasuredSummary

RESULT = "Result"


def _doubt_about(name: str, summary: MeasuredSummary) -> str | None:
    """What would leave a clause on this figure inconclusive, whether the figure met it or missed it."""
    if summary.does_no_io:
        return "the target did no I/O"
    metric, value = Catalogue.of(summary).get(name), summary.metrics[name]
    assert metric
    met, missed = (judge(Requirement(name, metric, "", relation, value), summary) for relation in ("<=", "<"))
    return met.reason or missed.reason or ("iobench itself lost some of that time" if is_held_back(summary) else None)


def _is_mostly_staging(summary: MeasuredSummary, blocked: float) -> bool:
    """An imitated save in the background blocks for a copy that is a modelled wait."""
    saving = summary.workload.saving
    return saving is not None and summary.code is None and (saving.staging_time or 0.0) > blocked / 2


def _main_sentence(summary: MeasuredSummary) -> str:
    """Each member has a line that begins with its name, and the one that lost most answers for all."""
    member = summary.findings[0].member if summary.findings else None
    own = [line for line in summary.headline if line.startswith(f"{member} ")]
    return " ".join((own or summary.headline)[:1])


def key_figure(summary: MeasuredSummary, grade: Grade) -> Answer:
    catalogue, metrics = Catalogue.of(summary), summary.metrics
    titles = {name: one.title for name, one in catalogue.own.items() if one.title and one.better and one.headline}
    for prefix in warmths(metrics):
        titles[f"{prefix}read.throughput"] = f"{warmth_label(prefix)} reads" if prefix else "Reads"
    titles["write.throughput"] = "Writes"
    name = next((name for name in titles if name in metrics), None)
    if name is None:
        return Answer(RESULT, "", _main_sentence(summary), grade)
    whole = name.replace(".", ".full_size_", 1)
    if whole in metrics:
        lead = f"{titles[name]}: {catalogue.shown(whole, metrics[whole])}"
        return Answer(RESULT, lead, "at the job's full size.", "modelled")
    lead = f"{titles[name]}: {catalogue.shown(name, metrics[name])}."
    doubt = _doubt_about(name, summary)
    source = "modelled" if _is_mostly_staging(summary, metrics[name]) else grade
    return Answer(RESULT, lead, sentence(f"but {doubt}") if doubt else "", source)
