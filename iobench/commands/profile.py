"""`iobench profile`."""

import contextlib
import os
from functools import partial
from typing import NamedTuple

from iobench.base.errors import InputError, IobenchError
from iobench.base.faults import explain
from iobench.base.log import log, log_error, logging_to_folder
from iobench.profiler.network.peers import Hints
from iobench.profiler.pattern_files import write_patterns
from iobench.profiler.recording import Recording
from iobench.profiler.summary import summarize
from iobench.profiler.tracing.launch import Ending, check_command, run_traced, standard_streams
from iobench.profiler.tracing.tracer import measure_overhead
from iobench.results.files.result import Result
from iobench.results.files.tables import save_tables
from iobench.results.summary import ProfileSummary
from iobench.runner.output.provenance import provenance
from iobench.runner.output.result_folder import ResultFolder

_UNFINISHED = "the job has not finished, or the profiler was killed"


class Profiled(NamedTuple):
    # The job's own.
    exit_code: int
    result: Result | None
    # What kept the profile from being saved whole.
    failure: IobenchError | None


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


def profile(
    job: tuple[str, ...], include: tuple[str, ...], out: str | None, output_to_error: bool, arguments: list[str]
) -> Profiled:
    for path in include:
        _check_include(path)
    check_command(job)
    overhead = measure_overhead()
    outline = ProfileSummary(name=f"profile-{os.path.basename(job[0])}", status="failed", **provenance(arguments))
    folder = ResultFolder.for_command(out, outline.model_copy(update={"error": _UNFINISHED}))
    with contextlib.ExitStack() as until_the_end:
        until_the_end.enter_context(logging_to_folder(folder.path))
        until_the_end.callback(folder.close, None)
        log.info("%s, with %s", outline.command, outline.versions)
        hints = Hints.of(job, os.environ)
        recording = Recording(folder.path, overhead, include, standard_streams(), live=True, hints=hints)
        recording.sampler.start()
        ending = run_traced(job, recording.feed, output_to_error=output_to_error)
        recording.sampler.finish()
        log.info("The job ended with exit code %d", ending.exit_code)
        try:
            return Profiled(ending.exit_code, save_profile(folder, outline, recording, ending), folder.failure)
        except Exception as error:
            log_error(failure := explain(error))
            return Profiled(ending.exit_code, None, failure)
