"""Lustre's stripes, as a stand-in for `lfs` gives them."""

import os

import pytest

from iobench.targets.folder.mounts import striping
from tests.support.mount_tables import advice, mounted


@pytest.mark.parametrize(("count", "advised"), [(1, True), (-1, False)])
def test_one_lustre_stripe_under_a_shared_file_is_pointed_out(tmp_path, monkeypatch, count, advised):
    (tmp_path / "lfs").write_text(f"#!/bin/sh\necho 'stripe_count:  {count} stripe_size:   1048576 pattern: raid0'\n")
    (tmp_path / "lfs").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    facts = mounted("lustre") | striping("Lustre", str(tmp_path))
    assert (facts["stripe_count"], facts["stripe_size"]) == (count, 2**20)
    assert (bool(advice(facts, shared_file=True)), advice(facts)) == (advised, [])
