"""The shipped MPIJob: its launcher's script, and where its results lie."""

import os
import subprocess

import pytest

from tests.support.manifests import manifest

MPIJOB = manifest("mpijob.yaml")
REPLICAS = MPIJOB["MPIJob"]["spec"]["mpiReplicaSpecs"]


@pytest.mark.parametrize(("misses", "code"), [(3, 0), (10_000, 3)])
def test_the_mpijobs_launcher_waits_until_every_worker_answers(tmp_path, misses, code):
    (container,) = REPLICAS["Launcher"]["template"]["spec"]["containers"]
    (tmp_path / "hostfile").write_text("iobench-worker-0.iobench.svc:1\niobench-worker-1.iobench.svc:1\n")
    stand_ins = {
        "ssh-keyscan": f'echo "$1" >> asked; [ $(grep -c "$1" asked) -gt {misses} ]',
        "iobench": "cp asked launched",
        "sleep": "true",
    }
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    words = container["command"] + container["args"]
    command = [word.replace("/etc/mpi/", "").replace("/etc/ssh/", "") for word in words]
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    assert (done.returncode, (tmp_path / "launched").exists()) == (code, code == 0)
    if code:
        assert "iobench-worker-0" in done.stderr
    else:
        assert (tmp_path / "launched").read_text().count("worker-1") == misses + 1


def test_a_contract_that_is_not_met_is_not_run_again():
    assert (REPLICAS["Launcher"]["restartPolicy"], MPIJOB["MPIJob"]["spec"]["runPolicy"]["backoffLimit"]) == (
        "Never",
        0,
    )


@pytest.mark.parametrize("role", ["Launcher", "Worker"])
def test_the_mpijobs_results_lie_on_a_claim_that_is_not_the_jobs(role):
    pod, claim = REPLICAS[role]["template"]["spec"], MPIJOB["PersistentVolumeClaim"]
    assert pod["volumes"][0]["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
    assert claim["spec"]["accessModes"] == ["ReadWriteMany"]
    assert pod["containers"][0]["volumeMounts"] == [{"name": pod["volumes"][0]["name"], "mountPath": "/results"}]
