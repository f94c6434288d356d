"""A history of nights that ran on the virtual clock."""

from functools import partial

from iobench.analysis.compare.nights import Tolerances
from iobench.commands.nightly.conclusion import conclude_night
from iobench.commands.nightly.history import History
from iobench.config.contracts import load_contract
from iobench.config.nightly import limit_tests, with_limits
from tests.support.simulation import limited
from tests.support.stored import saved_contract
from tests.support.workloads import paced

# Its two GPUs take 8 MB/s.
READS = {"name": "Reads", "run": paced("./data", steps=40), "require": {"gpu.utilization": ">= 10%"}}


class Nights:
    def __init__(self, folder):
        self.folder, self.history, self.day = folder, History(folder), 0

    def run(self, bandwidth, contract=None, **ending):
        self.day += 1
        contract = contract or with_limits(load_contract({"tests": [READS]}))
        timing = partial(limited, wait=0.02, stream_rate=10e6, bandwidth=bandwidth, request_rate=300)
        folder = self.folder / f"202601{self.day:02d}-030000"
        return saved_contract(folder, contract, timing, f"2026-01-{self.day:02d}T03:00:00Z", **ending), contract

    def __call__(self, bandwidth=60e6, contract=None, accept=False, keep=None, **ending):
        result, contract = self.run(bandwidth, contract, **ending)
        return conclude_night(self.history, result, Tolerances(0.1, 0.4, limit_tests(contract)), accept, keep)

    def names(self):
        return sorted(path.name.removeprefix("202601").removesuffix("-030000") for path in self.folder.iterdir())
