"""`checkpoint-stall`: training stands still while it saves."""

from iobench.analysis.case import NOTABLE, Case, Finding
from iobench.analysis.meaning import Turn, in_turn
from iobench.base.units import format_share


@in_turn(Turn.SAVES)
def blocking_saves(case: Case) -> Finding | None:
    if case.saving < NOTABLE:
        return None
    return Finding(
        "checkpoint-stall",
        "Saving blocks training",
        f"Training stood still for saves {format_share(case.metrics['gpu.checkpoint_stall'])} of the time.",
        "Save in the background, to a faster tier, or less often.",
        saving=case.saving,
    )
