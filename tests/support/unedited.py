"""Starts the jobs of `tests/jobs/unedited_job.py`, and reads what they say of themselves."""

import json
import os
import sys

from tests.support.paths import ROOT
from tests.support.servers import free_port

JOB = ROOT / "tests" / "jobs" / "unedited_job.py"
# Gloo would else look this host's name up, and Hugging Face its hub.
OFFLINE = {"GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def job(ranks=1, **settings):
    launcher = ["-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    return [sys.executable, *[*launcher, f"--nproc-per-node={ranks}"] * (ranks > 1), str(JOB), json.dumps(settings)]


def variables(endpoint=None):
    return os.environ | OFFLINE | ({"AWS_ENDPOINT_URL": endpoint} if endpoint else {})


def own_figures(output):
    """The mean rank's."""
    ranks = [json.loads(line) for line in output.splitlines() if line.startswith('{"steps"')]
    return {name: sum(rank[name] for rank in ranks) / len(ranks) for name in ranks[0]}
