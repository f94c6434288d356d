"""`iobench profile`. Standard output belongs to the job, so the profiler speaks on standard error."""

import contextlib
import os
import shlex
import sys
from pathlib import Path

import click

from iobench.analysis.summary import empty_summary
from iobench.cli import options
from iobench.cli.terminal import print_ending, print_findings, say
from iobench.core.errors import InputError, explain
from iobench.core.redact import redact
from iobench.core.result import Result, Summary
from iobench.profiler.launch import Ending, check_command, run_traced, standard_streams
from iobench.profiler.pattern_files import write_patterns
from iobench.profiler.profile import Recording
from iobench.profiler.summary import summarize
from iobench.profiler.tracer import measure_overhead
from iobench.runner import output

_UNFINISHED = "the job has not finished, or the profiler was killed"


def _check_include(path: str) -> None:
    if "://" in path and not path.startswith("s3://"):
        raise InputError(f"--include {path}: only paths and s3:// URLs can be profiled; give one of those")
    if not path:
        raise InputError("--include is empty; give a path or an s3:// URL")


def save_profile(folder: Path, name: str, recording: Recording, ending: Ending, provenance: Summary) -> Result:
    try:
        profile = recording.analyse()
        summary = summarize(name, profile, ending)
        summary["profile"]["patterns"] = write_patterns(folder, profile) if profile else []
    except Exception as error:
        ending.problem = (error.strerror if isinstance(error, OSError) else None) or str(explain(error))
        profile, summary = None, summarize(name, None, ending)
    result = output.save(folder, summary | provenance, profile.activity.measurement if profile else None)
    output.save_report(result)
    return result


def _print(result: Result) -> None:
    summary = result.summary
    with contextlib.redirect_stdout(sys.stderr):
        for line in summary["headline"]:
            say(line, "bold")
        print_findings(summary["findings"])
        say(" ".join(summary["assumptions"]), "dim")
        if patterns := summary["profile"].get("patterns"):
            say(f"Replay it: iobench run {shlex.quote(str(result.folder / patterns[0]))} --target TARGET", wrap=False)
            if patterns[1:]:
                say(f"Or edit {' or '.join(patterns[1:])} in the same folder.")
        print_ending(result)
    if summary["error"]:
        click.echo(f"iobench: {summary['error']}", err=True)


@click.command("profile", context_settings={"allow_interspersed_args": False})
@click.argument("job", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option("--include", metavar="PATH", multiple=True, help="Count only this path or s3:// URL as data; repeatable.")
@options.out
@options.as_json
def command(job: tuple[str, ...], include: tuple[str, ...], out: str | None, as_json: bool) -> int:
    """Run COMMAND unchanged, record its I/O, and write a report and a pattern that replays it.

    The job's input, output, signals and exit code pass through. With --json its output goes to standard error.
    """
    for path in include:
        _check_include(path)
    check_command(job)
    overhead, provenance, name = measure_overhead(), output.provenance(), f"profile-{os.path.basename(job[0])}"
    folder = output.make_folder(out, name)
    output.save(folder, empty_summary("profile", name, "failed") | {"error": _UNFINISHED} | provenance)
    recording = Recording(folder, overhead, include, standard_streams(), live=True)
    ending = run_traced(job, recording.feed, output_to_error=as_json)
    # Whatever becomes of the profile, the caller gets the job's exit code.
    try:
        result = save_profile(folder, name, recording, ending, provenance)
        options.print_json(result.summary) if as_json else _print(result)
    except Exception as error:
        with contextlib.suppress(OSError):
            click.echo(f"iobench: the job was not affected, but {redact(str(explain(error)))}", err=True)
    return ending.exit_code
