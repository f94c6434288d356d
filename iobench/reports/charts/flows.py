"""What the charts call a flow of requests, in which order they show them, and in which colour."""

from collections import Counter
from collections.abc import Collection
from itertools import cycle

from iobench.reports.charts import canvas
from iobench.results.loaded import Columns
from iobench.results.measured.measurement import MAIN_PHASE, Flow, Role
from iobench.results.summary import MeasuredSummary

_SHORT_LABELS: dict[tuple[Role | None, str], str] = {(Role.SAVE, "write"): "Saves", (Role.RESTORE, "read"): "Restore"}
# As the chart of saves has them. A role's further flows take darker and lighter shades.
_SHADES: dict[Role | None, tuple[str, ...]] = {
    Role.SAVE: (canvas.ORANGE, "#8f4a0b", "#f3b679"),
    Role.DRAIN: (canvas.PURPLE, "#c3a8de", "#4b2a6e"),
    Role.RESTORE: (canvas.GREEN, "#11452f", "#86d2b3"),
}
_TRANSFERS = ("read", "write")


def flows_in(histograms: Columns) -> set[Flow]:
    return set(map(Flow, *(histograms[name] for name in Flow._fields)))


class FlowNames:
    """It is made from all of a run's flows, so that each is the same in every chart that shows it."""

    def __init__(self, summary: MeasuredSummary, flows: Collection[Flow]) -> None:
        self._roles = {MAIN_PHASE: Role.MAIN} | {span.name: span.role for span in summary.spans}
        self._has_loader = summary.workload.loader is not None
        self._several_places = len({flow.place for flow in flows if self.role(flow) is not Role.MAIN}) > 1
        self._colours = self._choose_colours(sorted(flows, key=self.order))

    def role(self, flow: Flow) -> Role | None:
        return self._roles.get(flow.activity)

    def order(self, flow: Flow) -> tuple[bool, int, bool, Flow]:
        """The main flow comes first, and so keeps its colour from run to run."""
        turn = {Role.MAIN: 0, Role.SAVE: 1, Role.RESTORE: 3}.get(self.role(flow) or Role.PART, 2)
        reads_for_a_drain = (self.role(flow), flow.operation) == (Role.DRAIN, "read")
        return flow.operation not in _TRANSFERS, turn, reads_for_a_drain, flow

    def _choose_colours(self, flows: list[Flow]) -> dict[Flow, str]:
        taken = {_SHADES[role][0] for role in map(self.role, flows) if role in _SHADES}
        free = cycle([colour for colour in canvas.COLOURS if colour not in taken])
        found, seen = {}, Counter[Role | None]()
        for flow in flows:
            shades = _SHADES.get(role := self.role(flow))
            found[flow] = shades[seen[role] % len(shades)] if shades else next(free)
            seen[role] += 1
        return found

    def colour(self, flow: Flow) -> str:
        return self._colours[flow]

    def label(self, flow: Flow) -> str:
        operation, activity, place = flow
        requests = f"{operation}es" if operation.endswith("s") else f"{operation}s"
        if self.role(flow) is Role.MAIN:
            return "Loader reads" if self._has_loader and operation == "read" else requests.capitalize()
        text = _SHORT_LABELS.get((self.role(flow), operation))
        text = text or (activity if operation in activity else f"{activity} {requests}").capitalize()
        return canvas.label(f"{text}, {place}" if self._several_places else text)
