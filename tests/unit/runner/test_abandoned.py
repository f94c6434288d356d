"""Of what an earlier command made, only folders that nothing uses are removed."""

import json
import time

import pytest

from iobench.config.patterns import open_pattern
from iobench.results.parts import Heartbeat
from iobench.results.summary import RunSummary
from iobench.runner.event_loop import in_session
from iobench.runner.storage.abandoned import remove_abandoned
from iobench.runner.storage.marked_folder import MARKER
from tests.support.workloads import small

ELSEWHERE = {"host": "node-1", "machine": "another", "pid": 7, "started": "1"}


@pytest.mark.parametrize(
    ("owner", "silence", "stays"),
    [(ELSEWHERE, 700, False), (ELSEWHERE, 30, True), (ELSEWHERE | {"pid": 8}, 700, True), (None, 700, True)],
    ids=["killed", "alive without its result folder", "another run's", "kept"],
)
def test_a_folder_of_another_host(tmp_path, owner, silence, stays):
    (folder := tmp_path / "iobench-run-20260101T000000-0123456789ab").mkdir()
    marker = {"tool": "iobench", "format": 1, "folder": folder.name, "owner": owner, "heartbeat": time.time() - silence}
    (folder / MARKER).write_text(json.dumps(marker))
    earlier = RunSummary(name="", status="failed", heartbeat=Heartbeat(time=0, stale_after=60, **ELSEWHERE))
    pattern = open_pattern(small("throughput", target=str(tmp_path))).build()
    problems = in_session(lambda session: remove_abandoned(session.open_targets, [earlier], [pattern], print, 600))
    assert (problems, folder.exists()) == ({}, stays)


def test_a_folder_that_a_finished_command_could_not_remove_is_tried_again(tmp_path):
    named, other = (tmp_path / f"iobench-run-20260101T000000-0123456789a{letter}" for letter in "bc")
    for folder in (named, other):
        folder.mkdir()
        marker = {"tool": "iobench", "format": 1, "folder": folder.name, "owner": ELSEWHERE, "heartbeat": 0}
        (folder / MARKER).write_text(json.dumps(marker))
    earlier = RunSummary(name="", status="complete", left_behind=[f"{named} is left: the clean-up was interrupted"])
    pattern = open_pattern(small("throughput", target=str(tmp_path))).build()
    in_session(lambda session: remove_abandoned(session.open_targets, [earlier], [pattern], print, 600))
    assert list(tmp_path.iterdir()) == [other]
