"""The shipped MPIJob: its launcher's script, and where its results lie."""

import os
import subprocess

import pytest
import yaml

from tests.support.paths import ROOT

DEPLOY = ROOT / "deploy"


@pytest.fixture
def mpijob():
    return {part["kind"]: part for part in yaml.safe_load_all((DEPLOY / "mpijob.yaml").read_text())}


@pytest.mark.parametrize(("misses", "code"), [(3, 0), (10_000, 1)])
def test_the_mpijobs_launcher_waits_until_every_name_resolves(mpijob, tmp_path, misses, code):
    (container,) = mpijob["MPIJob"]["spec"]["mpiReplicaSpecs"]["Launcher"]["template"]["spec"]["containers"]
    (tmp_path / "hostfile").write_text("iobench-worker-0.iobench.svc:1\niobench-worker-1.iobench.svc:1\n")
    stand_ins = {
        "getent": f'echo "$2" >> asked; [ $(grep -c "$2" asked) -gt {misses} ]',
        "mpiexec": "cp asked launched",
        "sleep": "true",
    }
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    command = [word.replace("/etc/mpi/", "") for word in container["command"] + container["args"]]
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    assert (done.returncode, (tmp_path / "launched").exists()) == (code, code == 0)
    if code:
        assert "iobench-worker-0" in done.stderr
    else:
        assert (tmp_path / "launched").read_text().count("worker-1") == misses + 1


def test_the_mpijobs_results_lie_on_a_claim_that_is_not_the_jobs(mpijob):
    worker = mpijob["MPIJob"]["spec"]["mpiReplicaSpecs"]["Worker"]["template"]["spec"]
    claim = mpijob["PersistentVolumeClaim"]
    assert worker["volumes"][0]["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
    assert claim["spec"]["accessModes"] == ["ReadWriteMany"]
    assert worker["containers"][0]["volumeMounts"] == [{"name": worker["volumes"][0]["name"], "mountPath": "/results"}]
