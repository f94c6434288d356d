"""Commands that join nobody, whatever `torchrun`'s variables say."""

import os

import pytest

# If a command did wait, it would end with 3.
A_COPY = {"WORLD_SIZE": "4", "RANK": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "9", "IOBENCH_START_TIMEOUT": "2s"}


@pytest.mark.parametrize(
    "command",
    [("check", "data", "--alone"), ("plan", "quickstart"), ("validate", "laptop", "--dry-run")],
    ids=lambda command: command[0],
)
def test_it_stays_alone(iobench, command):
    assert "Waiting" not in iobench(*command, env=os.environ | A_COPY).err


def test_half_of_the_variables_are_refused_with_both_ways_on(iobench):
    complaint = iobench("check", "data", env=os.environ | {"WORLD_SIZE": "4"}, expect=2).complaint
    assert "lacks RANK" in complaint and "--alone" in complaint


def test_this_host_by_itself_needs_neither_ssh_nor_mpi(iobench):
    iobench.forked = False
    assert len(iobench("check", "data", "--hosts", "localhost", "--json").json["hosts"]) == 1


def test_two_ways_to_start_are_refused(iobench):
    assert "only one of" in iobench("check", "data", "--hosts", "a", "--alone", expect=2).complaint
    under_srun = os.environ | {"SLURM_STEP_NUM_TASKS": "4"}
    assert "4 tasks already" in iobench("check", "data", "--hosts", "a", env=under_srun, expect=2).complaint
