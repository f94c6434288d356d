"""The ledger's sums, from moments that are given."""

from iobench.engine.recorder import Recorder
from iobench.engine.steps import StepLedger


def test_the_first_wait_counts_from_the_first_gpus_start_and_no_later_phase_moves_it():
    recorder = Recorder(range(1), 0.0)
    ledger = StepLedger(recorder, True, True)
    # This GPU starts at 3 s. Another started at 2 s, and has its batch at 7 s.
    ledger.open_phase(3.0)
    ledger.book_step(0, 7.0, 1.0, 0.0)
    ledger.close_phase(3.0, 2.0)
    ledger.open_phase(9.0)
    ledger.close_phase(9.0, 8.5)
    times = recorder.measurement.steps[0]
    assert (times.start, times.warm_up, times.waiting) == (2, 5, 0)
