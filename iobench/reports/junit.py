"""JUnit XML: one test case for finishing, and one for each check."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from iobench.core.result import Result
from iobench.reports import scopes, tables
from iobench.reports.document import printable
from iobench.reports.outline import outline


def _add(parent: Element, tag: str, **attributes: object) -> Element:
    return SubElement(parent, tag, {key: printable(value) for key, value in attributes.items()})


def render(result: Result) -> str:
    summary, root = result.summary, Element("testsuites", name="iobench")
    name, kind = summary.get("name", ""), summary.get("kind", "run")
    suite = _add(root, "testsuite", name=name)
    if started := summary.get("started"):
        suite.set("timestamp", printable(started).removesuffix("Z"))
    problem = None
    if summary["status"] != "complete":
        problem = summary["status"], summary.get("error") or f"the {kind} did not finish ({summary['status']})"
    elif summary.get("left_behind"):
        problem = "left-behind", f"not cleaned up: {', '.join(map(str, summary['left_behind']))}"
    checks = list(scopes.checks(summary))
    # CI servers reject a file with no test case.
    if problem or not checks:
        case = _add(suite, "testcase", classname=name, name=f"the {kind} finishes")
        if problem:
            _add(case, "error", type=problem[0], message=problem[1]).text = printable(problem[1])
    for labels, check in checks:
        group = labels.get("test", name)
        case = _add(suite, "testcase", classname=group, name=f"{check['metric']} {check['require']}")
        value = "not measured" if check["value"] is None else tables.shown(check["metric"], check["value"])
        value += f" ({tables.spread(check)})" if len(check.get("values") or []) > 1 else ""
        text = f"{check['verdict']}: {tables.labelled(check['metric'])} is {value}, required {check['require']}"
        text += f"; {check['reason']}" if check.get("reason") else ""
        if check["verdict"] == "pass":
            _add(case, "system-out").text = printable(text)
        else:
            _add(case, "failure", type=check["verdict"], message=text).text = printable(text)
    lines = outline(summary).headline + [
        f"{labels.get('test', name)}: {one['severity']} {one['id']}: {one['evidence']} Remedy: {one['remedy']}"
        for labels, one in scopes.findings(summary)
    ]
    _add(suite, "system-out").text = "\n".join(map(printable, lines))
    for element in (root, suite):
        for key, path in (("tests", "testcase"), ("failures", "testcase/failure"), ("errors", "testcase/error")):
            element.set(key, str(len(suite.findall(path))))
        element.set("time", f"{result.metrics.get('elapsed', 0):.3f}")
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'
