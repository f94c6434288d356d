"""The documented calls of the Python API, in a real Jupyter kernel."""

import re
import time

import pytest

import iobench as api
from tests.support.needs import need_modules, need_programs
from tests.support.paths import ROOT
from tests.support.workloads import paced, small

READS = small("throughput", processes=1)


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    need_modules("ipykernel", "jupyter_client")
    from jupyter_client.manager import KernelManager

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    manager = KernelManager(transport="ipc", ip=str(tmp_path / "k"), connection_file=str(tmp_path / "kernel.json"))
    manager.start_kernel(cwd=str(tmp_path))
    client = manager.client()
    client.start_channels()
    try:
        client.wait_for_ready(60)
        yield manager, client
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def shown(client, code):
    """What the cell's last line shows, by type."""
    messages = []
    reply = client.execute_interactive(code, output_hook=messages.append, timeout=200)["content"]
    assert reply["status"] == "ok", "\n".join(reply["traceback"])
    return next((one["content"]["data"] for one in messages if one["msg_type"] == "execute_result"), {})


def test_every_documented_function_runs_and_a_result_shows_its_report(kernel):
    need_programs("minio")
    _, client = kernel
    section = (ROOT / "docs/reference/python.md").read_text().partition("## The Python API")[2].partition("\n## ")[0]
    limits = {"pattern": "limits", "size_per_gpu": "16MiB", "duration": "0.2s"}
    contract = {"tests": [{"run": READS, "require": {"requests.errors": "<= 0"}}, {"run": limits}]}
    others = [
        f"iobench.validate({contract})",
        f"iobench.sweep({READS}, {{'gpus': [1, 2]}})",
        f"iobench.explain({READS}, {paced('./data', 1, 8)}, duration='0.2s')",
        f"iobench.nightly({contract})",
    ]
    example = re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]
    documented = set(re.findall(r"(?m)^\| `(\w+)\(", section))
    assert documented == set(re.findall(r"iobench\.(\w+)\(", " ".join([example, *others, "iobench.step()"])))
    shown(client, f"{example}\niobench.step()\nimport os\nbefore = dict(os.environ)")
    assert "of the time" in shown(client, "result")["text/html"]
    for code in others:
        assert ", complete, in " in shown(client, code)["text/plain"]
    # The night had a MinIO with keys of its own.
    assert shown(client, "os.environ == before")["text/plain"] == "True"


def test_interrupting_the_kernel_stops_a_run_and_cleans_up(kernel, tmp_path):
    manager, client = kernel
    client.execute(f"import iobench; result = iobench.run({paced('./data', duration='100s')}, out='out')")
    log = tmp_path / "out/iobench.log"
    while not (log.exists() and "Measuring begins" in log.read_text()):
        time.sleep(0.05)
    manager.interrupt_kernel()
    assert shown(client, "result.summary['status']")["text/plain"] == "'interrupted'"
    assert not (tmp_path / "data").exists() and not api.load_result(tmp_path / "out").is_running
