"""Telling file systems apart, and the remedies that follow."""

import pytest

from iobench.targets.folder.mounts import identify
from iobench.targets.folder.own_caches import own_cache
from tests.support.mount_tables import ROOT, advice, mounted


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


@pytest.mark.parametrize(
    ("file_system", "is_direct", "declared", "name"),
    [
        ("gpfs", False, None, "GPFS's pagepool"),
        ("gpfs", True, None, None),
        ("zfs", True, None, "ZFS's ARC"),
        ("zfs", False, False, None),
        ("fuse.juicefs", True, None, "JuiceFS's cache"),
        ("lustre", False, None, None),
        ("fuse.rclone", True, True, "the mount's own cache"),
    ],
)
def test_which_mounts_have_a_cache_of_their_own(file_system, is_direct, declared, name):
    mount = identify("/data/trial", f"40 1 0:50 / /data rw shared:1 - {file_system} pool/data rw\n")
    cache = own_cache(mount["file_system"], is_direct, declared)
    assert (cache and cache.name) == name
