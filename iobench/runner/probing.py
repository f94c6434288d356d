"""Chooses the probes that would test a run's diagnosis, within a budget of time, and notes what they measured."""

import time

from iobench.analysis.catalogue import Catalogue
from iobench.analysis.diagnosis import diagnose
from iobench.analysis.guard import Guard
from iobench.analysis.run import Run
from iobench.analysis.summary import measure, run_of
from iobench.base.errors import IobenchError
from iobench.patterns.pattern import Pattern, Plan
from iobench.results.measurement import Measurement
from iobench.results.parts import Probe
from iobench.results.raw import RawRun

# All in seconds. A probe on starved storage overruns its own time, so it gets that again and the grace.
_BUDGET, _GRACE = 30.0, 4.0
_TO_STOP_WORKERS, _TO_START_WORKERS = 2.0, 1.0


class Prober:
    """Every task has one. Only that of task 0 has the run, and chooses."""

    def __init__(self, pattern: Pattern, raw: RawRun | None) -> None:
        self._pattern, self._raw = pattern, raw
        self.variants = pattern.probe_variants()
        self._untried = set(self.variants)
        self._deadline = time.monotonic() + _BUDGET

    def choose(self) -> tuple[str, float] | None:
        """The next probe's name and time limit."""
        if self._raw is None or not self._untried:
            return None
        # A fault here only costs probes. The analysis proper meets it again, and reports it.
        guard, wanted = Guard(), []
        with guard.around("the choice of probes"):
            run = run_of(self._raw)
            measure(run, self._pattern, guard)
            wanted = [name for name in diagnose(run, self._pattern, guard).wanted_probes if name in self._untried]
        if not wanted:
            return None
        seconds = self.variants[wanted[0]].seconds
        time_limit = min(self._deadline - time.monotonic() - _TO_STOP_WORKERS, 2 * seconds + _GRACE)
        if time_limit < seconds + _TO_START_WORKERS:
            return None
        self._untried.remove(wanted[0])
        return wanted[0], time_limit

    def note(self, name: str, plan: Plan, hosts: list[str], found: Measurement, reason: IobenchError | None) -> None:
        if self._raw is None:
            return
        variant = self.variants[name]
        run = Run(found, hosts, plan.workload, Catalogue(self._raw.summary.definitions), plan.metrics)
        measure(run, variant.pattern, Guard())
        problem = None
        if reason:
            problem = str(reason)
        elif found.failed:
            problem = found.failed[0].error
        elif found.cut_short:
            problem = "it ran out of time"
        self._raw.summary.probes.append(Probe(name=name, setting=variant.setting, metrics=run.metrics, problem=problem))
