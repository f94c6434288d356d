"""The report of a contract."""

from iobench.analysis.job.own_time import is_held_back
from iobench.analysis.metrics.catalogue import Catalogue
from iobench.base.units import counted, some_of
from iobench.reports.outline import answers
from iobench.reports.outline.answers.cost import growth_note
from iobench.reports.outline.costs import costs_section
from iobench.reports.outline.judgement import MOST_FIGURES, checks_table, finding_cards, key_figures, tally
from iobench.reports.outline.set_up import pattern_table, resumptions
from iobench.reports.verdict import badge
from iobench.results.document import Block, Cell, Chart, Document, Link, Paragraph, ReportSection, Table
from iobench.results.summary import ContractSummary, TestSummary

_TRANSFER = {
    "Throughput": "throughput",
    "Requests": "requests_per_second",
    "p50": "latency_p50",
    "p95": "latency_p95",
    "p99": "latency_p99",
}
_COUNTED = {"pass": "Held", "fail": "Failed", "inconclusive": "Inconclusive"}


def _repeats(test: TestSummary, catalogue: Catalogue) -> Block:
    if not test.runs:
        return Paragraph(
            f"This test did not run: {test.error.rstrip('.')}." if test.error else "This test did not run."
        )
    names = list(key_figures(test.metrics, catalogue))[:MOST_FIGURES]
    rows: list[list[Cell]] = [
        [
            Link(f"Run {number}", repeat.folder),
            badge(repeat.verdict if repeat.verdict and repeat.status == "complete" else repeat.status),
            *(catalogue.shown(name, repeat.metrics.get(name)) for name in names),
        ]
        for number, repeat in enumerate(test.runs, 1)
    ]
    return Table(["", "Result", *names], rows, on_terminal=False)


def _moved(test: TestSummary) -> list[str]:
    return [kind for kind in ("read", "write") if f"{kind}.throughput" in test.metrics]


def _test(test: TestSummary, catalogue: Catalogue, is_unjudged: bool) -> list[Block]:
    """Where no clause is on speed, as in a recipe's groups, the figures are the result."""
    blocks: list[Block] = [Paragraph(test.description)] if test.description else []
    if is_unjudged and test.headline:
        blocks.append(Paragraph(" ".join(test.headline)))
    blocks.append(_repeats(test, catalogue))
    if is_unjudged:
        blocks.append(
            catalogue.table("", _TRANSFER, ((kind.title(), f"{kind}.", test.metrics) for kind in _moved(test)))
        )
    if test.error and test.runs:
        blocks.append(Paragraph(f"It did not finish: {test.error.rstrip('.')}."))
    blocks += finding_cards(test.findings, test.costs, any(repeat.status == "complete" for repeat in test.runs))
    blocks.append(pattern_table(test.pattern))
    blocks += [Paragraph(assumption, "note") for assumption in test.assumptions]
    return blocks


def _priced_as_the_whole(test: TestSummary, summary: ContractSummary) -> TestSummary:
    """A test's own money leaves out what the other tests lose, and would disagree with the job's."""
    if not (summary.costs and test.costs) or test.costs.scaled == summary.costs.scaled:
        return test
    unpriced = [one.model_copy(update={"cost_per_day": None, "mfu_points_lost": None}) for one in test.findings]
    return test.model_copy(update={"findings": unpriced})


def _course(summary: ContractSummary) -> list[str]:
    """How the trial departed from one run of every test as it was meant."""
    notes = list(summary.assumptions)
    if summary.skipped:
        notes.append(f"These tests were left out: {', '.join(summary.skipped)}.")
    return notes + resumptions(summary)


def _job_costs(summary: ContractSummary) -> list[ReportSection]:
    sections = costs_section(summary.costs, is_upper_bound=is_held_back(summary))
    if sections and sections[0].blocks and sum(test.costs is not None for test in summary.tests) > 1:
        sections[0].blocks.append(
            Paragraph("The test with the worst stalls counts, and that with the worst saves.", "note")
        )
    return sections


def _critical(summary: ContractSummary) -> list[str]:
    """A clause can hold through an outage that no buyer would accept."""
    found = [
        f"{one.id} in {test.name}" for test in summary.tests for one in test.findings if one.severity == "critical"
    ]
    return (
        [f"{counted(len(found), 'finding')} {'is' if len(found) == 1 else 'are'} critical: {some_of(found)}."]
        if found
        else []
    )


def fill(document: Document, summary: ContractSummary) -> None:
    checks, catalogue = summary.checks, Catalogue.of(summary)
    held = tally(checks, "clause") if checks else "No clause was judged."
    if summary.is_complete:
        document.answers = answers.of_a_contract(summary, held)
        document.notes += growth_note(summary.costs)
    document.headline = [held] * all(answer.lead != held for answer in document.answers) + _critical(summary)
    document.notes += _course(summary)
    if summary.description:
        document.notes.append(summary.description)
    if places := ", ".join(dict.fromkeys(target.url for target in summary.targets)):
        document.notes.append(f"Measured on {places}.")
    verdicts: list[str] = [check.verdict for check in checks]
    document.figures = [(label, str(verdicts.count(verdict))) for verdict, label in _COUNTED.items()]
    document.figures += [("Tests", str(len(summary.tests))), ("Repeats", str(summary.repeats))]
    caption = "Each dot is one repeat, and the shaded side of the limit fails. Every row has its own scale, from zero."
    document.sections = [
        ReportSection("Clauses", [checks_table(checks, catalogue)]),
        ReportSection("Measured values against limits", [Chart("clauses", caption)]),
    ]
    worth_a_look = {check.test for check in checks if check.verdict != "pass"}
    worth_a_look |= {test.name for test in summary.tests if test.error}
    worth_a_look |= {test.name for test in summary.tests if any(one.severity != "info" for one in test.findings)}
    is_unjudged = all(check.metric.startswith("requests.") for check in checks)
    for number, test in enumerate(summary.tests, 1):
        title = f"Test: {test.name}" if summary.skipped else f"Test {number}: {test.name}"
        blocks = _test(_priced_as_the_whole(test, summary), catalogue, is_unjudged)
        document.sections.append(ReportSection(title, blocks, on_terminal=is_unjudged or test.name in worth_a_look))
    document.sections += _job_costs(summary)
