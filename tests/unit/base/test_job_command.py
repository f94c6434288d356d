"""A profile shows only those words of the job's command that are known to be harmless."""

import shlex

import pytest

from iobench.runner.output.provenance import provenance


def shown(command):
    job = shlex.split(command)
    return shlex.split(provenance(["profile", "--out", "x", *job], job)["command"])[2:]


@pytest.fixture(autouse=True)
def _beside_a_script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").touch()


@pytest.mark.parametrize(
    "command",
    [
        "torchrun --nproc-per-node=8 train.py --lr 3e-4 --out . --amp bf16 optim.steps=100",
        "python -u -m loop.train --data s3://bucket/a/{0..9}.tar --buffer 4GiB --devices 0,1",
        "sh -c 'cd . && sh train.py 5'",
    ],
)
def test_a_harmless_command_stays_whole(command):
    assert shown(command) == shlex.split(command)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("python train.py admin hunter2", "python train.py *** ***"),
        ("mysql -phunter2 --db=hunter2 -x hunter2 pin=hunter2", "mysql *** --db=*** -x *** pin=***"),
        ("job --password 1234 aHVudGVyMg==", "job --password *** ***"),
        ("job https://me:hunter2@host/a?hunter2", "job https://***@host/a?***"),
        ("job https://host/hooks/hunter2hunter2hunter2", "job https://host/hooks/***"),
        ("sh -c 'sh train.py hunter2; sh \"1 2 3\"'", "sh -c 'sh train.py *** ; sh ***'"),
        ("python -c 'login(1, 2)'", "python -c ***"),
    ],
)
def test_any_other_word_is_hidden(command, expected):
    assert shown(command) == shlex.split(expected)
