"""`too-short`: too few requests or steps for the figures to hold."""

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import WARNING, Finding
from iobench.analysis.diagnosis.kinds import TooLittleWork
from iobench.analysis.hooks import Turn, in_turn
from iobench.base.units import counted, format_time

TOO_SHORT = "The run is too short to trust"
# With fewer, one odd step or request moves a figure by over a tenth.
FEWEST_STEPS, _FEWEST_REQUESTS = 10, 10
# In seconds. A library may move any size in two requests, so its run is judged by its time.
_LONG_ENOUGH = 1.0


def _few_requests(case: Case) -> Finding | None:
    requests = case.feed.requests or case.run.total(case.run.measurement.traffic).requests
    is_a_librarys_way = case.run.workload.library is not None and case.metrics["elapsed"] >= _LONG_ENOUGH
    if requests >= _FEWEST_REQUESTS or is_a_librarys_way:
        return None
    evidence = f"It made {counted(requests, 'request')} in {format_time(case.metrics['elapsed'])}."
    return TooLittleWork(TOO_SHORT, evidence, "Move more data, or run for longer.", fixed_severity="warning")


def _few_steps(case: Case) -> Finding | None:
    times = case.times
    # Where a pattern saves, its own rules know how many steps and saves are enough.
    if times.steps >= FEWEST_STEPS or case.run.workload.saving:
        return None
    utilization = times.compute / times.total
    with_first_wait = times.compute / (times.total + times.warm_up)
    return TooLittleWork(
        TOO_SHORT,
        f"It had {counted(times.steps, 'step')}, and the wait for the first is not counted.",
        f"Run at least {FEWEST_STEPS} steps.",
        fixed_severity="warning" if utilization - with_first_wait >= WARNING else "info",
    )


@in_turn(Turn.TOO_SHORT)
def too_short(case: Case) -> Finding | None:
    if case.has_named(TooLittleWork):
        return None
    return _few_steps(case) if case.paced else _few_requests(case)
