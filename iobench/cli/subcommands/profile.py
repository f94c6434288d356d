"""`iobench profile`. Standard output belongs to the job, so the profiler speaks on standard error."""

import contextlib
import shlex
import sys

import click

from iobench.base.faults import explain
from iobench.base.log import log_error
from iobench.cli import options
from iobench.cli.main import complain
from iobench.cli.terminal.documents import say, show_result
from iobench.commands.profile import Profiled, profile
from iobench.profiler.profile import WELL_COVERED
from iobench.results.files.result import Result
from iobench.results.summary import ProfileSummary


def _print(result: Result) -> None:
    summary = result.record
    assert isinstance(summary, ProfileSummary) and summary.profile
    with contextlib.redirect_stdout(sys.stderr):
        show_result(result)
        patterns = summary.profile.patterns
        if summary.metrics.get("profile.coverage", 1) < WELL_COVERED:
            patterns = [name for name in patterns if name != "pattern.yaml"]
        if patterns:
            first, *models = patterns
            verb = "Replay it" if first == "pattern.yaml" else "Run a model of it"
            say(f"{verb}: iobench run {shlex.quote(str(result.folder / first))} --target TARGET", wrap=False)
            if models:
                say(f"Or edit {' or '.join(models)} in the same folder.")
    if summary.error:
        complain(summary.error)


def _show(profiled: Profiled, as_json: bool) -> None:
    """Whatever becomes of the profile, the caller gets the job's exit code."""
    failure = profiled.failure
    try:
        if profiled.result and as_json:
            options.print_json(profiled.result.summary)
        elif profiled.result:
            _print(profiled.result)
    except Exception as error:
        failure = explain(error)
        log_error(failure)
    if failure:
        with contextlib.suppress(OSError):
            complain(f"the job was not affected, but {failure}")


@click.command("profile", context_settings={"allow_interspersed_args": False})
@click.argument("job", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option("--include", metavar="PATH", multiple=True, help="Count only this path or s3:// URL as data; repeatable.")
@options.out
@options.as_json
def command(job: tuple[str, ...], include: tuple[str, ...], out: str | None, as_json: bool) -> int:
    """Run COMMAND unchanged, record its I/O, and write a report and a pattern that replays it.

    The job's input, output, signals and exit code pass through. With --json its output goes to standard error.
    """
    profiled = profile(job, include, out, output_to_error=as_json, arguments=options.arguments())
    _show(profiled, as_json)
    return profiled.exit_code
