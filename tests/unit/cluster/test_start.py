"""Who joins whom, and which hosts can take part."""

import pytest

from iobench.base.errors import InputError
from iobench.cluster.start.copies import Copy
from iobench.cluster.start.installation import Installation, problems_of

JOB = {"WORLD_SIZE": "4", "RANK": "2", "MASTER_ADDR": "first", "MASTER_PORT": "29500"}
TORCHRUN = {"TORCHELASTIC_RUN_ID": "none", "TORCHELASTIC_USE_AGENT_STORE": "True"}


def copy_with(variables, command="run"):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (JOB | variables).items():
            patch.setenv(name, value)
        return Copy.of_environment(command)


@pytest.mark.parametrize(
    ("variables", "door"),
    [
        ({}, "first:29500"),
        ({"WORLD_SIZE": "1"}, None),
        ({"PMI_SIZE": "4"}, None),
        ({"OMPI_COMM_WORLD_SIZE": "1"}, None),
        ({"SLURM_STEP_NUM_TASKS": "4", "PMIX_RANK": "2"}, None),
        ({"SLURM_STEP_NUM_TASKS": "4"}, "first:29500"),
        (TORCHRUN, "first:30500"),
        (TORCHRUN | {"PMI_SIZE": "2", "MASTER_PORT": "65000"}, "first:64000"),
    ],
    ids=str,
)
def test_a_copy_joins_unless_an_mpi_launcher_started_it(variables, door):
    copy = copy_with(variables)
    assert (copy and copy.door) == door


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("RANK", "4"),
        ("RANK", "-1"),
        ("RANK", "$(JOB_COMPLETION_INDEX)"),
        ("WORLD_SIZE", "9" * 5000),
        ("MASTER_PORT", "0"),
        ("MASTER_ADDR", ".svc"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_variable_is_named(name, value):
    with pytest.raises(InputError, match=f"^{name} is .*--alone"):
        copy_with({name: value})


def test_only_the_copies_of_one_job_share_their_proofs():
    others = [copy_with({"IOBENCH_JOB_ID": "other"}), copy_with({"WORLD_SIZE": "5"}), copy_with({}, "clean")]
    proof = copy_with({}).proof(2)
    assert copy_with({"RANK": "0"}).proof(2) == proof
    assert proof not in [copy_with({}).proof(1), *(other.proof(2) for other in others)]


def test_each_host_that_cannot_take_part_is_named_with_its_fault():
    here = Installation("a", "boot-a", "0.1.0+1", True)
    hosts = {
        "a": here,
        "again": here,
        "old": Installation("b", "boot-b", "0.1.0+2", True),
        "bare": Installation("c", "boot-c", "0.1.0+1", False),
        "clone": Installation("c", "boot-d", "0.1.0+1", True),
    }
    assert [problem.partition(". ")[0] for problem in problems_of(hosts, here)] == [
        "a has iobench 0.1.0+1, but old has 0.1.0+2",
        "mpi4py or mpich is missing on bare",
        "bare, clone are different machines that all call themselves c",
    ]
