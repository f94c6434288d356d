"""Saves and loads a raw run: `measurement.json.gz`, and the Parquet tables beside it."""

import gzip
import json
import zlib
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from pydantic import Field, ValidationError

from iobench.base.errors import InputError
from iobench.base.redact import redact_all
from iobench.results.files.result import describe_mismatch
from iobench.results.files.tables import TABLE_FILES, load_table, save_tables
from iobench.results.files.writing import replacing
from iobench.results.limits import Level
from iobench.results.measured.histogram import Histogram
from iobench.results.measured.measurement import (
    Answers,
    Flow,
    FlowTraffic,
    Measurement,
    Request,
    Span,
    StepTimes,
    Stretch,
    Tally,
    Visit,
    WorkerHealth,
)
from iobench.results.measured.raw import RawRun
from iobench.results.measured.timeline import BINS, Timeline
from iobench.results.record import Metrics, Record
from iobench.results.summary import RunSummary

MEASUREMENT_FILE = "measurement.json.gz"
MEASUREMENT_FORMAT = 1
# The file is written while the probes wait, so speed matters more than size.
_QUICK_COMPRESSION = 1


class _StoredWorker(Record):
    host: str
    gpus: tuple[int, int]
    parts: int
    cores: int
    cpu_time: float
    peak_memory: int
    loop_lag: Histogram
    load_width: float
    load: dict[str, list[float]]

    @classmethod
    def of(cls, worker: WorkerHealth) -> "_StoredWorker":
        alike = {key: value for key, value in vars(worker).items() if key not in ("gpus", "load")}
        load = {name: values[0].tolist() for name, values in worker.load.series.items()}
        return cls(gpus=(worker.gpus.start, worker.gpus.stop), load_width=worker.load.width, load=load, **alike)

    def restored(self) -> WorkerHealth:
        load = Timeline(range(1))
        load.width = self.load_width
        load.series = {name: np.array([values]) for name, values in self.load.items()}
        gpus = range(*self.gpus)
        return WorkerHealth(
            self.host, gpus, self.parts, self.cores, self.cpu_time, self.peak_memory, self.loop_lag, load
        )


class _Stored(Record):
    """All of a raw run but its timeline and kept requests, which the tables hold."""

    format: int = MEASUREMENT_FORMAT
    summary: RunSummary
    planned: Metrics
    gpu_hosts: list[str]
    elapsed: float
    cut_short: bool
    bin_width: float
    # Each flow's tallies, by GPU and by epoch.
    traffic: list[tuple[Flow, dict[int, Tally], dict[int, Tally]]]
    retries: dict[str, int]
    errors: int
    # A name, an epoch and the sum.
    sums: list[tuple[str, int, float]]
    steps: dict[int, StepTimes]
    data_stall: dict[int, float]
    spans: list[Span]
    visits: list[tuple[Visit, float, float]]
    workers: list[_StoredWorker]
    # Earlier writers of this format left out the rest.
    pauses: list[Stretch] = Field(default_factory=list)
    answers: dict[str, list[Answers]] = Field(default_factory=dict)
    # A phase, a GPU and the seconds.
    waits_for_others: list[tuple[str, int, float]] = Field(default_factory=list)
    rungs: list[Level] = Field(default_factory=list)
    # An endpoint, an operation and the attempts.
    endpoints: list[tuple[str, str, Tally]] = Field(default_factory=list)
    worst: dict[str, tuple[float, str]] = Field(default_factory=dict)
    times: dict[str, Histogram] = Field(default_factory=dict)


def save_raw(folder: Path, raw: RawRun) -> None:
    """The tables go first, so that a folder with the measurement's file has them too."""
    for scope, member in raw.members.items():
        (folder / scope).mkdir(exist_ok=True)
        save_raw(folder / scope, member)
    found = raw.measurement
    save_tables(folder, found)
    stored = _Stored(
        summary=raw.summary,
        planned=raw.planned,
        gpu_hosts=raw.gpu_hosts,
        elapsed=found.elapsed,
        cut_short=found.cut_short,
        bin_width=found.timeline.width,
        traffic=[(flow, traffic.by_gpu, traffic.by_epoch) for flow, traffic in found.traffic.items()],
        retries=found.retries,
        errors=found.errors,
        sums=[(name, epoch, amount) for (name, epoch), amount in found.sums.items()],
        steps=found.steps,
        data_stall=found.data_stall,
        spans=found.spans,
        visits=[(visit, start, end) for visit, (start, end) in found.visits.items()],
        workers=list(map(_StoredWorker.of, found.workers)),
        pauses=found.pauses,
        answers=found.answers,
        waits_for_others=[(phase, gpu, seconds) for (phase, gpu), seconds in found.waits_for_others.items()],
        rungs=found.levels,
        endpoints=[(endpoint, operation, tally) for (endpoint, operation), tally in found.endpoints.items()],
        worst=found.worst,
        times=found.times,
    ).model_dump()
    for key in ("summary", "retries", "sums"):
        stored[key] = redact_all(stored[key])
    with replacing(folder / MEASUREMENT_FILE) as file:
        file.write(gzip.compress(json.dumps(stored).encode(), _QUICK_COMPRESSION))


def _read(file: Path) -> _Stored:
    def damaged(problem: object) -> InputError:
        return InputError(f"{file} is damaged ({problem}). Copy the result folder again")

    try:
        content = json.loads(gzip.decompress(file.read_bytes()))
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise damaged(error) from error
    number = content.get("format") if isinstance(content, dict) else None
    if isinstance(number, int) and number > MEASUREMENT_FORMAT:
        raise InputError(f"{file} has format {number}, which is newer than this iobench. Upgrade iobench")
    try:
        return _Stored.model_validate(content)
    except ValidationError as error:
        raise damaged(describe_mismatch(error)) from None


def _timeline(folder: Path, gpus: int, bin_width: float) -> Timeline:
    timeline, rows = Timeline(range(gpus)), load_table(folder, "timeline")
    timeline.width = bin_width
    bins = np.rint(rows["start"] / bin_width).astype(int)
    for name in dict.fromkeys(rows["series"]):
        chosen = rows["series"] == name
        timeline.series[name] = np.zeros((gpus, BINS))
        timeline.series[name][rows["gpu"][chosen], bins[chosen]] = rows["value"][chosen]
    return timeline


def _kept_requests(folder: Path) -> defaultdict[str, list[Request]]:
    kept = defaultdict(list)
    columns = (column.tolist() for column in load_table(folder, "requests").values())
    for why, *fields in zip(*columns, strict=True):
        # The lot only decided which requests were kept.
        kept[why].append(Request(0.0, *fields))
    return kept


def load_raw(folder: Path) -> RawRun:
    stored = _read(folder / MEASUREMENT_FILE)
    for name in TABLE_FILES:
        if not (folder / name).is_file():
            raise InputError(f"{folder} lacks {name}, so it cannot be analysed. Copy the result folder again")
    kept = _kept_requests(folder)
    found = Measurement(
        _timeline(folder, len(stored.gpu_hosts), stored.bin_width),
        elapsed=stored.elapsed,
        cut_short=stored.cut_short,
        retries=Counter(stored.retries),
        errors=stored.errors,
        spans=stored.spans,
        visits={visit: (start, end) for visit, start, end in stored.visits},
        sampled=kept["sample"],
        slowest=kept["slowest"],
        failed=kept["error"],
        workers=[worker.restored() for worker in stored.workers],
        pauses=stored.pauses,
        answers=stored.answers,
        waits_for_others={(phase, gpu): seconds for phase, gpu, seconds in stored.waits_for_others},
        levels=stored.rungs,
        worst=stored.worst,
    )
    found.endpoints.update(((endpoint, operation), tally) for endpoint, operation, tally in stored.endpoints)
    for flow, by_gpu, by_epoch in stored.traffic:
        found.traffic[flow] = FlowTraffic(defaultdict(Tally, by_gpu), defaultdict(Tally, by_epoch))
    found.sums.update(((name, epoch), amount) for name, epoch, amount in stored.sums)
    found.steps.update(stored.steps)
    found.data_stall.update(stored.data_stall)
    found.times.update(stored.times)
    members = {member.scope: load_raw(folder / member.scope) for member in stored.summary.members}
    return RawRun(stored.summary, stored.planned, stored.gpu_hosts, found, members)
