"""A result as Weights & Biases stores it, and watchers that fail."""

import json
import os
import socket

from pytest import approx

from tests.support.needs import need_modules
from tests.support.workloads import small

OFFLINE = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "WANDB_BASE_URL": "http://127.0.0.1:9"}


def test_a_port_that_is_taken_and_a_broken_wandb_harm_nothing(iobench, without_html, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/wandb.py").write_text("import os; print('noise'); os.abort()")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = iobench.run(small("throughput"), "--metrics-port", taken.getsockname()[1], "--wandb", env=environment)
    assert outcome.json["status"] == "complete"
    assert "Going on without live figures" in outcome.err and "could not be logged to W&B" in outcome.err


def history_of(folder):
    """From the run's own file, with W&B's own protocol."""
    from wandb.proto.wandb_internal_pb2 import Record

    (file,) = folder.glob("wandb/offline-run-*/*.wandb")
    data, at, piece, rows = file.read_bytes(), 7, b"", []
    # LevelDB's log: blocks of 32 KiB, and pieces that have a checksum, a length and a kind.
    while at + 7 <= len(data):
        if (room := -at % 32768) and room < 7:
            at += room
            continue
        length, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        piece, at = piece + data[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):
            items, piece = Record.FromString(piece).history.item, b""
            rows.append({item.key or "/".join(item.nested_key): json.loads(item.value_json) for item in items})
    return rows


def test_an_offline_wandb_run_holds_the_metrics_the_timeline_and_the_findings(iobench, without_html, tmp_path):
    need_modules("wandb")
    folders = {f"WANDB_{name}_DIR": str(tmp_path / name) for name in ("CACHE", "CONFIG", "DATA")}
    pattern = small("training-read", require={"read.bytes": "<= 1"}, target="/dev/shm/" + tmp_path.name)
    outcome = iobench.run(pattern, "--wandb", expect=1, env=os.environ | OFFLINE | folders)
    rows = history_of(tmp_path)
    logged = next(row for row in rows if "read.bytes" in row)
    assert {name: logged[name] for name in outcome.metrics} == approx(outcome.metrics)
    timeline = [row for row in rows if "timeline/seconds" in row]
    width = timeline[1]["timeline/seconds"]
    assert sum(row["timeline/read/load/target"] for row in timeline) * width == approx(2_400_000)
    findings, checks = (
        json.loads(next(tmp_path.glob(f"wandb/offline-run-*/files/**/{name}_*")).read_text())
        for name in ("findings", "checks")
    )
    assert [row[1] for row in findings["data"]] == [finding["id"] for finding in outcome.json["findings"]] != []
    assert checks["data"] == [["", "read.bytes", "<= 1", 2_400_000, "fail", None]]
