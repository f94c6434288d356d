"""A result with all that a comparison reads, so that the analysis opens no file."""

from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from numpy.typing import NDArray

from iobench.results.summary import Summary

Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class LoadedResult:
    # As the user named it, and without links or relative parts.
    folder: PurePath
    real_folder: PurePath
    record: Summary
    # Of a single measurement.
    timeline: Columns = field(default_factory=dict)
    histograms: Columns = field(default_factory=dict)
    # By subfolder: a contract's finished runs, or a run's members. A baseline that was kept as its summary has none.
    parts: dict[str, "LoadedResult"] = field(default_factory=dict)

    @classmethod
    def of_summary(cls, record: Summary) -> "LoadedResult":
        """Enough where the noise inside its runs is not asked for."""
        return cls(PurePath(), PurePath(), record)
