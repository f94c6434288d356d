"""Telling file systems apart, and the remedies that follow."""

import os

import pytest

from iobench.analysis import mounts
from iobench.results.parts import TargetFacts
from iobench.targets.mounts import identify, striping

ROOT = "1 0 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"


def advice(facts, **options):
    return mounts.advice(TargetFacts(url="/mnt", client="native", **facts), **options)


def mounted(file_system, source="server:/export", options="rw"):
    line = f"40 1 0:50 / /mnt/fast\\040one rw,noatime - {file_system} {source} {options}\n"
    return identify("/mnt/fast one/data", ROOT + line)


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        (("lustre", "10.0.0.1@o2ib:/scratch"), "Lustre"),
        (("gpfs",), "GPFS"),
        (("wekafs",), "WEKA"),
        (("beegfs",), "BeeGFS"),
        (("ceph",), "CephFS"),
        (("nfs4",), "NFS"),
        (("nfs", "server:/", "rw,nconnect=8,remoteports=10.0.0.1-10.0.0.8"), "NFS (VAST)"),
        (("fuse.juicefs",), "FUSE (juicefs)"),
        (("fuse", "mfs\\043master:9421"), "MooseFS"),
    ],
)
def test_each_kind_is_recognised(arguments, kind):
    assert (mounted(*arguments)["kind"], mounted(*arguments)["mount_point"]) == (kind, "/mnt/fast one")


def test_a_mount_whose_name_only_starts_alike_is_not_the_folders():
    assert identify("/mnt/faster", ROOT + "40 1 0:50 / /mnt/fast rw - nfs server:/ rw\n")["kind"] == "ext4"


def test_options_are_recorded_without_secrets_and_give_remedies():
    assert mounted("ceph", options="rw,secret=abc")["mount_options"] == {"rw": "", "noatime": "", "secret": "***"}
    assert "nconnect=16" in advice(mounted("nfs", options="rw,rsize=1048576,proto=tcp"))[0]
    assert advice(mounted("nfs", options="rw,nconnect=16")) == advice(mounted("nfs", options="proto=rdma")) == []


@pytest.mark.parametrize(("count", "advised"), [(1, True), (-1, False)])
def test_one_lustre_stripe_under_a_shared_file_is_pointed_out(tmp_path, monkeypatch, count, advised):
    (tmp_path / "lfs").write_text(f"#!/bin/sh\necho 'stripe_count:  {count} stripe_size:   1048576 pattern: raid0'\n")
    (tmp_path / "lfs").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    facts = mounted("lustre") | striping("Lustre", str(tmp_path))
    assert (facts["stripe_count"], facts["stripe_size"]) == (count, 2**20)
    assert (bool(advice(facts, shared_file=True)), advice(facts)) == (advised, [])
