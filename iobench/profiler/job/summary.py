"""A profile as the body of `summary.json`."""

from collections.abc import Sequence

import numpy as np

from iobench.analysis.diagnosis.kinds import Straggler
from iobench.analysis.diagnosis.rules import diagnose, reported
from iobench.analysis.guard import Guard
from iobench.analysis.metrics.catalogue import Catalogue
from iobench.profiler.job.assumptions import assumptions
from iobench.profiler.job.findings import ProfiledJob
from iobench.profiler.job.headline import headline
from iobench.profiler.job.profile import Profile
from iobench.profiler.job.tables import tables
from iobench.profiler.tracing import events
from iobench.results.host_profile import HostProfile
from iobench.results.parts import ReportedFinding
from iobench.results.profile import OperationFigures, ProfileFigures, StepFigures
from iobench.results.summary import ProfileSummary


def _operations(profile: Profile) -> dict[str, OperationFigures]:
    tallies = {operation: profile.run.requests(operation) for operation in events.OPERATIONS}
    return {
        name: OperationFigures(requests=tally.requests, seconds=tally.seconds, latency_p99=tally.latency.quantile(0.99))
        for name, tally in tallies.items()
        if tally.requests
    }


def _steps(profile: Profile) -> list[StepFigures]:
    found = []
    for index, table in profile.timing.tables.items() if profile.timing else ():
        rank = profile.ranks[index]
        p50, p99 = np.quantile(table["seconds"][:-1], [0.5, 0.99]).tolist() if rank.facts.steps else (None, None)
        seconds, data, saving, peer = (float(table[name].sum()) for name in ("seconds", "data", "saving", "peer"))
        found.append(
            StepFigures(
                rank=rank.number,
                host=rank.host,
                steps=rank.facts.steps,
                seconds=seconds,
                time_p50=p50,
                time_p99=p99,
                data_stall=data,
                checkpoint_stall=saving,
                peer_wait=peer if profile.has_all_waits else None,
            )
        )
    return found


def _findings(profile: Profile, hooks: ProfiledJob, guard: Guard) -> list[ReportedFinding]:
    run = profile.run_with_steps()
    run.catalogue = Catalogue(dict(hooks.metric_definitions))
    if not (run.measurement.traffic or run.measurement.steps):
        return []
    diagnosis = diagnose(run, hooks, guard)
    # The general rule would name the same rank again, by its requests.
    again = diagnosis.case.findings_of(Straggler)[1:]
    return [reported(finding, diagnosis.case) for finding in diagnosis.findings if finding not in again]


def summarize(outline: ProfileSummary, hosts: Sequence[HostProfile], profile: Profile | None) -> ProfileSummary:
    """`outline` has the profile's name, and when and how it was started. `hosts` includes those that saw nothing."""
    summary = outline.model_copy()
    summary.status = "interrupted" if any(host.is_interrupted for host in hosts) else "complete"
    if broken := next((host for host in hosts if host.problem), None):
        problem = f"on {broken.host}, {broken.problem}" if len(hosts) > 1 else broken.problem
        summary.status, summary.error = (
            "failed",
            f"the profile is incomplete, but the job was not affected. The cause: {problem}",
        )
    if profile is None:
        summary.headline, summary.profile = (
            ["Nothing was recorded."],
            ProfileFigures(exit_code=hosts[0].figures.exit_code),
        )
        return summary
    run, hooks, guard = profile.run, ProfiledJob(profile), Guard()
    summary.definitions = dict(hooks.metric_definitions)
    summary.gpus, summary.workload, summary.spans = len(profile.ranks), run.workload, run.measurement.spans
    summary.metrics, summary.per_gpu, summary.retries = run.metrics, profile.per_gpu(), dict(run.measurement.retries)
    summary.headline, summary.assumptions = headline(profile), assumptions(profile)
    summary.findings = _findings(profile, hooks, guard)
    own = {"operations": _operations(profile), "steps": _steps(profile), "library": profile.library}
    summary.profile = profile.figures.model_copy(update=own)
    summary.sections = tables(summary.profile, summary.per_gpu, summary.metrics)
    summary.problems, summary.analysis = guard.problems, "partial" if guard.problems else "whole"
    return summary
