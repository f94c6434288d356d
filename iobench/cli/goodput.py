"""`iobench goodput`."""

from collections.abc import Callable
from typing import Any

import click

from iobench.analysis.job_model import model_job
from iobench.cli import options, terminal
from iobench.config.document import Document
from iobench.config.overrides import set_value
from iobench.config.patterns import Setting
from iobench.config.validation import validate
from iobench.core.errors import InputError
from iobench.core.job import JobSpec
from iobench.core.result import load_result
from iobench.core.units import format_share, format_time, parse_time
from iobench.reports import verdict


def _time(name: str, text: str) -> Callable[[Any], Any]:
    return click.option(name, metavar="TIME", callback=options.parsed(parse_time), help=text)


@click.command("goodput")
@click.argument("result", required=False)
@_time("--save", "How long a save blocks training. It replaces a result's tiers.")
@_time("--restart", "From a failure until the restore begins. Default: the job's, or 5 min.")
@_time("--mttf", "The job's mean time to failure.")
@_time("--interval", "Compute between saves. Default: the best.")
@options.gpus
@options.settings
@options.as_json
def command(
    result: str | None,
    save: float | None,
    restart: float | None,
    mttf: float | None,
    interval: float | None,
    gpus: str | None,
    settings: tuple[str, ...],
    as_json: bool,
) -> None:
    """Model goodput and the best checkpoint interval, from a saved RESULT or from the options.

    --set changes the keys of `job`, and --gpus its size.
    """
    summary: dict[str, Any] = load_result(result).summary if result else {"metrics": {}, "gpus": 1}
    flags = [
        Setting(key, value, f"--{key}")
        for key, value in {"restart": restart, "mttf": mttf, "interval": interval}.items()
    ]
    job = _job(summary, [*(flag for flag in flags if flag.value is not None), *options.to_settings(settings, gpus)])
    metrics, facts = summary["metrics"], summary.get("facts", {})
    if save is not None:
        metrics = {"tier.storage.write_time": save, "gpu.utilization": 1.0, "gpu.checkpoint_stall": 0.0}
        tier = {"name": "storage", "every": 1, "survives_node_loss": True}
        facts = {"tiers": [tier], "scale": 1, "interval": interval}
    if "tiers" not in facts:
        raise InputError("there is no save time; give the result of a run with checkpoints, or --save")
    if job.mttf is None:
        raise InputError("the mean time to failure is not known; give --mttf, such as --mttf 7.9h")
    measured_gpus, step_time = summary.get("gpus", 1), summary.get("facts", {}).get("step_time")
    if problem := job.mfu_problem(measured_gpus, step_time):
        raise InputError(problem)
    model = model_job(job, metrics, facts, measured_gpus if save is None else job.gpus or measured_gpus)
    if model.goodput is None:
        raise InputError("no save finished in that run; give another result, or --save")
    if as_json:
        options.print_json(model.goodput | {"metrics": model.metrics, "assumptions": model.assumptions})
    else:
        _print(model.goodput, model.metrics, model.assumptions)


def _job(summary: dict[str, Any], settings: list[Setting]) -> JobSpec:
    document = Document("the result's job", dict(summary.get("pattern", {}).get("job", {})))
    for setting in settings:
        set_value(document, setting.key.removeprefix("job."), setting.value, setting.origin)
    return validate(JobSpec, document.data, document)


def _print(report: dict[str, Any], metrics: dict[str, float], assumptions: list[str]) -> None:
    terminal.say(verdict.job_line({"metrics": metrics}), "bold")
    if report["interval"] != report["best_interval"]:
        terminal.say(
            f"The best interval is {format_time(report['best_interval'])}, for {format_share(report['best_goodput'])}."
        )
    if len(report["choices"]) > 1 or not report["survives_node_loss"]:
        terminal.say("Tier choices, best first:")
        rows = ([f"{choice['goodput']:.2%}", verdict.choice_text(choice)] for choice in report["choices"])
        terminal.table(rows, right=False)
    for note in assumptions:
        terminal.say(note, "dim")
