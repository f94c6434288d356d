"""`clean` removes what iobench made, and nothing else."""

import json
import os
import shutil
import tempfile
import time
from pathlib import Path

import pytest
import uvloop
from hypothesis import given, settings
from hypothesis import strategies as st

from iobench.engine.runtime import Runtime
from iobench.engine.target_registry import target_at
from iobench.runner import preflight
from iobench.runner.clean import clean
from iobench.runner.workspace import MARKER, Workspace
from tests.support.command import tree

LOOK_ALIKE = "iobench-run-20260101T000000-0123456789ab"
NAMES = st.sampled_from(["a", "b c", "*", "[a]", "a?", "é", "iobench-", "iobench-data", LOOK_ALIKE, MARKER, "uploads"])
PATHS = st.lists(NAMES, min_size=1, max_size=3).map("/".join)
PREFIXES = st.sampled_from(["t", "t*", "[t]", "t?"])


def on_target(spec, work):
    async def main():
        connection = await preflight.connect(spec, Runtime())
        try:
            return await work(connection)
        finally:
            await preflight.disconnect(connection)

    return uvloop.run(main())


def make(spec, **marker):
    """The name of a new marked folder that holds one object. By default its run has ended."""

    async def work(connection):
        workspace = Workspace.new(connection, "run")
        await workspace.create()
        await workspace.save(**{"owner": None} | marker)
        await connection.call(lambda: connection.target.put(f"{workspace.folder}inner/own", memoryview(b"x")))
        return workspace.name

    return on_target(spec, work)


def cleaned(spec, dry_run=False):
    return [row["outcome"] for row in on_target(spec, lambda connection: clean(connection, dry_run, 600))]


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


@settings(max_examples=10)
@given(prefix=PREFIXES, foreign=st.lists(PATHS, max_size=6))
def test_a_bucket_keeps_all_that_iobench_did_not_make(moto, prefix, foreign):
    bucket = moto.new_bucket()
    spec = target_at(**bucket.target(prefix=prefix))
    own = make(spec)
    for other in ("tt", f"{prefix}-old", f"{prefix}/deeper"):
        make(target_at(**bucket.target(prefix=other)))
    marker = bucket.get(f"{prefix}/{own}/{MARKER}")
    for key in (*foreign, own, f"{own}x/{MARKER}", f"{LOOK_ALIKE}/{MARKER}"):
        bucket.put(f"{prefix}/{key}", marker)
    before = bucket.objects()
    assert cleaned(spec) == ["removed"]
    assert bucket.objects() == {key: found for key, found in before.items() if not key.startswith(f"{prefix}/{own}/")}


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
    owner = Workspace.new(None, "run").marker["owner"]
    make(spec, owner=owner | {"started": "1"})
    alive = make(spec, owner=owner)
    assert sorted(cleaned(spec)) == ["in use", "removed"]
    assert [path.name for path in tmp_path.iterdir()] == [alive]
