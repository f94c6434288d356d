"""What real launchers do to a run: Open MPI, MPICH and Slurm."""

import json
import os
import pty
import shlex
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from pytest import approx

from tests.support import slurm
from tests.support.namespaces import wait_until
from tests.support.needs import need, need_programs
from tests.support.paths import ROOT
from tests.support.workloads import SMALL, moved, small

pytestmark = pytest.mark.usefixtures("mpi", "without_html")
DEPLOY = ROOT / "deploy"


@pytest.fixture
def open_mpi():
    need_programs("mpirun.openmpi")
    library = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "libmpi.so.40")
    need(library.exists(), "Open MPI's library")
    on_loopback = ["--mca", "btl", "self,vader", "--mca", "pml", "ob1", "--mca", "oob_tcp_if_include", "lo"]
    return ["mpirun.openmpi", "--allow-run-as-root", *on_loopback, "-x", f"MPI4PY_LIBMPI={library}"]


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with slurm.cluster(tmp_path_factory.mktemp("slurm")) as prefix:
        yield prefix


def bindings(texts):
    return [text for text in texts if "is bound to" in text]


def test_open_mpis_binding_is_pointed_out_with_its_remedy(iobench, open_mpi):
    need(os.cpu_count() > 1, "two cores")
    outcome = iobench.run(small("training-read", target="data"), launcher=[*open_mpi, "-n", "1"])
    (warning,) = bindings(outcome.json["assumptions"])
    assert "--bind-to none" in warning and warning in outcome.err
    checked = iobench("check", "data", "--json", launcher=[*open_mpi, "-n", "1"]).json
    assert bindings(checked["warnings"]) == [warning]
    free = iobench("check", "data", "--json", launcher=[*open_mpi, "-n", "1", "--bind-to", "none"]).json
    assert bindings(free["warnings"]) == []


def test_open_mpi_runs_steps_and_saves_on_several_tasks(iobench, open_mpi):
    saves = {"size_per_gpu": "1MB", "every": 5, "mode": "async", "background_slowdown": "10%", "restore": False}
    pattern = small("training-read", target="data", checkpoint=saves)
    metrics = iobench.run(pattern, launcher=[*open_mpi, "--oversubscribe", "-n", "3"]).metrics
    assert moved(metrics) == (SMALL["training-read"][1], 12_000_000)


def test_after_open_mpis_ctrl_c_the_result_lists_just_what_is_left(iobench, tmp_path, open_mpi, bucket, proxy):
    pattern = small("training-read", target=bucket.target(proxy.url), epochs=10_000)
    process = iobench.start(pattern, "--out", "result", launcher=[*open_mpi, "--oversubscribe", "-n", "2"])
    wait_until(lambda: proxy.bytes_down > 100_000, "the first reads")
    # The clean-up cannot end in the second that Open MPI allows.
    proxy.delay = 0.5
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    left = json.loads((tmp_path / "result/summary.json").read_text())["left_behind"]
    there = {f"s3://{bucket.name}/trial/{key.split('/')[1]}" for key in bucket.objects()}
    assert {text.split()[0] for text in left} == there != set()


def test_the_shipped_batch_script_runs_under_slurm(iobench, tmp_path, node):
    pattern = iobench.write(small("training-read", target="data"))
    options = ["--wait", "--ntasks-per-node=2", "--output=out.json", "--error=err.txt"]
    subprocess.run(
        [*node, "sbatch", *options, DEPLOY / "iobench.sbatch", "run", pattern, "--json"], cwd=tmp_path, check=True
    )
    summary = json.loads((tmp_path / "out.json").read_text())
    assert moved(summary["metrics"]) == SMALL["training-read"][1:]
    assert (summary["hosts"][0]["name"], bindings(summary["assumptions"])) == ("node", [])


LAUNCHED = "from iobench.cluster.launchers import launched; print('launched', launched())"


@pytest.mark.parametrize("interface", ["none", "pmi2"])
def test_a_shell_of_slurms_is_no_task_but_what_it_launches_is(iobench, tmp_path, node, interface):
    ask = shlex.join([sys.executable, "-c", LAUNCHED])
    typed = [
        f"{shlex.join(iobench.program)} check data --json > alone.json",
        f"srun --overlap --mpi={interface} -n 2 {ask} > by-srun",
        f"mpiexec -launcher fork -n 3 {ask} > by-mpiexec",
    ]
    (tmp_path / "typed.sh").write_text(f'if [ "$SLURM_PROCID" = 0 ]; then\n{chr(10).join(typed)}\nfi\n')
    terminal, its_end = pty.openpty()
    shell = [*node, "srun", f"--mpi={interface}", "-n", "2", "--pty", "sh", "typed.sh"]
    subprocess.run(shell, cwd=tmp_path, stdin=its_end, stdout=its_end, stderr=its_end, check=True, timeout=120)
    os.close(terminal)
    os.close(its_end)
    assert json.loads((tmp_path / "alone.json").read_text())["hosts"] == ["node"]
    for name, tasks in (("by-srun", 2), ("by-mpiexec", 3)):
        text = (tmp_path / name).read_text()
        assert all(f"({rank}, {tasks})" in text for rank in range(tasks))


COLLECTIVES = """
import asyncio, json
from iobench.cluster.hosts import Hosts
from iobench.cluster.hub import Hub
from iobench.engine.collectives import Contribution
from iobench.engine.layout import Layout, Task
from iobench.runner.event_loop import in_session

hosts, heard, sent = Hosts(), [], []
send = hosts.send
hosts.send = lambda task, *message: (sent.append(message[0]), send(task, *message))
# Task 3 has no GPU.
layout = Layout(3, [Task(f"host-{rank}", rank < 3) for rank in range(4)])

async def main(session):
    for assignment in (1, 2):
        hub = Hub(assignment, layout, hosts, lambda slot, outcome: heard.append((outcome.key, outcome.value)))
        # Each comes to the steps in another order, and task 0 to three that the others never reach.
        steps = [[*range(23)], [*range(19, -1, -1)], [*range(1, 20, 2), *range(0, 20, 2)], []][hosts.rank]
        for step in steps:
            hub.from_worker(Contribution(step, range(3), "max", step + (step + hosts.rank) % 3 / 10, 1))
        if steps:
            hub.from_worker(Contribution(("slowed", 1), range(3), "widest", (hosts.rank + 1, hosts.rank, False), 1))
        while steps and len(heard) < 21 * assignment:
            await asyncio.sleep(0.01)
        await hosts.gather(None)
        await hub.close()
    everything = await hosts.gather((heard, sent))
    if hosts.is_root:
        print(json.dumps(list(everything.values())))

in_session(main, hosts=hosts)
hosts.close(0)
"""


def test_steps_are_concluded_by_collectives_in_whatever_order_tasks_come():
    done = subprocess.run(["mpiexec", "-n", "4", sys.executable, "-c", COLLECTIVES], capture_output=True, check=True)
    for rank, (heard, sent) in enumerate(json.loads(done.stdout)):
        steps = [value for key, value in heard if isinstance(key, int)]
        others = [value for key, value in heard if not isinstance(key, int)]
        assert steps == (approx([step + 0.2 for step in range(20)] * 2) if rank < 3 else [])
        assert others == ([[1, 2, 0]] * 2 if rank < 3 else [])
        assert not {"contribution", "concluded"} & set(sent)
