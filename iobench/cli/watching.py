"""`--metrics-port` and `--wandb`. A failure of either is reported, and changes neither the run nor its exit code."""

import functools
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import click

from iobench.base.units import format_time
from iobench.results.files.result import Result
from iobench.runner.progress import Progress

# In seconds. Without a network, W&B would retry for hours.
_WANDB_PATIENCE = 180


@dataclass(frozen=True)
class Watching:
    port: int | None = None
    address: str = "127.0.0.1"
    wandb: bool = False

    def start(self, progress: Progress) -> None:
        if self.wandb and not find_spec("wandb"):
            progress.note("Nothing will be logged to W&B, which is not installed. pip install wandb")
        if self.port is None:
            return
        from iobench.reports.live import serve

        try:
            progress.watcher, port = serve(self.address, self.port)
        except (OSError, ValueError) as error:
            progress.note(f"Going on without live figures: cannot listen on {self.address}:{self.port}: {error}")
        else:
            progress.note(f"Live figures are at /metrics, on {self.address}:{port}")

    def finish(self, result: Result, progress: Progress) -> None:
        if self.wandb and find_spec("wandb") and (problem := _log_to_wandb(result)):
            progress.note(f"The result is saved, but could not be logged to W&B: {problem}")


def _log_to_wandb(result: Result) -> str | None:
    command = [sys.executable, "-P", "-m", "iobench.reports.wandb_log", str(result.folder)]
    try:
        # Standard output is for the result alone.
        done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=2, timeout=_WANDB_PATIENCE, check=False)
    except subprocess.TimeoutExpired:
        return f"it took over {format_time(_WANDB_PATIENCE)}. Without a network, set WANDB_MODE=offline"
    except OSError as error:
        return str(error)
    return "its message is above" if done.returncode else None


def watching_options(command: Callable[..., int]) -> Callable[..., int]:
    """The command gets them as one argument, `watching`."""

    @click.option(
        "--metrics-port", metavar="PORT", type=click.IntRange(0, 65535), help="Serve live figures to Prometheus."
    )
    @click.option(
        "--metrics-address", metavar="ADDRESS", default=Watching.address, show_default=True, help="Where to serve them."
    )
    @click.option("--wandb", is_flag=True, help="Log the timeline, metrics and findings to Weights & Biases.")
    @functools.wraps(command)
    def with_watching(metrics_port: int | None, metrics_address: str, wandb: bool, **others: Any) -> int:
        return command(watching=Watching(metrics_port, metrics_address, wandb), **others)

    return with_watching
