"""The shipped manifests, on a real API server."""

import json
import re

import pytest

from tests.support import kubernetes
from tests.support.manifests import DEPLOY, manifest
from tests.support.namespaces import wait_until
from tests.support.paths import ROOT


def fields(**properties):
    return {"type": "object", "properties": properties}


def one_of(*words):
    return {"type": "string", "enum": list(words)}


NUMBER = {"type": "integer"}
ANY = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
REPLICA = fields(replicas=NUMBER, restartPolicy=one_of("Never", "OnFailure"), template=ANY)
# The fields that the manifest uses, as the MPI Operator's v2beta1 types name them.
MPIJOB = fields(
    mpiImplementation=one_of("OpenMPI", "Intel", "MPICH"),
    slotsPerWorker=NUMBER,
    launcherCreationPolicy=one_of("AtStartup", "WaitForWorkersReady"),
    runPolicy=fields(cleanPodPolicy=one_of("All", "Running", "None"), backoffLimit=NUMBER),
    mpiReplicaSpecs=fields(Launcher=REPLICA, Worker=REPLICA),
)
VERSION = {"name": "v2beta1", "served": True, "storage": True, "schema": {"openAPIV3Schema": fields(spec=MPIJOB)}}
DEFINITION = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "mpijobs.kubeflow.org"},
    "spec": {
        "group": "kubeflow.org",
        "scope": "Namespaced",
        "names": {"kind": "MPIJob", "plural": "mpijobs"},
        "versions": [VERSION],
    },
}


def accepts_the_mpijob(kubectl):
    kubectl("apply", "-f", "-", given=[DEFINITION])
    wait_until(lambda: kubectl.attempt("get", "mpijobs").returncode == 0, "the new kind")
    kubectl("apply", "--validate=strict", "-f", DEPLOY / "mpijob.yaml")
    for role, replica in manifest("mpijob.yaml")["MPIJob"]["spec"]["mpiReplicaSpecs"].items():
        metadata = replica["template"].get("metadata", {}) | {"name": role.lower()}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": replica["template"]["spec"]}
        kubectl("create", "--validate=strict", "--dry-run=server", "-f", "-", given=[pod])


def runs_the_indexed_job_once_and_keeps_its_first_pod(kubectl):
    kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
    kubectl("apply", "--validate=strict", "-f", DEPLOY / "indexed-job.yaml")
    wait_until(lambda: len(kubectl.items("pods")) == 4, "the pods")
    first, *others = sorted(kubectl.items("pods"), key=lambda pod: pod["spec"]["hostname"])
    variables = {one["name"]: one for one in first["spec"]["containers"][0]["env"]}
    assert variables["MASTER_ADDR"]["value"] == f"{first['spec']['hostname']}.{first['spec']['subdomain']}"
    assert variables["WORLD_SIZE"]["value"] == "4"
    for name in ("RANK", "IOBENCH_JOB_ID"):
        _, kind, key = re.split(r"\.|\['", variables[name]["valueFrom"]["fieldRef"]["fieldPath"][:-2], maxsplit=2)
        assert len({pod["metadata"][kind][key] for pod in (first, *others)}) == (4 if name == "RANK" else 1)
    (service,) = kubectl.items("services", "--field-selector", f"metadata.name={first['spec']['subdomain']}")
    assert service["spec"]["selector"].items() <= first["metadata"]["labels"].items()

    (selector,) = set(re.findall(r"kubectl get pods -l (\S+)", (ROOT / "docs/reference/clusters.md").read_text()))
    assert [pod["metadata"]["name"] for pod in kubectl.items("pods", "-l", selector)] == [first["metadata"]["name"]]

    # As after a contract that was not met.
    failed = json.dumps({"status": {"phase": "Failed"}})
    for pod in others:
        kubectl("patch", "pod", pod["metadata"]["name"], "--subresource=status", "-p", failed)
    wait_until(lambda: kubectl.items("jobs")[0]["status"].get("failedIndexes") == "1-3", "the failures")
    pods = kubectl.items("pods")
    assert len(pods) == 4 and not any("deletionTimestamp" in pod["metadata"] for pod in pods)


@pytest.mark.long
def test_a_real_api_server_takes_the_manifests(tmp_path):
    """One test, since each of pytest's workers would start a server of its own."""
    with kubernetes.api_server(tmp_path) as kubectl:
        accepts_the_mpijob(kubectl)
        runs_the_indexed_job_once_and_keeps_its_first_pod(kubectl)
