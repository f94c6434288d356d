"""`clean` removes what iobench made, and nothing else."""

import json
import os
import shutil
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from iobench.engine.io.target_registry import target_at
from iobench.runner.storage.marked_folder import MARKER, MarkedFolder
from tests.support.command import tree
from tests.support.leftovers import NAMES, PATHS, PREFIXES, cleaned, make


@settings(max_examples=60)
@given(
    prefix=PREFIXES,
    foreign=st.lists(st.tuples(PATHS, st.sampled_from(["text", "marker", "link", "folder"])), max_size=8),
    links=st.sets(NAMES),
)
def test_a_folder_keeps_all_that_iobench_did_not_make(prefix, foreign, links):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as root:
        target, neighbour = Path(root, prefix), Path(root, "tt")
        spec = target_at(str(target))
        own, theirs = target / make(spec), neighbour / make(target_at(str(neighbour)))
        for name in links - {MARKER}:
            (own / name).symlink_to(theirs if len(name) % 2 else theirs / "inner/own")
        shutil.copytree(own, target / f"{own.name}-copy", symlinks=True)
        shutil.copytree(own, target / own.name.replace("-run-", "-cache-"), symlinks=True)
        (target / theirs.name).symlink_to(theirs)
        for path, kind in foreign:
            try:
                (file := target / path).parent.mkdir(parents=True, exist_ok=True)
                if kind in ("text", "marker"):
                    file.write_bytes((own / MARKER).read_bytes() if kind == "marker" else b"{not json")
                else:
                    file.symlink_to(theirs) if kind == "link" else file.mkdir()
            except OSError:
                continue
        before = tree(root)
        assert (cleaned(spec, dry_run=True), tree(root)) == (["would remove"], before)
        assert cleaned(spec) == ["removed"]
        assert tree(root) == {
            path: found for path, found in before.items() if not f"{path}/".startswith(f"{prefix}/{own.name}/")
        }


@pytest.mark.parametrize(("age", "outcome"), [(30, "in use"), (3600, "removed")])
def test_a_run_on_another_machine_is_alive_while_its_heartbeat_is_fresh(tmp_path, age, outcome):
    spec = target_at(str(tmp_path))
    dataset = make(spec)
    marker = (
        tmp_path / make(spec, owner={"host": "far", "machine": "another", "pid": os.getpid()}, uses=[dataset]) / MARKER
    )
    marker.write_text(json.dumps(json.loads(marker.read_text()) | {"heartbeat": time.time() - age}))
    assert cleaned(spec) == [outcome, outcome]
    assert len(list(tmp_path.iterdir())) == (2 if outcome == "in use" else 0)


def test_a_reused_process_id_does_not_keep_a_dead_run_alive(tmp_path):
    spec = target_at(str(tmp_path))
    owner = MarkedFolder.new(None, "run").marker["owner"]
    make(spec, owner=owner | {"started": "1"})
    alive = make(spec, owner=owner)
    assert sorted(cleaned(spec)) == ["in use", "removed"]
    assert [path.name for path in tmp_path.iterdir()] == [alive]
