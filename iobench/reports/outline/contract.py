"""The report of a contract."""

from iobench.analysis.catalogue import Catalogue
from iobench.reports.outline.judgement import MOST_FIGURES, checks_table, finding_cards, key_figures, tally
from iobench.reports.outline.set_up import pattern_table
from iobench.reports.verdict import badge
from iobench.results.document import Block, Cell, Chart, Document, Link, Paragraph, ReportSection, Table
from iobench.results.summary import ContractSummary, TestSummary

_COUNTED = {"pass": "Held", "fail": "Failed", "inconclusive": "Inconclusive"}


def _repeats(test: TestSummary, catalogue: Catalogue) -> Block:
    if not test.runs:
        return Paragraph("This test did not run.")
    names = list(key_figures(test.metrics, catalogue))[:MOST_FIGURES]
    rows: list[list[Cell]] = [
        [
            Link(f"Run {number}", repeat.folder),
            badge(repeat.status),
            *(catalogue.shown(name, repeat.metrics.get(name)) for name in names),
        ]
        for number, repeat in enumerate(test.runs, 1)
    ]
    return Table(["", "Status", *names], rows, on_terminal=False)


def _test(test: TestSummary, catalogue: Catalogue) -> list[Block]:
    blocks: list[Block] = [Paragraph(test.description)] if test.description else []
    blocks.append(_repeats(test, catalogue))
    blocks += finding_cards(test.findings, any(repeat.status == "complete" for repeat in test.runs))
    blocks.append(pattern_table(test.pattern))
    blocks += [Paragraph(assumption, "note") for assumption in test.assumptions]
    return blocks


def fill(document: Document, summary: ContractSummary) -> None:
    checks, catalogue = summary.checks, Catalogue(summary.definitions)
    document.headline = [tally(checks, "clause") if checks else "No clause was judged."]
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
    not_passed = {check.test for check in checks if check.verdict != "pass"}
    for number, test in enumerate(summary.tests, 1):
        title = f"Test {number}: {test.name}"
        document.sections.append(ReportSection(title, _test(test, catalogue), on_terminal=test.name in not_passed))
