"""What a launcher's variables say of a task."""

from iobench.cluster.launchers import launched


def test_the_variables_of_a_shell_that_cannot_be_looked_up_count_for_nothing(monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    assert launched() == (0, 4)
    monkeypatch.setenv("SLURM_PTY_PORT", "40000")
    assert launched() == (0, 1)
