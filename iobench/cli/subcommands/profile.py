"""`iobench profile`. Where it starts the job, standard output is the job's, and it speaks on standard error."""

import contextlib
import shlex
import sys

import click

from iobench.base.errors import InputError
from iobench.base.faults import explain
from iobench.base.log import log_error
from iobench.base.units import parse_time
from iobench.cli import options
from iobench.cli.main import complain
from iobench.cli.terminal.documents import say, show_result
from iobench.commands.profile import Profiled, merge, profile, profile_running
from iobench.profiler.job.profile import WELL_COVERED
from iobench.profiler.tracing.launch import Job
from iobench.results.files.result import Result
from iobench.results.summary import ProfileSummary

# In seconds.
_DURATION = 30.0


def _print(result: Result, has_a_job: bool) -> None:
    summary = result.record
    assert isinstance(summary, ProfileSummary) and summary.profile
    with contextlib.redirect_stdout(sys.stderr if has_a_job else sys.stdout):
        show_result(result)
        patterns = summary.profile.patterns
        if summary.metrics.get("profile.coverage", 1) < WELL_COVERED:
            patterns = [name for name in patterns if name != "pattern.yaml"]
        if patterns:
            first, *models = patterns
            verb = "Replay it" if first == "pattern.yaml" else "Run a model of it"
            lacks_a_step = first == "training-read.yaml" and "profile.step_time" not in summary.metrics
            flags = "--target TARGET --set step_time=TIME" if lacks_a_step else "--target TARGET"
            say(f"{verb}: iobench run {shlex.quote(str(result.folder / first))} {flags}", wrap=False)
            if models:
                say(f"Or edit {' or '.join(models)} in the same folder.")
    if summary.error:
        complain(summary.error)


def _show(profiled: Profiled, as_json: bool, has_a_job: bool) -> None:
    """Whatever becomes of the profile, the caller gets the job's exit code."""
    failure = profiled.failure
    try:
        if profiled.result and as_json:
            options.print_json(profiled.result.summary)
        elif profiled.result:
            _print(profiled.result, has_a_job)
        elif profiled.part:
            complain(f"this host's part is in {profiled.part}. The first host writes the job's result")
    except Exception as error:
        failure = explain(error)
        log_error(failure)
    if failure:
        with contextlib.suppress(OSError):
            complain(f"{failure}. The job was not affected")


def _refuse(given: dict[str, object], beside: str) -> None:
    for name, value in given.items():
        if value:
            raise InputError(f"{name} does not go with {beside}. Remove one of the two")


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Options may follow the folders of --merge, while all that follows a job's program is the job's."""
        own = args[: args.index("--")] if "--" in args else args
        ctx.allow_interspersed_args = "--merge" in own and own[0].startswith("-")
        return super().parse_args(ctx, args)


@click.command("profile", cls=_Command)
@click.argument("words", metavar="[-- COMMAND... | FOLDER...]", nargs=-1)
@click.option("--step", metavar="MODULE:FUNCTION", help="A function whose return ends a step, if none is found.")
@click.option("--include", metavar="PATH", multiple=True, help="Count only this path or s3:// URL as data; repeatable.")
@click.option("--no-trace", is_flag=True, help="Leave out strace: steps and bytes only, at next to no cost to the job.")
@click.option("--pid", metavar="PID", type=click.IntRange(min=1), help="Watch a running job, with its children.")
@click.option("--duration", metavar="TIME", callback=options.parsed(parse_time), help="For --pid. Default: 30s.")
@click.option("--merge", "merges", is_flag=True, help="Make one result from the profiles of a job's hosts.")
@options.out
@options.as_json
def command(
    words: tuple[str, ...],
    step: str | None,
    include: tuple[str, ...],
    no_trace: bool,
    pid: int | None,
    duration: float | None,
    merges: bool,
    out: str | None,
    as_json: bool,
) -> int:
    """Run COMMAND unchanged, or watch a running job, and report how long its steps wait for data and saves.

    The job's input, output, signals and exit code pass through. With --json its output goes to standard error.
    """
    if duration is not None and pid is None:
        raise InputError("--duration is for --pid. Give the running job's id, or remove it")
    if merges:
        _refuse({"--pid": pid, "--step": step, "--include": include, "--no-trace": no_trace}, "--merge")
        if not words:
            raise InputError("--merge needs the profiles' folders, as in `iobench profile --merge a b --out both`")
        profiled = merge(words, out, options.arguments())
    elif pid is not None:
        _refuse({"a command": words, "--step": step}, "--pid")
        profiled = profile_running(pid, _DURATION if duration is None else duration, include, out, options.arguments())
    elif words:
        profiled = profile(Job(words, step, as_json, not no_trace), include, out, options.arguments())
    else:
        raise InputError("give a job, as in `iobench profile -- python train.py`, or a running one with --pid")
    _show(profiled, as_json, has_a_job=not merges and pid is None)
    return profiled.exit_code
