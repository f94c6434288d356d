"""Puts the jobs that run at the same time into one pattern."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from iobench.base.errors import InputError
from iobench.base.units import written_time
from iobench.config.document import KeyPath, YamlDocument
from iobench.config.recipes.fio.job import Job
from iobench.config.recipes.fio.translation import SOURCES, JobLoad
from iobench.config.recipes.recipe import Group


@dataclass
class _Team:
    keys: dict[str, Any]
    files: int
    shared_name: str | None
    gpus: int

    def written(self) -> dict[str, Any]:
        sharing = "same" if self.shared_name else "own"
        objects = self.files if self.shared_name else self.files * self.gpus
        return {"gpus": self.gpus, **self.keys, "sharing": sharing, "objects": objects}


def stonewalled(jobs: Sequence[Job]) -> list[list[Job]]:
    groups: list[list[Job]] = []
    for job in jobs:
        if job.is_on("stonewall") or not groups:
            groups.append([])
        groups[-1].append(job)
    return groups


def _common(loads: Sequence[JobLoad], name: str, value_of: Callable[[JobLoad], Any]) -> Any:
    first, *others = loads
    for other in others:
        if value_of(other) != value_of(first):
            raise InputError(
                f"{other.job.origin}: {name}: jobs that run at the same time must agree on this in iobench; "
                "give them the same value, or put `stonewall` between them"
            )
    return value_of(first)


def _joined(teams: Sequence[_Team]) -> list[_Team]:
    found: list[_Team] = []
    for team in teams:
        control_verdict = (team.keys, team.files, team.shared_name)
        if alike := next((one for one in found if (one.keys, one.files, one.shared_name) == control_verdict), None):
            alike.gpus += team.gpus
        else:
            found.append(team)
    return found


def _teams(loads: Sequence[JobLoad], duration: float) -> list[_Team]:
    teams = []
    for load in loads:
        keys = dict(load.keys)
        is_endless = duration and load.job.is_on("time_based")
        if not is_endless and (duration or load.laps != 1):
            keys["laps"] = int(load.laps) if load.laps % 1 == 0 else load.laps
        teams.append(_Team(keys, load.files, load.shared_name, load.copies))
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
    keys: dict[str, Any] = {"direct": _common(loads, "direct", lambda load: load.is_direct), "client": None}
    if queued := [load for load in loads if load.is_queued]:
        keys["client"] = "io_uring"
        # Without O_DIRECT, libaio carries out each request before it takes the next.
        if not keys["direct"] and _common(queued, "ioengine", lambda load: load.engine in ("libaio", "aio")):
            keys["queue_buffered"] = False
    return keys


def group_of(jobs: Sequence[Job], source: str) -> tuple[Group, list[JobLoad]]:
    loads = list(map(JobLoad, jobs))
    duration = _common(loads, "runtime", lambda load: load.job.seconds("runtime"))
    warmup = _common(loads, "ramp_time", lambda load: load.job.seconds("ramp_time"))
    _common(loads, "startdelay", lambda load: load.job.text("startdelay", "0"))
    teams = _teams(loads, duration)
    keys = {"pattern": "throughput", **_load_keys(teams)}
    keys |= {key: written_time(seconds) for key, seconds in (("duration", duration), ("warmup", warmup)) if seconds}
    if _common(loads, "invalidate", lambda load: load.keeps_cache):
        keys["page_cache"] = "keep"
    first = jobs[0]
    origins: dict[KeyPath, str] = {
        (key,): first.options[name].origin for key, name in SOURCES.items() if name in first.options
    }
    notes = ["Each of fio's jobs is one simulated GPU."]
    notes += dict.fromkeys(note for load in loads for note in load.notes)
    names = [load.shared_name for load in loads if load.shared_name]
    if len(teams) > 1 and len(set(names)) < len(names):
        notes.append("Jobs with different options get files of their own here, even where they name the same one.")
    name = ", ".join(
        dict.fromkeys(job.options["name"].value or job.name if "name" in job.options else job.name for job in jobs)
    )
    group = Group(name, YamlDocument(source, keys, origins={(): first.origin, **origins}), notes)
    group.folder_keys = _folder_keys(loads)
    if lack := next(filter(None, (load.lacks_size for load in loads)), None):
        group.lacks["object_size"] = lack
    if len(teams) == 1 and not teams[0].shared_name:
        group.objects_a_gpu = teams[0].files
    return group, loads
