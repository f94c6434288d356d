"""Copies with `torchrun`'s variables, on loopback."""

import json
import os
import signal
import socket
import subprocess

import pytest

from tests.support.command import finish
from tests.support.namespaces import wait_until
from tests.support.needs import need_modules
from tests.support.servers import SECRET_KEY, free_port
from tests.support.workloads import SMALL, moved, small

pytestmark = pytest.mark.usefixtures("mpi")


@pytest.fixture
def copies(iobench):
    """Starts the copy of a rank, in a job of three."""
    iobench.forked = False
    job = {"WORLD_SIZE": "3", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}

    def start(rank, *arguments, **variables):
        return iobench.begin(*arguments, env=os.environ | job | {"RANK": str(rank)} | variables)

    return start


def test_a_copy_that_never_comes_is_named_by_all(copies, tmp_path):
    """Rank 2 is that of another command, and then of another job."""
    first = copies(1, "check", "data", IOBENCH_START_TIMEOUT="2min")
    strangers = [
        copies(2, "clean", "data", IOBENCH_START_TIMEOUT="2min"),
        copies(2, "check", "data", IOBENCH_START_TIMEOUT="2min", IOBENCH_JOB_ID="other"),
    ]
    for copy in (first, *strangers):
        assert copy.stderr.readline().startswith("Waiting for rank 0")
    outcomes = [finish(copy) for copy in (copies(0, "check", "data", IOBENCH_START_TIMEOUT="4s"), first)]
    for outcome in outcomes:
        assert outcome.code == 3 and "Waiting for rank 2" in outcome.err
        assert "rank 2 (a copy from 127.0.0.1 has another command, WORLD_SIZE or job) did not come" in outcome.complaint
    for stranger in strangers:
        stranger.send_signal(signal.SIGTERM)
        outcome = finish(stranger)
        assert outcome.code == 143 and "turns this copy away" in outcome.err and "Waiting for rank 2" not in outcome.err
    assert list(tmp_path.iterdir()) == []


def test_without_rank_0_the_others_name_it_and_have_sent_no_key(copies):
    with socket.create_server(("127.0.0.1", 0)) as impostor:
        port = str(impostor.getsockname()[1])
        secrets = ["--set", "headers.x-token=a-header's-secret"]
        copy = copies(1, "check", "s3://a-bucket", *secrets, MASTER_PORT=port, IOBENCH_START_TIMEOUT="2s")
        with impostor.accept()[0] as connection, connection.makefile("rb") as stream:
            heard = stream.read(43) + stream.readline()
    outcome = finish(copy)
    assert outcome.code == 3 and "rank 0 did not come to 127.0.0.1" in outcome.complaint
    assert b"hello" in heard and not any(word.encode() in heard for word in (SECRET_KEY, "secret", "a-bucket"))


def test_a_copy_may_leave_and_come_again_and_all_get_the_verdicts_code(iobench, copies, tmp_path):
    file = iobench.write(small("training-read", target="data", require={"read.bytes": "> 1 TB"}))
    first, early = copies(0, "run", file, "--json"), copies(2, "run", file)
    wait_until(lambda: "Waiting for rank 1 of" in first.stderr.readline(), "rank 2")
    early.kill()
    finish(early)
    wait_until(lambda: "Waiting for ranks 1, 2 of" in first.stderr.readline(), "the note that it has left")
    outcomes = [finish(copy) for copy in (first, copies(1, "run", file), copies(2, "run", file))]
    assert [outcome.code for outcome in outcomes] == [1, 1, 1]
    assert moved(outcomes[0].metrics) == SMALL["training-read"][1:] and outcomes[1].out == ""
    assert len(list(tmp_path.glob("iobench-results/*"))) == 1


def test_a_signal_to_one_copy_stops_all_in_good_order(iobench, copies, tmp_path):
    file = iobench.write(small("training-read", target="data", epochs=100_000))
    started = [copies(rank, "run", file, WORLD_SIZE="2") for rank in range(2)]
    wait_until(lambda: list(tmp_path.glob("data/*")), "the first folder")
    started[1].terminate()
    assert [finish(copy).code for copy in started] == [143, 143]
    assert not (tmp_path / "data").exists()


def test_torchrun_starts_one_run(iobench, tmp_path):
    need_modules("torch")
    torchrun = ["torchrun", "--no-python", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = ["iobench", "run", iobench.write(small("training-read", target="data")), "--json"]
    done = subprocess.run(
        [*torchrun, f"--master-port={free_port()}", *command], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert moved(json.loads(done.stdout)["metrics"]) == SMALL["training-read"][1:]
    assert len(list(tmp_path.glob("iobench-results/*"))) == 1
