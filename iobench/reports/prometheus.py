"""Prometheus text, for a Pushgateway or the node exporter's textfile collector."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.registry import Collector

from iobench.analysis.metrics.catalogue import Catalogue
from iobench.reports import scopes
from iobench.results.files.result import Result
from iobench.results.summary import SweepSummary

_UNITS_IN_NAMES = ("bytes", "seconds", "bytes_per_second", "ratio")
_CONTROLS = re.compile("[\0-\t\v-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


class Gauges(Collector):
    """Samples grouped by name, since a family must be in one piece. A series keeps the last value that it was given."""

    def __init__(self, common: dict[str, str]) -> None:
        self._common = common
        # Each family's help text, and its values by their labels.
        self._families: dict[str, tuple[str, dict[tuple[tuple[str, str], ...], float]]] = {}

    def add(self, family: str, help_: str, labels: dict[str, str], value: float) -> None:
        pairs = tuple(plain_labels(self._common | labels).items())
        self._families.setdefault(f"iobench_{family}", (help_, {}))[1][pairs] = float(value)

    def collect(self) -> Iterator[Metric]:
        for name, (help_, samples) in self._families.items():
            family = Metric(name, help_, "gauge")
            for labels, value in samples.items():
                family.add_sample(name, dict(labels), value)
            yield family


def plain_labels(labels: dict[str, str]) -> dict[str, str]:
    """Without controls, and without empty labels, which Prometheus takes for absent ones."""
    return {key: _CONTROLS.sub("\ufffd", str(label)) for key, label in labels.items() if label}


def _family(name: str, catalogue: Catalogue) -> tuple[str, str, dict[str, str]]:
    """A metric's family, help text and labels. Members, tiers and phases are named by users, so they become labels."""
    scope, name = catalogue.split(name)
    match, labels = catalogue.match(name), {"member": scope}
    general = plain = name
    if match and match.part:
        kind, _, last = match.defined_as.split(".")
        labels, general, plain = labels | {kind: match.part}, f"{kind}.NAME.{last}", f"{kind}.{last}"
    family, metric = re.sub(r"[^A-Za-z0-9]+", "_", plain).strip("_"), catalogue.get(name)
    if metric and metric.unit in _UNITS_IN_NAMES and not family.endswith(metric.unit):
        family += f"_{metric.unit}"
    # Prometheus keeps "_count" for histograms and summaries.
    family = re.sub(r"_count$", "s", family)
    return family, f"{catalogue.source(name).capitalize()}: {re.sub(r'[^A-Za-z0-9_.]', '_', general)}.", labels


def gauges_of(result: Result) -> Gauges:
    summary, catalogue = result.record, Catalogue.of(result.record)
    families = Gauges({"name": summary.name} | scopes.places(summary.targets))
    if summary.started:
        # As a label of every series, a date would begin new ones each night.
        families.add("run_info", "Always 1. Its labels say which result this is.", scopes.identity(result), 1)
    families.add("complete", "1 if the command finished, else 0.", {}, summary.is_complete)
    if started := summary.started:
        families.add("start_time_seconds", "When it started.", {}, datetime.fromisoformat(started).timestamp())
    for scope in scopes.scopes(summary):
        # A series for every GPU, epoch and repeat would swamp a server. The CSV has them.
        if scope.level in ("run", "test", "point"):
            for name, value in scope.metrics.items():
                family, help_, labels = _family(name, catalogue)
                labels["currency"] = catalogue.currencies.get(name) or ""
                families.add(family, help_, scope.labels | labels, value)
    for labels, check in scopes.checks(summary):
        own = labels | {"metric": check.metric, "require": check.require}
        families.add("check_passed", "1 if the requirement held, else 0.", own, check.verdict == "pass")
        doubtful = check.verdict == "inconclusive"
        families.add("check_inconclusive", "1 if the measurement cannot carry a verdict.", own, doubtful)
    lost: defaultdict[tuple[tuple[str, str], ...], float] = defaultdict(float)
    for labels, finding in scopes.findings(summary):
        own = labels | {"finding": finding.id, "severity": finding.severity, "member": finding.member or ""}
        lost[tuple(own.items())] += finding.gpu_time_lost
    for pairs, share in lost.items():
        families.add("finding_gpu_time_lost_ratio", "The share of GPU time that a finding cost.", dict(pairs), share)
    if isinstance(summary, SweepSummary) and summary.is_search:
        families.add("max_gpus", "The most GPUs that met every requirement.", {}, summary.max_gpus or 0)
    return families


def render(result: Result) -> str:
    registry = CollectorRegistry()
    registry.register(gauges_of(result))
    return generate_latest(registry).decode()
