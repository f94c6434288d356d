"""`iobench profile`. Standard output belongs to the job, so the profiler speaks on standard error."""

import contextlib
import os
import shlex
import sys
from functools import partial

import click

from iobench.base.errors import InputError
from iobench.base.faults import explain
from iobench.base.log import log, log_error, logging_to_folder
from iobench.cli import options
from iobench.cli.main import complain
from iobench.cli.terminal.documents import say, show_result
from iobench.profiler.network.peers import Hints
from iobench.profiler.pattern_files import write_patterns
from iobench.profiler.profile import WELL_COVERED
from iobench.profiler.recording import Recording
from iobench.profiler.summary import summarize
from iobench.profiler.tracing.launch import Ending, check_command, run_traced, standard_streams
from iobench.profiler.tracing.tracer import measure_overhead
from iobench.results.files.result import Result
from iobench.results.files.tables import save_tables
from iobench.results.summary import ProfileSummary
from iobench.runner.output import files as output
from iobench.runner.output.result_folder import ResultFolder

_UNFINISHED = "the job has not finished, or the profiler was killed"


def _check_include(path: str) -> None:
    if "://" in path and not path.startswith("s3://"):
        raise InputError(f"--include {path}: only paths and s3:// URLs can be profiled; give one of those")
    if not path:
        raise InputError("--include is empty; give a path or an s3:// URL")


def save_profile(folder: ResultFolder, outline: ProfileSummary, recording: Recording, ending: Ending) -> Result:
    try:
        profile = recording.analyse()
        if profile:
            folder.save_measurement(partial(save_tables, folder.path, profile.activity.measurement))
        patterns = write_patterns(folder.path, profile) if profile else []
        summary = summarize(outline, profile, ending)
        assert summary.profile
        summary.profile.patterns = patterns
    except Exception as error:
        fault = explain(error)
        log_error(fault)
        ending.problem = (error.strerror if isinstance(error, OSError) else None) or str(fault)
        summary = summarize(outline, None, ending)
    return folder.save(summary, with_report=True)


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


def _save_and_show(
    folder: ResultFolder, outline: ProfileSummary, recording: Recording, ending: Ending, as_json: bool
) -> None:
    """Whatever becomes of the profile, the caller gets the job's exit code."""
    try:
        result = save_profile(folder, outline, recording, ending)
        if as_json:
            options.print_json(result.summary)
        else:
            _print(result)
        failure = folder.failure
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
    for path in include:
        _check_include(path)
    check_command(job)
    overhead = measure_overhead()
    outline = ProfileSummary(name=f"profile-{os.path.basename(job[0])}", status="failed", **output.provenance())
    folder = ResultFolder.for_command(out, outline.model_copy(update={"error": _UNFINISHED}))
    with contextlib.ExitStack() as until_the_end:
        until_the_end.enter_context(logging_to_folder(folder.path))
        until_the_end.callback(folder.close, None)
        log.info("%s, with %s", outline.command, outline.versions)
        hints = Hints.of(job, os.environ)
        recording = Recording(folder.path, overhead, include, standard_streams(), live=True, hints=hints)
        recording.sampler.start()
        ending = run_traced(job, recording.feed, output_to_error=as_json)
        recording.sampler.finish()
        log.info("The job ended with exit code %d", ending.exit_code)
        _save_and_show(folder, outline, recording, ending, as_json)
    return ending.exit_code
