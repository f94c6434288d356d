"""A result as flat sets of metrics and checks, for the formats that programs read."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from iobench.results.files.result import Result
from iobench.results.parts import Check, ReportedFinding, TargetFacts
from iobench.results.summary import ContractSummary, ExplanationSummary, Summary, SweepSummary

Labels = dict[str, str]


class Scope(NamedTuple):
    """What some metrics were measured on."""

    level: Literal["run", "gpu", "epoch", "test", "repeat", "point"]
    labels: Labels
    metrics: dict[str, float]


def places(targets: Sequence[TargetFacts]) -> Labels:
    """An endpoint tells apart two stores with the same URL."""
    return {"target": _listed(one.url for one in targets), "endpoint": _listed(one.endpoint for one in targets)}


def _listed(names: Iterable[str | None]) -> str:
    return ", ".join(dict.fromkeys(filter(None, names)))


def identity(result: Result) -> Labels:
    """What tells a result from others of the same name. What is not known is empty."""
    summary = result.record
    return places(summary.targets) | {"date": summary.started or "", "run": result.folder.resolve().name}


def scopes(summary: Summary) -> Iterator[Scope]:
    if isinstance(summary, ContractSummary):
        # Its own metrics are its tests' again, with the tests' names inside their names.
        for test in summary.tests:
            yield Scope("test", {"test": test.name}, test.metrics)
            for number, repeat in enumerate(test.runs, 1):
                yield Scope("repeat", {"test": test.name, "repeat": str(number)}, repeat.metrics)
    elif isinstance(summary, SweepSummary):
        for number, point in enumerate(summary.points, 1):
            settings = ", ".join(f"{key}={text}" for key, text in point.settings.items())
            yield Scope("point", {"point": str(number), "settings": settings}, point.metrics)
    elif isinstance(summary, ExplanationSummary):
        yield Scope("run", {}, summary.metrics)
        for number, rung in enumerate(summary.rungs, 1):
            yield Scope("point", {"point": str(number), "settings": rung.name}, rung.metrics)
    else:
        yield Scope("run", {}, summary.metrics)
        for gpu in summary.per_gpu:
            yield Scope("gpu", {"gpu": str(gpu.rank), "host": gpu.host}, gpu.metrics)
        for epoch in summary.epochs:
            yield Scope("epoch", {"epoch": str(epoch.epoch)}, epoch.metrics)


def checks(summary: Summary) -> Iterator[tuple[Labels, Check]]:
    """Every check, with a label for the test that it belongs to."""
    for check in summary.checks:
        yield ({"test": check.test} if check.test else {}), check


def findings(summary: Summary) -> Iterator[tuple[Labels, ReportedFinding]]:
    for finding in summary.findings:
        yield {}, finding
    if isinstance(summary, ContractSummary):
        for test in summary.tests:
            for finding in test.findings:
                yield {"test": test.name}, finding
