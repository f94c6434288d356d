"""A host's limits as cgroups give them, and hosts that differ."""

import pytest

from iobench.host import cgroups, conditions

GIB = 2**30
V1 = """1 1 0:1 {root} {at}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
2 1 0:2 {root} {at}/memory rw - cgroup cgroup rw,memory"""
V2 = "1 1 0:1 {root} {at} rw - cgroup2 cgroup2 rw"
UNLIMITED = "9223372036854771712"


@pytest.mark.parametrize(
    ("mountinfo", "root", "groups", "files", "expected"),
    [
        (
            V1,
            "/",
            "4:memory:/slurm/job\n3:cpu,cpuacct:/slurm/job\n0::/",
            {
                "cpu,cpuacct/slurm/job/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/slurm/job/cpu.cfs_period_us": "100000",
                "cpu,cpuacct/slurm/cpu.cfs_quota_us": "75000",
                "cpu,cpuacct/slurm/cpu.cfs_period_us": "50000",
                "memory/slurm/job/memory.limit_in_bytes": str(GIB),
                "memory/memory.limit_in_bytes": UNLIMITED,
            },
            (1.5, GIB),
        ),
        (V1, "/pod/a", "4:memory:/pod/a\n3:cpu,cpuacct:/pod/a", {"memory/memory.limit_in_bytes": "4096"}, (None, 4096)),
        (V1, "/", "4:memory:/", {"memory/memory.limit_in_bytes": UNLIMITED}, (None, None)),
        (
            V2,
            "/",
            "0::/a/b",
            {"a/b/cpu.max": "max 100000", "a/cpu.max": "200000 100000", "a/memory.max": "max"},
            (2, None),
        ),
        (V2, "/", "0::/", {"memory.max": "8192"}, (None, 8192)),
    ],
)
def test_limits_are_read_from_both_versions_of_cgroups(tmp_path, mountinfo, root, groups, files, expected):
    for name, text in (files | {"cgroup": groups, "mountinfo": mountinfo.format(root=root, at=tmp_path)}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cgroups.limits(tmp_path) == expected


def test_tasks_that_share_a_hosts_cores_are_not_bound_but_versions_may_differ():
    task = conditions.Conditions(frozenset({0}), 2, GIB, cgroups.CgroupLimits(None, None), 65536, "iobench 1", {})
    other = task._replace(cores=frozenset({1}))
    assert conditions.warnings([("a", task), ("a", other)]) == []
    newer = task._replace(cores=frozenset({0, 1}), version="iobench 2")
    assert conditions.warnings([("a", task), ("a", other), ("b", newer)]) == [
        "The hosts differ in version: iobench 1 on a; iobench 2 on b. Install the same on all."
    ]
