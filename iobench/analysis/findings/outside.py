"""`unexplained-stall`: GPUs waited while they had no request under way, so the storage is not the cause."""

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import NOTABLE, Finding
from iobench.analysis.diagnosis.kinds import Unexplained
from iobench.analysis.hooks import Turn, in_turn


@in_turn(Turn.OUTSIDE_STORAGE)
def outside_storage(case: Case) -> Finding | None:
    share = case.whereabouts.elsewhere
    lost = min(case.waiting, case.all_waiting * share)
    if lost < NOTABLE:
        return None
    return Unexplained(
        "GPUs wait for something other than the storage",
        f"For {share:.0%} of the time that steps were held up, the late GPUs had no request under way. That rules "
        "out the storage for this part of the stall.",
        "Look at what the workload does between its steps, such as decoding or waiting for another service.",
        lost,
    )
