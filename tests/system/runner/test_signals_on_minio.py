"""A signal or a death in any phase of a run on a real MinIO."""

import threading
import time

import pytest

from tests.support.command import PROGRAM
from tests.support.faults import KILLS, PHASES, check_ending, every_phase, planting, strike
from tests.support.proxy import Fault

pytestmark = pytest.mark.usefixtures("without_html")


@pytest.mark.parametrize(("kill", "phase"), [(k, p) for k in KILLS for p in PHASES if (k, p) != ("worker", "clean up")])
def test_a_signal_or_a_death_in_any_phase_leaves_nothing_on_minio(iobench, tmp_path, bucket, proxy, kill, phase):
    bucket.put("trial/precious", b"keep me")
    foreign = bucket.server.client.create_multipart_upload(Bucket=bucket.name, Key="trial/theirs")["Key"]
    before, reached = bucket.objects(), threading.Event()

    def hold(now, request):
        if now == phase and (request.is_data or now == "clean up") and not reached.is_set():
            reached.set()
            return Fault(delay=1 if now == "clean up" else 60)
        return None

    proxy.rule = planting(hold)
    if kill in ("SIGINT", "SIGTERM"):
        iobench.program = PROGRAM
    process = iobench.start(every_phase(bucket.target(proxy.url, part_size="5MiB")), "--out", "result")
    assert reached.wait(60)
    time.sleep(0.2)
    measured = None if phase == "clean up" else phase != "prepare"
    check_ending(iobench, tmp_path, process, kill, strike(process, kill), bucket.target(), measured)
    assert (bucket.objects(), bucket.uploads()) == (before, [foreign])
