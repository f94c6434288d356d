"""What a killed run says that it left."""

import contextlib
import json
import signal
from pathlib import Path

import psutil
import pytest

from tests.support.command import finish
from tests.support.namespaces import wait_until
from tests.support.proxy import Fault
from tests.support.workloads import small

pytestmark = pytest.mark.usefixtures("without_html")


def kill_all(process):
    for member in [*psutil.Process(process.pid).children(recursive=True), psutil.Process(process.pid)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            member.send_signal(signal.SIGKILL)
    finish(process)


MOMENTS = {
    "preparing": (lambda request: request.method == "PUT" and "/iobench-dataset-" in request.path and request.is_data),
    "measuring": lambda request: request.method == "GET" and request.number > 3,
    "between the two clean-ups": lambda request: request.method == "POST" and "delete" in request.path,
}


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_killed_run_lists_just_what_it_left(iobench, tmp_path, bucket, proxy, moment):
    reached = []

    def rule(request):
        if MOMENTS[moment](request):
            reached.append(request)
            return Fault(delay=60)
        return None

    proxy.rule = rule
    process = iobench.start(small("training-read", target=bucket.target(proxy.url)), "--out", "result")
    wait_until(lambda: reached, moment)
    kill_all(process)
    there = {f"s3://{bucket.name}/trial/{key.split('/')[1]}" for key in bucket.objects()}
    left = json.loads((tmp_path / "result/summary.json").read_text())["left_behind"]
    assert {text.split()[0] for text in left} == there and len(there) == (1 if "clean" in moment else 2)


def test_a_killed_contract_lists_each_hosts_own_folders(iobench, tmp_path, hosts):
    for name in ("local", "of-0", "of-1"):
        (tmp_path / name).mkdir()
    pattern = small("training-read", target={"url": "local", "shared": False}, require={"steps": ">= 1"})
    tests = [{"name": "short", "run": pattern}, {"name": "long", "run": pattern | {"epochs": 10_000}}]
    contract = iobench.write({"repeats": 1, "tests": tests})
    launcher = hosts("mount --bind of-0 local", "mount --bind of-1 local")
    process = iobench.begin("validate", contract, "--out", "result", launcher=launcher)
    for stage in ("Test 2", "Measuring"):
        assert any(line.startswith(stage) for line in process.stderr)
    kill_all(process)
    left = json.loads((tmp_path / "result/summary.json").read_text())["left_behind"]
    there = [(f"node-{path.parent.name[-1]},", path.name) for path in tmp_path.glob("of-?/*")]
    assert sorted((text.split()[7], Path(text.split()[0]).name) for text in left) == sorted(there)
