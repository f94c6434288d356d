"""The runs that a sweep may make, and `sweep.yaml`, from which they can be made after a kill."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, Literal, NamedTuple

import yaml
from pydantic import Field, ValidationError

from iobench.base.errors import InputError
from iobench.base.redact import redact_command
from iobench.config.document import YamlDocument
from iobench.config.overrides import Setting, parse_value
from iobench.config.patterns import PatternSource
from iobench.config.standalone import standalone_keys
from iobench.config.writing import Keys
from iobench.patterns.abilities import input_files_of
from iobench.results.record import Record
from iobench.runner.planning import PlannedRun

MOST_POINTS = 1000
SWEEP_FORMAT = 1
# The values to try for each key, as they are written.
Vary = Mapping[str, list[str]]


class PlannedPoint(NamedTuple):
    # Without secrets.
    settings: dict[str, str]
    source: PatternSource
    run: PlannedRun

    def keys(self, files: Mapping[Path, str]) -> Keys:
        return standalone_keys(self.run.pattern, self.source.written_out().data, files)


def _point(source: PatternSource, settings: dict[str, str], notes: list[str]) -> PlannedPoint:
    changes = (Setting(key, parse_value(value), "--vary") for key, value in settings.items())
    source = source.with_settings(*changes, Setting("probes", False, "sweep"))
    words = redact_command([f"{key}={text}" for key, text in settings.items()])
    return PlannedPoint(dict(word.split("=", 1) for word in words), source, PlannedRun.of(source.build(), notes))


class _StoredPoint(Record):
    settings: dict[str, str]
    run: dict[str, Any]


class _Stored(Record):
    format: Literal[1]
    notes: list[str]
    # Why it cannot be resumed, if so.
    obstacle: str | None = None
    points: list[_StoredPoint] = Field(min_length=1, max_length=MOST_POINTS)


@dataclass(frozen=True)
class Sweep:
    # A search for the most GPUs has one, without settings, from which it makes its own.
    points: list[PlannedPoint]

    @classmethod
    def of(cls, source: PatternSource, vary: Vary) -> "Sweep":
        """Every point must be a valid pattern before the first one runs. With nothing to vary, it is a search."""
        if prod(map(len, vary.values())) > MOST_POINTS:
            raise InputError(f"--vary: a sweep has at most {MOST_POINTS:,} points. Give fewer values")
        grid, notes = (dict(zip(vary, values, strict=True)) for values in product(*vary.values())), source.notes
        sweep = cls([_point(source, settings, notes) for settings in grid])
        if sweep.is_search and not sweep.points[0].run.pattern.require:
            raise InputError('--max-gpus needs a `require`. Add one, as with --set "require.gpu.utilization=>= 90%"')
        return sweep

    @property
    def notes(self) -> list[str]:
        return list(self.points[0].run.notes)

    @property
    def is_search(self) -> bool:
        return not self.points[0].settings

    def with_gpus(self, gpus: int) -> PlannedPoint:
        return _point(self.points[0].source, {"gpus": str(gpus)}, self.notes)

    def written_out(self, files: Mapping[Path, str]) -> Keys:
        keys: Keys = {"format": SWEEP_FORMAT, "notes": self.notes}
        if self.is_search and not self._follows_from_first_point():
            keys["obstacle"] = "other keys of its pattern change with the number of GPUs"
        return keys | {"points": [{"settings": point.settings, "run": point.keys(files)} for point in self.points]}

    def _follows_from_first_point(self) -> bool:
        """Whether its written keys give, on half as many GPUs, what the user's file does. DLIO's may not."""
        first = self.points[0]
        pattern, group = first.run.pattern, first.run.pattern.gpus_per_group()
        half = Setting("gpus", max(group, pattern.gpus // (2 * group) * group), "sweep")
        keys = first.keys({path: str(path) for path in input_files_of(pattern).values()})
        try:
            written, given = (one.with_settings(half).build() for one in (_source(keys, Path.cwd()), first.source))
        except InputError:
            return False
        return written.model_dump() == given.model_dump()

    @classmethod
    def load(cls, file: Path) -> "Sweep":
        try:
            content = yaml.safe_load(file.read_bytes())
            if isinstance(content, dict) and isinstance(number := content.get("format"), int) and number > SWEEP_FORMAT:
                raise InputError(f"{file} has format {number}, which is newer than this iobench. Upgrade iobench")
            stored = _Stored.model_validate(content)
        except (OSError, yaml.YAMLError, ValidationError, RecursionError):
            raise InputError(f"{file} is not as iobench writes it. Copy the result folder again") from None
        if stored.obstacle:
            raise InputError(f"--resume: this search cannot go on, since {stored.obstacle}. Run it anew")
        sources = [_source(point.run, file.absolute().parent, str(file)) for point in stored.points]
        points = [
            PlannedPoint(point.settings, source, PlannedRun.of(source.build(), stored.notes))
            for point, source in zip(stored.points, sources, strict=True)
        ]
        return cls(points)


def _source(keys: Keys, folder: Path, name: str = "the sweep") -> PatternSource:
    return PatternSource(YamlDocument(name, keys, folder))
