"""JUnit XML: one test case for finishing, and one for each check."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from iobench.analysis.metrics.catalogue import Catalogue
from iobench.reports import scopes
from iobench.reports.outline import outline
from iobench.reports.outline.judgement import spread
from iobench.reports.verdict import change_text
from iobench.results.document import printable
from iobench.results.files.result import Result
from iobench.results.parts import Check
from iobench.results.summary import Summary


def _add(parent: Element, tag: str, **attributes: object) -> Element:
    return SubElement(parent, tag, {key: printable(value) for key, value in attributes.items()})


def _problem(summary: Summary) -> tuple[str, str] | None:
    """Its type and its message."""
    if not summary.is_complete:
        return summary.status, summary.error or f"the {summary.kind} did not finish ({summary.status})"
    if summary.left_behind:
        return "left-behind", f"not cleaned up: {', '.join(summary.left_behind)}"
    return None


def _check_text(check: Check, catalogue: Catalogue) -> str:
    value = "not measured" if check.value is None else catalogue.shown(check.metric, check.value)
    if len(check.values or []) > 1:
        value += f" ({spread(check, catalogue)})"
    text = f"{check.verdict}: {catalogue.labelled(check.metric)} is {value}, required {check.require}"
    return f"{text}; {check.reason}" if check.reason else text


def render(result: Result) -> str:
    summary, root = result.record, Element("testsuites", name="iobench")
    name, catalogue = summary.name, Catalogue.of(summary)
    suite = _add(root, "testsuite", name=name)
    if summary.started:
        suite.set("timestamp", printable(summary.started).removesuffix("Z"))
    properties = _add(suite, "properties")
    for key, text in scopes.identity(result).items():
        _add(properties, "property", name=key, value=text)
    problem = _problem(summary)
    # CI servers reject a file with no test case.
    if problem or not summary.checks:
        case = _add(suite, "testcase", classname=name, name=f"the {summary.kind} finishes")
        if problem:
            _add(case, "error", type=problem[0], message=problem[1]).text = printable(problem[1])
    for labels, check in scopes.checks(summary):
        case = _add(suite, "testcase", classname=labels.get("test", name), name=f"{check.metric} {check.require}")
        text = _check_text(check, catalogue)
        if check.verdict == "pass":
            _add(case, "system-out").text = printable(text)
        else:
            _add(case, "failure", type=check.verdict, message=text).text = printable(text)
    document = outline(summary)
    lines = [f"{one.question}: {one}" for one in document.answers] + document.headline + summary.problems
    for labels, one in scopes.findings(summary):
        remedy = f"{one.remedy} {change_text(one)}".strip()
        lines.append(f"{labels.get('test', name)}: {one.severity} {one.id}: {one.evidence} Remedy: {remedy}")
    _add(suite, "system-out").text = "\n".join(map(printable, lines))
    for element in (root, suite):
        for key, path in (("tests", "testcase"), ("failures", "testcase/failure"), ("errors", "testcase/error")):
            element.set(key, str(len(suite.findall(path))))
        element.set("time", f"{result.metrics.get('elapsed', 0):.3f}")
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'
