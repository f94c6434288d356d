"""Result folders of runs and contracts that ran on the virtual clock."""

from pathlib import Path

from iobench.analysis.summary import summarize
from iobench.commands.validate.contract_runs import ContractRuns, folders_of
from iobench.results.files.measurement_file import save_raw
from iobench.results.files.result import Result
from iobench.results.parts import TargetFacts
from tests.support.simulation import Store, raw_run


def saved_run(folder, pattern, timing):
    """`timing()` gives a new Store's `seconds`."""
    raw = raw_run(pattern, {place: Store(timing()) for place in pattern.named_targets()})
    raw.summary.targets = [
        TargetFacts(name=name, url=place.target.url, client="native", prices=place.target.prices)
        for name, place in pattern.named_targets().items()
    ]
    Path(folder).mkdir(parents=True)
    save_raw(Path(folder), raw)
    (result := Result.of(Path(folder), summarize(raw, pattern))).save()
    return result


def saved_contract(folder, contract, timing, started="2026-01-01T03:00:00Z", status="complete", skipped=()):
    state = ContractRuns(contract, {"started": started, "command": "iobench validate", "versions": {}})
    state.skipped = list(skipped)
    for number, test in state.tests:
        for name in folders_of(number, test):
            state.runs[name] = saved_run(Path(folder) / name, test.pattern, timing).record
    (result := Result.of(Path(folder), state.summary(None).model_copy(update={"status": status}))).save()
    return result
