"""Mounts as the kernel lists them, and iobench's advice on them."""

from iobench.analysis.diagnosis import mounts
from iobench.results.parts import TargetFacts
from iobench.targets.folder.mounts import identify

ROOT = "1 0 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"


def advice(facts, **options):
    return mounts.advice(TargetFacts(url="/mnt", client="native", **facts), **options)


def mounted(file_system, source="server:/export", options="rw"):
    line = f"40 1 0:50 / /mnt/fast\\040one rw,noatime - {file_system} {source} {options}\n"
    return identify("/mnt/fast one/data", ROOT + line)
