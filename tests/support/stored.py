"""Result folders of runs and contracts that ran on the virtual clock."""

from pathlib import Path

from iobench.analysis.summary import summarize
from iobench.commands.validate.contract_runs import ContractRuns
from iobench.results.files.measurement_file import save_raw
from iobench.results.files.result import Result
from iobench.results.parts import TargetFacts
from iobench.runner.planning import PlannedRun
from tests.support.simulation import Store, probe, raw_run


def saved_run(folder, pattern, timing, probes=False, probed=(), pauses=()):
    """`timing()` gives a new Store's `seconds`."""
    stores = {place: Store(timing()) for place in pattern.named_targets()}
    raw = raw_run(pattern, stores)
    raw.measurement.pauses = list(pauses)
    raw.summary.probed_storage = list(probed)
    raw.summary.targets = [
        TargetFacts(name=name, url=place.target.url, client="native", prices=place.target.prices)
        for name, place in pattern.named_targets().items()
    ]
    if probes:
        probe(pattern, raw, stores)
    Path(folder).mkdir(parents=True)
    save_raw(Path(folder), raw)
    (result := Result.of(Path(folder), summarize(raw, pattern))).save()
    return result


def saved_contract(
    folder, contract, timing, started="2026-01-01T03:00:00Z", status="complete", skipped=(), probes=False
):
    state = ContractRuns(contract, {"started": started, "command": "iobench validate", "versions": {}})
    state.skipped = list(skipped)
    state.due = {test.name: PlannedRun.of(test.pattern) for _, test in state.tests}
    for _, _, name, run, _ in state.steps():
        state.runs[name] = saved_run(
            Path(folder) / name, run.pattern, timing, probes and run.pattern.probes, run.probed
        ).record
    (result := Result.of(Path(folder), state.summary(None).model_copy(update={"status": status}))).save()
    return result
