"""A result as flat sets of metrics and checks, for the formats that programs read."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from iobench.analysis.catalogue import metric_named
from iobench.core.result import Summary

_CONFIGURED = ("dataset.", "checkpoint.bytes", "read.demand_per_gpu")


class Scope(NamedTuple):
    """What some metrics were measured on."""

    # "run", "gpu", "epoch", "test", "repeat" or "point".
    level: str
    labels: dict[str, str]
    metrics: dict[str, float]


def source(name: str) -> str:
    """Where a metric's value comes from."""
    if (metric := metric_named(name)) and metric.modelled:
        return "modelled"
    return "configured" if name.startswith(_CONFIGURED) else "measured"


def scopes(summary: Summary) -> Iterator[Scope]:
    yield Scope("run", {}, summary["metrics"])
    for gpu in summary["per_gpu"]:
        yield Scope("gpu", {"gpu": str(gpu["rank"]), "host": str(gpu["host"])}, gpu["metrics"])
    for epoch in summary.get("epochs", []):
        yield Scope("epoch", {"epoch": str(epoch["epoch"])}, epoch["metrics"])
    for test in summary.get("tests", []):
        yield Scope("test", {"test": test["name"]}, test["metrics"])
        for number, run in enumerate(test.get("runs", []), 1):
            yield Scope("repeat", {"test": test["name"], "repeat": str(number)}, run["metrics"])
    for number, point in enumerate(summary.get("points", []), 1):
        settings = ", ".join(f"{key}={text}" for key, text in point["settings"].items())
        yield Scope("point", {"point": str(number), "settings": settings}, point["metrics"])


def checks(summary: Summary) -> Iterator[tuple[dict[str, str], dict[str, Any]]]:
    """Every check, with a label for the test that it belongs to."""
    for check in summary["checks"]:
        yield ({"test": check["test"]} if check.get("test") else {}), check


def findings(summary: Summary) -> Iterator[tuple[dict[str, str], dict[str, Any]]]:
    for finding in summary["findings"]:
        yield {}, finding
    for test in summary.get("tests", []):
        for finding in test.get("findings", []):
            yield {"test": test["name"]}, finding
