"""The finding of saves that other rules refer to."""

from dataclasses import dataclass, field

from iobench.analysis.diagnosis.finding import Finding


@dataclass
class DrainBacklog(Finding):
    id: str = field(default="drain-backlog", init=False)
