"""A loader that maps its files: what it needs of a storage, and the probe of reading without the mapping."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import CRITICAL, NOTABLE, Finding
from iobench.analysis.diagnosis.probes import CONTROL, REMEDY, setting_text
from iobench.analysis.job.facts import JobLoader, Pace
from iobench.patterns.abilities import Variant
from iobench.results.parts import SettingChange
from iobench.results.storage_model import StorageModel
from iobench.results.workload import Loader

if TYPE_CHECKING:
    from iobench.patterns.training_read.pattern import TrainingRead

_UNMAPPED = {"target.client": "native"}
# In seconds: the most that the remedy is tried for, and how long its control runs.
_LONGEST, _CONTROL = 12.0, 2.0
# The remedy must use up its prefetch queue this many times.
_FEWEST_QUEUES = 3
# A control that reads this many times as fast as the run has met another storage, or the server's cache.
_QUICKER = 1.5


@dataclass(frozen=True)
class MappedLoader(JobLoader):
    """It reads at random in a dataset that is far larger than RAM, so each read fetches a read-ahead."""

    unmapped: JobLoader
    read_ahead: int

    @property
    def fetched_for_each_used(self) -> float:
        size = self.unmapped.loader.request_bytes
        # The first fault fetches around its page. A read that goes on for a quarter of that sets off the next fetch.
        return (self.read_ahead if size <= self.read_ahead / 4 else size + self.read_ahead) / size

    @property
    def loader(self) -> Loader:
        loader, factor = self.unmapped.loader, self.fetched_for_each_used
        return replace(loader, batch_bytes=factor * loader.batch_bytes, request_bytes=factor * loader.request_bytes)

    def pace(self, storage: StorageModel, gpus: int) -> Pace:
        bandwidth = storage.bandwidth and storage.bandwidth / self.fetched_for_each_used
        return self.unmapped.pace(replace(storage, bandwidth=bandwidth), gpus)


def variants(pattern: "TrainingRead", case: Case) -> dict[str, Variant]:
    """Both read the run's own data, since a dataset that is cut to their size would soon be in RAM."""
    steps = min(case.times.steps, int(_LONGEST / pattern.step_time)) if pattern.step_time else 0
    if steps < max(1, min(case.times.steps, _FEWEST_QUEUES * pattern.readers * max(1, pattern.prefetch))):
        return {}
    no_length = {"epochs": None, "steps": None, "duration": None, "checkpoint": None}
    unmapped = pattern.target.model_copy(update={"client": "native"})
    remedy = pattern.changed(no_length | {"steps": steps, "target": unmapped})
    control = pattern.changed(no_length | {"duration": _CONTROL})
    return {
        REMEDY: Variant(setting_text(_UNMAPPED), remedy, steps * pattern.step_time, set_up_time=0.0),
        CONTROL: Variant("the same settings again", control, _CONTROL, set_up_time=0.0),
    }


def _utilization_unmapped(case: Case) -> float | None:
    tried, control = case.run.probes.get(REMEDY), case.run.probes.get(CONTROL)
    if not (tried and control and case.pace) or tried.problem or control.problem:
        return None
    if control.metrics.get("read.throughput", 0.0) > _QUICKER * case.metrics["read.throughput"]:
        return None
    return tried.metrics.get("gpu.utilization")


def advice(finding: Finding, case: Case, library: str | None) -> Finding:
    finding.settings, finding.probes = _UNMAPPED, [REMEDY]
    in_its_terms = " In Megatron that is `--no-mmap-bin-files`." if library == "megatron" else ""
    fed, times = _utilization_unmapped(case), case.times
    if fed is None or case.pace is None:
        finding.remedy += f" Try {setting_text(_UNMAPPED)}.{in_its_terms}"
    elif fed - case.pace.fed_share < NOTABLE:
        finding.remedy = (
            f"A probe without the mapping gave {fed:.0%}, which is no better. Raise `readers`, so that more faults "
            "wait at once, or get storage that answers sooner."
        )
    else:
        utilization = times.compute / (times.compute / fed + times.saving)
        finding.change = SettingChange(set=dict(_UNMAPPED), utilization=utilization, measured=not times.saving)
        rest = " For the wait that is left, try more `readers`." if fed < 1 - CRITICAL else ""
        finding.remedy = f"Set {setting_text(_UNMAPPED)}.{in_its_terms} {finding.remedy}{rest}"
    return finding
