"""What the charts call a flow of requests, and in which order they show them."""

from collections.abc import Iterable

from iobench.reports.charts import canvas
from iobench.results.measurement import MAIN_PHASE, Flow, Role
from iobench.results.summary import MeasuredSummary

_SHORT_LABELS: dict[tuple[Role | None, str], str] = {(Role.SAVE, "write"): "Saves", (Role.RESTORE, "read"): "Restore"}


class FlowNames:
    def __init__(self, summary: MeasuredSummary, flows: Iterable[Flow]) -> None:
        self._roles = {MAIN_PHASE: Role.MAIN} | {span.name: span.role for span in summary.spans}
        self._has_loader = summary.workload.loader is not None
        self._several_places = len({flow.place for flow in flows if self.role(flow) is not Role.MAIN}) > 1

    def role(self, flow: Flow) -> Role | None:
        return self._roles.get(flow.activity)

    def order(self, flow: Flow) -> int:
        """The main flow comes first, and so keeps its colour from run to run."""
        order = {Role.MAIN: 0, Role.SAVE: 1, Role.RESTORE: 3}
        return order.get(self.role(flow) or Role.PART, 2)

    def label(self, flow: Flow) -> str:
        operation, activity, place = flow
        requests = f"{operation}es" if operation.endswith("s") else f"{operation}s"
        if self.role(flow) is Role.MAIN:
            return "Loader reads" if self._has_loader and operation == "read" else requests.capitalize()
        text = _SHORT_LABELS.get((self.role(flow), operation))
        text = text or (activity if operation in activity else f"{activity} {requests}").capitalize()
        return canvas.label(f"{text}, {place}" if self._several_places else text)
