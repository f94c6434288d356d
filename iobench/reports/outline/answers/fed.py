"""The first answer for a workload with steps: whether its GPUs were fed."""

from dataclasses import dataclass
from typing import Literal

from iobench.analysis.checks import judge, parse_requirement
from iobench.analysis.diagnosis.finding import NOTABLE
from iobench.analysis.headline import AT_LEAST_BUSY
from iobench.analysis.job.needs import USUAL_UTILIZATION
from iobench.analysis.metrics.catalogue import Catalogue, warmth_label, warmths, without_warmth
from iobench.base.units import format_share
from iobench.results.document import NOT_KNOWN, Answer, Grade, Tone
from iobench.results.parts import Check
from iobench.results.summary import MeasuredSummary

FED, UTILIZATION = "GPUs fed", "gpu.utilization"
State = Literal["starved", "in doubt", "stopped by saves", "fed"]
# The worst comes first.
_WORDS: dict[State, tuple[str, Tone]] = {
    "starved": ("No.", "bad"),
    "in doubt": (NOT_KNOWN, "doubt"),
    "stopped by saves": ("Yes, but saves stop them.", "doubt"),
    "fed": ("Yes.", "good"),
}


@dataclass
class Feeding:
    state: State
    utilization: float
    # The beginning of its metric's name, where it is that of the cold or the warm epochs.
    warmth: str
    doubt: str | None

    @property
    def order(self) -> tuple[int, float]:
        return list(_WORDS).index(self.state), self.utilization

    def answer(self, grade: Grade, test: str | None = None) -> Answer:
        word, tone = _WORDS[self.state]
        when = f" on {warmth_label(self.warmth).lower()} data" if self.warmth else ""
        where = f" in the test {test}" if test else ""
        but = f", but {self.doubt}" if self.doubt else ""
        text = f"They were busy {format_share(self.utilization)} of the time{when}{where}{but}."
        return Answer(FED, word, text, grade, tone)


def _checks(summary: MeasuredSummary) -> list[Check]:
    """The user's own floors for utilization, or else the usual goal. Cold and warm epochs are judged apart."""
    floors = [check for check in summary.checks if check.require.startswith(">") and check.value is not None]
    if own := [check for check in floors if without_warmth(check.metric) == UTILIZATION]:
        return own
    names = [name for prefix in warmths(summary.metrics) if (name := prefix + UTILIZATION) in summary.metrics]
    goal = f">= {USUAL_UTILIZATION}"
    return [judge(parse_requirement(name, goal, Catalogue()), summary) for name in names or [UTILIZATION]]


def has_shrunk_steps(summary: MeasuredSummary) -> bool:
    """The job's model grows saves to their full size, but not what steps wait for."""
    return summary.workload.is_shrunk and summary.workload.saving is None


def _doubt(check: Check, summary: MeasuredSummary) -> str | None:
    if summary.does_no_io:
        return "the target did no I/O"
    if has_shrunk_steps(summary):
        return "the run moved only a part of the job's bytes (see `scale`)"
    if check.verdict != "fail":
        return check.reason
    paused = summary.metrics.get("client.paused_share", 0.0)
    # A pause is known as a share of the whole run, and may all lie in the cold or the warm epochs.
    may_fill_the_epochs = check.metric != UTILIZATION and paused >= NOTABLE
    goal = parse_requirement(check.metric, check.require, Catalogue())
    if paused and (may_fill_the_epochs or goal.holds((check.value or 0.0) + paused)):
        return "iobench itself stood still"
    if AT_LEAST_BUSY in " ".join(summary.headline):
        return "the GPU may have had queued work during the waits"
    return None


def _by_one_check(check: Check, summary: MeasuredSummary) -> Feeding:
    warmth, busy, doubt = check.metric.removesuffix(UTILIZATION), check.value or 0.0, _doubt(check, summary)
    between_saves = 1 - summary.metrics.get(f"{warmth}gpu.checkpoint_stall", 0.0)
    state: State = "starved"
    if doubt:
        state = "in doubt"
    elif check.verdict == "pass":
        state = "fed"
    elif USUAL_UTILIZATION * between_saves <= busy < USUAL_UTILIZATION:
        state = "stopped by saves"
    return Feeding(state, busy, warmth, doubt)


def feeding(summary: MeasuredSummary) -> Feeding:
    return min((_by_one_check(check, summary) for check in _checks(summary)), key=lambda one: one.order)
