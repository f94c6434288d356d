"""A summary as a Document: which sections its report has, and in what order."""

from iobench.reports.outline import contract, explanation, run, sweep
from iobench.reports.outline.set_up import closing_sections
from iobench.reports.verdict import verdict_of
from iobench.results.document import Document
from iobench.results.summary import ContractSummary, ExplanationSummary, MeasuredSummary, Summary, SweepSummary

_RESUMED_BY = {"contract": "validate", "sweep": "sweep"}


def _state(summary: Summary) -> list[str]:
    resuming = _RESUMED_BY.get(summary.kind)
    how_to_go_on = [f"`iobench {resuming} --resume FOLDER` goes on from here."] if resuming else []
    if summary.heartbeat:
        process = f"process {summary.heartbeat.pid} on {summary.heartbeat.host}"
        if summary.is_running:
            return [f"The {summary.kind} is still under way, as {process}."]
        killed = f"The {summary.kind} was killed: {process} is gone. `iobench clean TARGET` removes what it left."
        return [killed, *how_to_go_on]
    notes = list(summary.problems)
    if not summary.is_complete:
        cause = f": {summary.error.rstrip('.')}" if summary.error else ""
        notes = [f"The {summary.kind} did not finish{cause}. Any figures here are partial.", *how_to_go_on, *notes]
    if summary.left_behind:
        notes.append(f"Not cleaned up: {'; '.join(summary.left_behind)}. `iobench clean TARGET` removes such folders.")
    return notes


def outline(summary: Summary) -> Document:
    document = Document(summary.kind, summary.name, summary.started or "", verdict_of(summary), list(summary.headline))
    document.notes = _state(summary)
    match summary:
        case MeasuredSummary():
            run.fill(document, summary)
        case ContractSummary():
            contract.fill(document, summary)
        case SweepSummary():
            sweep.fill(document, summary)
        case ExplanationSummary():
            explanation.fill(document, summary)
    document.sections += closing_sections(summary)
    return document
