"""`iobench profile`: of a command, of a running job, and of several hosts' profiles together."""

import contextlib
import os
import re
import secrets
import shutil
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from iobench.base.errors import InputError, IobenchError
from iobench.base.faults import explain
from iobench.base.log import log, log_error, logging_to_folder
from iobench.cluster.launchers import launched
from iobench.profiler.attach import hints_of, running_process, watch_running
from iobench.profiler.host.part import part_of
from iobench.profiler.host.recording import Recorded, Recording
from iobench.profiler.job.merging import place
from iobench.profiler.job.pattern_files import write_patterns
from iobench.profiler.job.profile import Profile
from iobench.profiler.job.summary import summarize
from iobench.profiler.network.peers import Hints
from iobench.profiler.tracing.launch import Ending, Job, check_command, run_job, standard_streams
from iobench.profiler.tracing.tracer import NoTracer, measure_overhead
from iobench.results.files.host_profile_files import HOSTS_FOLDER, finished_parts, load_part, save_part
from iobench.results.files.result import Result, load_result
from iobench.results.files.tables import save_tables
from iobench.results.files.trace import Trace
from iobench.results.host_profile import HostProfile, Part
from iobench.results.profile import ProfileFigures
from iobench.results.summary import ProfileSummary
from iobench.runner.output.files import slug
from iobench.runner.output.profile_folder import ProfileFolder
from iobench.runner.output.provenance import provenance
from iobench.runner.output.result_folder import ResultFolder

_UNFINISHED = "the job has not finished, or the profiler was killed. `iobench profile --merge` joins what hosts saved"
_STEP_FUNCTION = re.compile(r"[\w.-]+:\w+(\.\w+)*")
# In seconds. Fewer give no usable share, and more make py-spy's record too large.
_SHORTEST_WATCH, _LONGEST_WATCH = 1, 3600


class Profiled(NamedTuple):
    # The job's own.
    exit_code: int
    result: Result | None
    # What kept the profile from being saved whole.
    failure: IobenchError | None
    # Where this host's part is, if another host writes the result.
    part: Path | None = None


def _check_include(paths: Sequence[str]) -> None:
    for path in paths:
        if "://" in path and not path.startswith("s3://"):
            raise InputError(f"--include {path}: only paths and s3:// URLs can be profiled. Give one of those")
        if not path:
            raise InputError("--include is empty. Give a path or an s3:// URL")


def _outline(name: str, arguments: list[str] | None, job: Sequence[str] = ()) -> ProfileSummary:
    return ProfileSummary(name=name, status="failed", **provenance(arguments, job))


def this_host(name: str, **facts: object) -> HostProfile:
    own = {"id": secrets.token_hex(8), "host": socket.gethostname(), "figures": ProfileFigures(exit_code=0)}
    return HostProfile.model_validate({"name": name, **own, **facts})


def _cause(error: Exception) -> str:
    log_error(fault := explain(error))
    return (error.strerror if isinstance(error, OSError) else None) or str(fault)


def save_result(folder: ResultFolder, outline: ProfileSummary, parts: Sequence[Part]) -> Result:
    hosts, recorded = [part.facts for part in parts], [part for part in parts if part.facts.ranks]
    try:
        profile = Profile(recorded) if recorded else None
        if profile:
            folder.save_measurement(partial(save_tables, folder.path, profile.measurement))
        patterns = write_patterns(folder.path, profile) if profile else []
        summary = summarize(outline, hosts, profile)
        assert summary.profile
        summary.profile.patterns = patterns
    except Exception as error:
        summary = summarize(outline, [hosts[0].model_copy(update={"problem": _cause(error)})], None)
    return folder.save(summary, with_report=True)


@contextlib.contextmanager
def _opened(out: str | None, outline: ProfileSummary, job: Sequence[str]) -> Iterator[ProfileFolder]:
    folder = ProfileFolder(out, outline.model_copy(update={"error": _UNFINISHED}), *launched(), job)
    with contextlib.ExitStack() as until_the_end:
        until_the_end.enter_context(logging_to_folder(folder.result.path if folder.is_first else folder.part))
        until_the_end.callback(folder.result.close, None)
        log.info("%s, with %s", outline.command, outline.versions)
        yield folder


def _finish(
    folder: ProfileFolder,
    outline: ProfileSummary,
    host: HostProfile,
    analyse: Callable[[], Recorded | None],
    ending: Ending,
) -> Profiled:
    """Whatever becomes of the profile, the job's exit code is handed on."""
    try:
        part = part_of(host, analyse(), ending)
    except Exception as error:
        ending.problem = _cause(error)
        part = part_of(host, None, ending)
    try:
        save_part(folder.part, part)
        if not folder.is_to_write_the_result(has_failed=bool(ending.exit_code or ending.signal)):
            return Profiled(ending.exit_code, None, None, folder.part)
        result = None
        for paths in folder.parts_to_merge():
            result = save_result(folder.result, outline, [part if at == folder.part else load_part(at) for at in paths])
        return Profiled(ending.exit_code, result, folder.result.failure)
    except Exception as error:
        log_error(failure := explain(error))
        return Profiled(ending.exit_code, None, failure)


def _own_exit_code(result: Result | None, failure: IobenchError | None) -> int:
    """Where there is no job's to hand on."""
    return 3 if failure or (result and result.record.status == "failed") else 0


def _task() -> int | None:
    task, tasks = launched()
    return task if tasks > 1 else None


def profile(job: Job, include: Sequence[str], out: str | None, arguments: list[str]) -> Profiled:
    _check_include(include)
    if job.step_function is not None and not _STEP_FUNCTION.fullmatch(job.step_function):
        raise InputError(f"--step {job.step_function}: write MODULE:FUNCTION, such as train:step or loop:Trainer.step")
    check_command(job.command)
    try:
        overhead, missing = (measure_overhead(), None) if job.wants_trace else (None, "--no-trace was given")
    except NoTracer as error:
        overhead, missing = None, str(error)
    outline = _outline(f"profile-{os.path.basename(job.command[0])}", arguments, job.command)
    host = this_host(outline.name, is_traced=overhead is not None, missing=missing, tasks=launched()[1])
    with _opened(out, outline, job.command) as folder:
        hints = Hints.of(job.command, os.environ)
        recording = Recording(folder.part, overhead, include, standard_streams(), live=True, hints=hints)
        recording.sampler.start()
        recording.begin(0.0 if overhead else time.time())
        ending = run_job(job, overhead is not None, recording.feed, recording.watching)
        recording.sampler.finish()
        log.info("The job ended with exit code %d", ending.exit_code)
        return _finish(folder, outline, host, partial(recording.analyse, _task()), ending)


def profile_running(
    pid: int, seconds: float, include: Sequence[str], out: str | None, arguments: list[str]
) -> Profiled:
    _check_include(include)
    if not _SHORTEST_WATCH <= seconds <= _LONGEST_WATCH:
        raise InputError("--duration must be between 1s and 1h. 30s gives the waits within about two points")
    process, outline = running_process(pid), _outline(f"profile-{pid}", arguments)
    with _opened(out, outline, ()) as folder:
        recording = Recording(folder.part, None, include, hints=hints_of(process))
        ending, sampled, missing = watch_running(process, seconds, recording)
        host = this_host(outline.name, is_traced=False, is_attached=True, missing=missing, tasks=launched()[1])
        profiled = _finish(folder, outline, host, partial(recording.analyse, _task(), sampled), ending)
    exit_code = 128 + ending.signal if ending.signal else _own_exit_code(profiled.result, profiled.failure)
    return profiled._replace(exit_code=exit_code)


def _parts_in(folder: str) -> list[Path]:
    if parts := finished_parts(Path(folder).expanduser()):
        return parts
    result = load_result(folder)
    if result.record.kind != "profile":
        raise InputError(f"{folder} holds a {result.record.kind}, and no profile. Give what `iobench profile` wrote")
    raise InputError(f"{folder} has no host's finished part under {HOSTS_FOLDER}/. Profile that host again")


def merge(folders: Sequence[str], out: str | None, arguments: list[str]) -> Profiled:
    """A part that is given twice counts once. The new folder gets copies, so that it can be merged again."""
    loaded = {path: load_part(path) for folder in folders for path in _parts_in(folder)}
    distinct = {part.facts.id: (path, part) for path, part in loaded.items()}.values()
    parts = [part for _, part in distinct]
    if len({part.facts.is_attached for part in parts}) > 1:
        raise InputError("some of these profiles are of --pid and some of a command. Merge only those of one kind")
    for trace in filter(None, (part.trace for part in parts)):
        try:
            Trace(trace)
        except ValueError as error:
            raise InputError(str(error)) from None
    # It refuses the parts of different jobs, before anything is written.
    place([part for part in parts if part.facts.ranks])
    outline = _outline(parts[0].facts.name, arguments)
    folder = ResultFolder.for_command(out, outline.model_copy(update={"error": _UNFINISHED}))
    with contextlib.ExitStack() as until_the_end:
        until_the_end.enter_context(logging_to_folder(folder.path))
        until_the_end.callback(folder.close, None)
        for path, part in distinct:
            shutil.copytree(path, folder.path / HOSTS_FOLDER / slug(f"{part.facts.host[:40]}-{part.facts.id}"))
        result = save_result(folder, outline, parts)
    return Profiled(_own_exit_code(result, folder.failure), result, folder.failure)
