"""Prometheus text, for a Pushgateway or the node exporter's textfile collector."""

import re
from datetime import datetime

from iobench.analysis.catalogue import Catalogue
from iobench.reports import scopes
from iobench.results.result import Result
from iobench.results.summary import SweepSummary

_UNITS_IN_NAMES = ("bytes", "seconds", "bytes_per_second", "ratio")


class _Families:
    """Samples grouped by name, since a family must be in one piece, with one HELP and one TYPE."""

    def __init__(self, common: dict[str, str]) -> None:
        self._common = common
        self._families: dict[str, tuple[str, dict[str, float]]] = {}

    def add(self, family: str, help_: str, labels: dict[str, str], value: float) -> None:
        text = ",".join(f'{key}="{_escape(label)}"' for key, label in (self._common | labels).items())
        self._families.setdefault(f"iobench_{family}", (help_, {}))[1][text] = float(value)

    def __str__(self) -> str:
        lines = []
        for family, (help_, samples) in self._families.items():
            lines += [f"# HELP {family} {help_}", f"# TYPE {family} gauge"]
            lines += [f"{family}{{{labels}}} {value!r}" for labels, value in samples.items()]
        return "\n".join(lines) + "\n"


def _escape(label: str) -> str:
    text = re.sub("[\0-\t\v-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]", "\ufffd", str(label))
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


def _family(name: str, catalogue: Catalogue) -> tuple[str, str, dict[str, str]]:
    """A metric's family, help text and labels. Tiers and phases are named by users, so they become labels."""
    match, labels = catalogue.match(name), {}
    general = plain = name
    if match and match.part:
        kind, _, last = match.defined_as.split(".")
        labels, general, plain = {kind: match.part}, f"{kind}.NAME.{last}", f"{kind}.{last}"
    family, metric = re.sub(r"[^A-Za-z0-9]+", "_", plain).strip("_"), catalogue.get(name)
    if metric and metric.unit in _UNITS_IN_NAMES and not family.endswith(metric.unit):
        family += f"_{metric.unit}"
    # Prometheus keeps "_count" for histograms and summaries.
    family = re.sub(r"_count$", "s", family)
    return family, f"{catalogue.source(name).capitalize()}: {re.sub(r'[^A-Za-z0-9_.]', '_', general)}.", labels


def render(result: Result) -> str:
    summary, catalogue = result.record, Catalogue(result.record.definitions)
    families = _Families({"name": summary.name})
    families.add("complete", "1 if the command finished, else 0.", {}, summary.is_complete)
    if started := summary.started:
        families.add("start_time_seconds", "When it started.", {}, datetime.fromisoformat(started).timestamp())
    for scope in scopes.scopes(summary):
        # A series for every GPU, epoch and repeat would swamp a server. The CSV has them.
        if scope.level in ("run", "test", "point"):
            for name, value in scope.metrics.items():
                family, help_, labels = _family(name, catalogue)
                families.add(family, help_, scope.labels | labels, value)
    for labels, check in scopes.checks(summary):
        own = labels | {"metric": check.metric, "require": check.require}
        families.add("check_passed", "1 if the requirement held, else 0.", own, check.verdict == "pass")
        doubtful = check.verdict == "inconclusive"
        families.add("check_inconclusive", "1 if the measurement cannot carry a verdict.", own, doubtful)
    for labels, finding in scopes.findings(summary):
        own = labels | {"finding": finding.id, "severity": finding.severity}
        lost = finding.gpu_time_lost
        families.add("finding_gpu_time_lost_ratio", "The share of GPU time that a finding cost.", own, lost)
    if isinstance(summary, SweepSummary) and summary.is_search:
        families.add("max_gpus", "The most GPUs that met every requirement.", {}, summary.max_gpus or 0)
    return str(families)
