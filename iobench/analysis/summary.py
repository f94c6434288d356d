"""Puts a run's metrics, findings and verdicts together as the body of `summary.json`."""

from collections.abc import Mapping
from typing import Any

from iobench.analysis import metrics as measured
from iobench.analysis.catalogue import metric_named
from iobench.analysis.checks import judge, parse_requirement
from iobench.analysis.findings import diagnose
from iobench.analysis.job_model import model_job
from iobench.analysis.run import Run
from iobench.core.result import FORMAT, Summary


def empty_summary(kind: str, name: str, status: str) -> Summary:
    """The keys that every summary has, whichever command wrote it."""
    lists = ("per_gpu", "epochs", "findings", "checks", "assumptions", "targets", "hosts", "left_behind")
    head = {"format": FORMAT, "kind": kind, "name": name, "status": status, "error": None, "metrics": {}}
    return head | {key: [] for key in lists}


def summarize(name: str, run: Run, status: str, require: Mapping[str, str]) -> Summary:
    summary = empty_summary("run", name, status)
    summary |= {"gpus": run.gpus, "facts": run.facts, "assumptions": list(run.plan.assumptions)}
    summary["targets"] = [{"name": place} | facts for place, facts in run.targets.items()]
    if run.measurement.workers or run.measurement.traffic:
        summary |= _of_measurement(run, status)
    summary["checks"] = [judge(parse_requirement(metric, text), summary) for metric, text in require.items()]
    return summary


def _of_measurement(run: Run, status: str) -> dict[str, Any]:
    metrics = measured.measured_metrics(run)
    model = model_job(run.job, metrics, run.facts, run.gpus)
    metrics |= model.metrics
    return {
        "metrics": metrics,
        "modelled": [name for name in metrics if (metric := metric_named(name)) and metric.modelled],
        "per_gpu": measured.per_gpu(run),
        "epochs": measured.per_epoch(run),
        "findings": diagnose(run, metrics, model) if status == "complete" else [],
        "assumptions": run.plan.assumptions + model.assumptions,
        "goodput": model.goodput,
        "retries": dict(run.measurement.retries),
        "spans": [span._asdict() for span in run.measurement.spans],
        "probes": [{"name": name} | vars(probe) for name, probe in run.probes.items()],
    }
