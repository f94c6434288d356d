"""The shipped manifests, read as a kubelet would."""

import yaml

from tests.support.paths import ROOT

DEPLOY = ROOT / "deploy"


def manifest(name):
    return {part["kind"]: part for part in yaml.safe_load_all((DEPLOY / name).read_text())}


def variables_of(container, index):
    """Those of the Indexed Job's pod with that index."""
    fields = {
        "metadata.annotations['batch.kubernetes.io/job-completion-index']": str(index),
        "metadata.labels['batch.kubernetes.io/controller-uid']": "0b9c1f6e-uid",
    }
    return {
        one["name"]: one["value"] if "value" in one else fields[one["valueFrom"]["fieldRef"]["fieldPath"]]
        for one in container["env"]
    }
