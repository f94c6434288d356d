"""Logs a saved result to Weights & Biases. It runs as a process of its own, so that no fault of it can harm a run."""

import os
import sys
from typing import Any

import numpy as np
import wandb

from iobench.reports import scopes
from iobench.results.files.result import SUMMARY_FILE, Result, load_result
from iobench.results.summary import ContractSummary

_PROJECT = "iobench"
# The timeline's series of the seconds in which the GPUs waited for data.
_WAITING = "waiting"
_FINDING_COLUMNS = ("id", "severity", "title", "gpu_time_lost", "cost_per_day", "evidence", "remedy")
_CHECK_COLUMNS = ("metric", "require", "value", "verdict", "reason")


def _log_timeline(run: Any, result: Result, prefix: str) -> None:
    """Bytes a second over all GPUs, and the share of the time spent waiting, against the run's own clock."""
    rows = result.table("timeline")
    if not len(rows["value"]):
        return
    width, clock = float(rows["seconds"][0]), f"{prefix}timeline/seconds"
    bins = np.rint(rows["start"] / width).astype(int)
    rates = {}
    for name in dict.fromkeys(rows["series"]):
        if name == _WAITING or name.startswith(("read/", "write/")):
            chosen = rows["series"] == name
            rates[f"{prefix}timeline/{name}"] = np.bincount(bins[chosen], rows["value"][chosen], bins.max() + 1) / width
    for name in rates:
        run.define_metric(name, step_metric=clock, summary="none")
    for index in range(bins.max() + 1):
        run.log({clock: index * width} | {name: float(values[index]) for name, values in rates.items()})


def _table(columns: tuple[str, ...], records: list[tuple[scopes.Labels, Any]]) -> Any:
    rows = [[labels.get("test", ""), *(getattr(record, key) for key in columns)] for labels, record in records]
    return wandb.Table(columns=["test", *columns], data=rows)


def log_result(result: Result) -> None:
    summary = result.record
    config = scopes.identity(result) | {"command": summary.command, "pattern": summary.pattern}
    # This process's own load, packages and repository say nothing of the measurement.
    settings = wandb.Settings(console="off", disable_git=True, x_disable_stats=True, x_disable_meta=True, quiet=True)
    project = os.environ.get("WANDB_PROJECT", _PROJECT)
    name = os.environ.get("WANDB_NAME", summary.name)
    with wandb.init(project=project, name=name, job_type=summary.kind, config=config, settings=settings) as run:
        _log_timeline(run, result, "")
        for test in summary.tests if isinstance(summary, ContractSummary) else ():
            for number, repeat in enumerate(test.runs, 1):
                if (result.folder / repeat.folder / SUMMARY_FILE).is_file():
                    _log_timeline(run, load_result(result.folder / repeat.folder), f"{test.name}/{number}/")
        findings = _table(_FINDING_COLUMNS, list(scopes.findings(summary)))
        checks = _table(_CHECK_COLUMNS, list(scopes.checks(summary)))
        run.log({**summary.metrics, "findings": findings, "checks": checks})
        run.summary["status"] = summary.status


if __name__ == "__main__":
    try:
        log_result(load_result(sys.argv[1]))
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {error}")
