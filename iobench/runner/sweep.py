"""`iobench sweep`: one pattern over a grid of settings, or over as many GPUs as it takes to find the most."""

from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path

from iobench.analysis import scaling
from iobench.analysis.catalogue import format_metric
from iobench.analysis.summary import empty_summary
from iobench.config.overrides import parse_value
from iobench.config.patterns import PatternSource, Setting
from iobench.core.errors import InputError
from iobench.core.pattern import Pattern
from iobench.core.redact import redact_command
from iobench.core.result import Result, Summary
from iobench.core.section import plain_key
from iobench.core.units import counted
from iobench.runner import output, planning
from iobench.runner.session import Session

MOST_POINTS = 1000
Settings = dict[str, str]


@dataclass(frozen=True)
class Sweep:
    source: PatternSource
    # The values of each varied key. Empty in a search for the most GPUs.
    vary: dict[str, list[str]]

    def pattern_at(self, settings: Settings) -> Pattern:
        changes = (Setting(key, parse_value(value), "--vary") for key, value in settings.items())
        return self.source.with_settings(*changes, Setting("probes", False, "sweep")).build()

    def grid(self) -> list[Settings]:
        if prod(map(len, self.vary.values())) > MOST_POINTS:
            raise InputError(f"--vary: a sweep has at most {MOST_POINTS:,} points; give fewer values")
        return [dict(zip(self.vary, values, strict=True)) for values in product(*self.vary.values())]

    def checked(self) -> "Sweep":
        """Every point must be a valid pattern before the first one runs."""
        for settings in self.grid():
            planning.make_plan(pattern := self.pattern_at(settings))
        if not self.vary and not pattern.require:
            raise InputError('--max-gpus needs a `require`; add one, as with --set "require.gpu.utilization=>= 90%"')
        return self


class _Runner:
    def __init__(self, session: Session, sweep: Sweep, folder: Path) -> None:
        self._session, self._sweep, self._folder = session, sweep, folder
        self.results: list[Result] = []
        self.points: list[scaling.Point] = []
        self._runs = 0

    async def run(self, settings: Settings) -> bool:
        """Whether the point met every requirement."""
        hosts = self._session.hosts
        pattern = await hosts.call_on_root(lambda: self._sweep.pattern_at(settings))
        shown = dict(word.split("=", 1) for word in redact_command([f"{key}={text}" for key, text in settings.items()]))
        label = ", ".join(f"{key}={text}" for key, text in shown.items())
        self._runs += 1
        self._session.progress.note(f"Point {self._runs}: {label}")
        inside = self._folder / f"{self._runs:02d}-{output.slug(label)}"
        passed = False
        if result := await self._session.run(pattern, inside, self._sweep.source.notes):
            self.results.append(result)
            self.points.append(_point(shown, result))
            passed = self.points[-1]["passed"] is not False
        return bool((await hosts.gather(passed)).get(0))


def _point(settings: Settings, result: Result) -> scaling.Point:
    summary = result.summary
    notable = [finding["id"] for finding in summary["findings"] if finding["severity"] != "info"]
    busy = [summary["metrics"], *(finding["worst_case"] for finding in summary["findings"])]
    return {
        "settings": settings,
        "folder": result.folder.name,
        **{key: summary[key] for key in ("status", "gpus", "metrics", "checks")},
        "passed": all(check["verdict"] == "pass" for check in summary["checks"]) if summary["checks"] else None,
        "finding": notable[0] if notable else None,
        "lasting_utilization": min(
            (found["gpu.utilization"] for found in busy if "gpu.utilization" in found), default=0
        ),
        "knee": False,
    }


async def run_sweep(session: Session, sweep: Sweep, out: str | None) -> Result | None:
    hosts = session.hosts
    base = await hosts.call_on_root(lambda: sweep.pattern_at(sweep.grid()[0]))
    folder = await session.open_folder(out, "sweep", base.name)
    runner = _Runner(session, sweep, folder)
    # The most GPUs known to pass, and the fewest known to fail.
    passing, failing = 0, base.gpus + 1
    try:
        for settings in sweep.grid() if sweep.vary else ():
            await runner.run(settings)
        step = 1 if sweep.vary else getattr(base, "gpus_per_replica", 1)
        while not sweep.vary and failing - passing > step:
            gpus = base.gpus if failing > base.gpus else (passing + failing) // (2 * step) * step
            passing, failing = (gpus, failing) if await runner.run({"gpus": str(gpus)}) else (passing, gpus)
    except Exception:
        if not hosts.reason:
            raise
    summary = _summary(sweep, base, runner, None if hosts.reason else passing) if runner.points else None
    return await session.finish(folder, summary)


def _summary(sweep: Sweep, base: Pattern, runner: _Runner, most_gpus: int | None) -> Summary:
    points = runner.points if sweep.vary else sorted(runner.points, key=lambda point: point["gpus"])
    varied, metric = list(sweep.vary) or ["gpus"], scaling.plotted_metric(points)
    summary = empty_summary("sweep", base.name, "complete") | output.common_set_up(runner.results)
    summary |= {"varied": varied, "plotted": metric, "points": points, "scaling": None, "headline": []}
    summary["pattern"] = base.model_dump(mode="json", exclude_none=True)
    lines: dict[tuple[str, ...], list[scaling.Point]] = {}
    for point in points:
        lines.setdefault(tuple(point["settings"][key] for key in varied[1:]), []).append(point)
    for line in lines.values():
        if found := scaling.knee(line, plain_key(varied[0]), metric):
            found["knee"] = True
            where = ", ".join(f"{key}={text}" for key, text in found["settings"].items())
            summary["headline"].append(
                f"The knee is at {where}, with {format_metric(metric, found['metrics'][metric])}."
            )
    if list(map(plain_key, varied)) == ["gpus"]:
        summary["scaling"] = scaling.project(points, metric, base.job.gpus if base.job else None, len(summary["hosts"]))
        summary["headline"] += [summary["scaling"]["text"]] if summary["scaling"] else []
    judged = points
    if not sweep.vary:
        summary["max_gpus"] = most_gpus
        summary["headline"].insert(0, _most_gpus_text(most_gpus, points))
        judged = [point for point in points if point["gpus"] == most_gpus] or points[:1]
    summary["checks"] = [{"test": point["folder"]} | check for point in judged for check in point["checks"]]
    return summary


def _most_gpus_text(most: int | None, points: list[scaling.Point]) -> str:
    if most is None:
        return "The search did not finish."
    beyond = next((point for point in points if point["gpus"] > most), None)
    text = (
        f"The requirements hold for up to {counted(most, 'GPU')}" if most else "The requirements hold for no GPU count"
    )
    if beyond is None:
        return f"{text}, which is the most that was tried (`gpus`)."
    if all(check["verdict"] != "fail" for check in beyond["checks"]):
        reason = next(check["reason"] for check in beyond["checks"] if check["reason"])
        return f"{text}. With {beyond['gpus']:,} the result is inconclusive: {reason}."
    return f"{text}."
