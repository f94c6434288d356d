"""Puts the jobs that run at the same time into one pattern."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from iobench.base.errors import InputError
from iobench.base.units import written_time
from iobench.config.document import KeyPath, YamlDocument
from iobench.config.recipes.fio.files import LaidOut
from iobench.config.recipes.fio.job import Job
from iobench.config.recipes.fio.translation import SOURCES, JobLoad
from iobench.config.recipes.recipe import Group
from iobench.patterns.throughput.keys import MOST_TEAMS


@dataclass
class _Team:
    keys: dict[str, Any]
    files: int
    shared_name: str | None
    gpus: int

    def written(self) -> dict[str, Any]:
        sharing = {"sharing": "same" if self.shared_name else "own"} if self.keys["moves"] == "blocks" else {}
        objects = self.files if self.shared_name else self.files * self.gpus
        return {"gpus": self.gpus, **self.keys, **sharing, "objects": objects}


def stonewalled(jobs: Sequence[Job]) -> list[list[Job]]:
    groups: list[list[Job]] = []
    for job in jobs:
        if job.is_on("stonewall") or not groups or job.file != groups[-1][-1].file:
            groups.append([])
        groups[-1].append(job)
    return groups


def loads_of(groups: Sequence[Sequence[Job]]) -> Iterator[list[JobLoad]]:
    """A job with `create_only` sends nothing, but later ones find its files."""
    found: dict[str, LaidOut] = {}
    for jobs in groups:
        loads = [JobLoad(job, found) for job in jobs if job.is_on("create_only")]
        found = _after(loads, found)
        loads = [JobLoad(job, found) for job in jobs if not job.is_on("create_only")]
        found = _after(loads, found)
        if loads:
            yield loads


def _after(loads: Sequence[JobLoad], before: dict[str, LaidOut]) -> dict[str, LaidOut]:
    after = before | {load.files.name: load.laid_out() for load in loads}
    return {name: files for name, files in after.items() if files}


def _common(loads: Sequence[JobLoad], name: str, value_of: Callable[[JobLoad], Any]) -> Any:
    first, *others = loads
    for other in others:
        if value_of(other) != value_of(first):
            raise InputError(
                f"{other.job.origin}: {name}: jobs that run at the same time must agree on this in iobench. "
                "Give them the same value, or put `stonewall` between them"
            )
    return value_of(first)


def _joined(teams: Sequence[_Team]) -> list[_Team]:
    found: list[_Team] = []
    for team in teams:
        kind = (team.keys, team.files, team.shared_name)
        alike = next((one for one in found if (one.keys, one.files, one.shared_name) == kind), None)
        # Each job counts its increments from its own first copy.
        if alike and "offset_increment" not in team.keys:
            alike.gpus += team.gpus
        else:
            found.append(team)
    return found


def _teams(loads: Sequence[JobLoad], duration: float) -> list[_Team]:
    teams = []
    for load in loads:
        for copies, keys in load.teams():
            if load.job.is_endless or (keys["laps"] == 1 and not duration):
                del keys["laps"]
            shared_name = load.shared_name if keys["moves"] == "blocks" else None
            teams.append(_Team(keys, load.files.count, shared_name, copies))
    if len(teams) > MOST_TEAMS:
        raise InputError(
            f"{loads[0].job.origin}: at most {MOST_TEAMS} different jobs can run at once. Give them one `size`"
        )
    teams = _joined(teams)
    for team in teams:
        # A job that has its file to itself is like any other.
        team.shared_name = team.shared_name if team.gpus > 1 else None
    return _joined(teams)


def _load_keys(teams: Sequence[_Team]) -> dict[str, Any]:
    """The first team's keys that all have stand at the top, and each team lists where it differs."""
    first, *_ = written = [team.written() for team in teams]
    if len(written) == 1:
        return first
    common = {key: value for key, value in first.items() if all(key in team for team in written)}
    common["gpus"] = sum(team.gpus for team in teams)
    own = [{key: value for key, value in team.items() if key == "gpus" or common.get(key) != value} for team in written]
    return common | {"teams": own}


def _folder_keys(loads: Sequence[JobLoad]) -> dict[str, Any]:
    keys: dict[str, Any] = {"direct": _common(loads, "direct", lambda load: load.job.is_direct), "client": None}
    if any(load.is_queued for load in loads):
        keys["client"] = "io_uring"
        queued = [load for load in loads if load.is_queued or load.keys["concurrency"] > 1]
        # Without O_DIRECT, libaio carries out each request before it takes the next.
        if not keys["direct"] and _common(queued, "ioengine", lambda load: load.engine in ("libaio", "aio")):
            keys["queue_buffered"] = False
    return keys


def _check_starts_and_ends(loads: Sequence[JobLoad]) -> None:
    are_timed = all(load.job.is_endless for load in loads)
    end_together = are_timed or sum(load.copies for load in loads) == 1
    for job in (load.job for load in loads):
        if job.is_on("exitall") and not (end_together and job.text("exit_what", "group") == "group"):
            raise job.options["exitall"].refusal("Remove it, or end all jobs together with `time_based` and `runtime`")
        if job.is_a_range("startdelay"):
            raise job.options["startdelay"].refusal("Give all jobs one delay")
    _common(loads, "startdelay", lambda load: load.job.seconds("startdelay"))


def group_of(loads: Sequence[JobLoad], source: str) -> Group:
    duration = _common(loads, "runtime", lambda load: load.job.seconds("runtime"))
    warmup = _common(loads, "ramp_time", lambda load: load.job.seconds("ramp_time"))
    _check_starts_and_ends(loads)
    teams = _teams(loads, duration)
    keys = {"pattern": "throughput", **_load_keys(teams)}
    keys |= {key: written_time(seconds) for key, seconds in (("duration", duration), ("warmup", warmup)) if seconds}
    if _common(loads, "invalidate", lambda load: load.keeps_cache):
        keys["page_cache"] = "keep"
    first = loads[0].job
    origins: dict[KeyPath, str] = {
        (key,): first.options[name].origin for key, name in SOURCES.items() if name in first.options
    }
    notes = ["Each of fio's jobs is one simulated GPU."]
    notes += dict.fromkeys(note for load in loads for note in load.notes)
    names = [load.shared_name for load in loads for _ in load.teams() if load.shared_name]
    if len(teams) > 1 and len(set(names)) < len(names):
        notes.append(
            "Jobs with different options or amounts get files of their own here, even where they name the same one."
        )
    name = ", ".join(dict.fromkeys(load.job.title for load in loads))
    group = Group(name, YamlDocument(source, keys, origins={(): first.origin, **origins}), notes)
    group.folder_keys = _folder_keys(loads)
    if lack := next(filter(None, (load.lacks_size for load in loads)), None):
        group.lacks["object_size"] = lack
    if len(teams) == 1 and not teams[0].shared_name:
        group.objects_a_gpu = teams[0].files
    return group
