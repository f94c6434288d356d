"""Says what a folder is on: the file system, its mount options and its striping."""

import os
import re
import shutil
import subprocess
from typing import Any

from iobench.base.redact import HIDDEN, is_secret_name

_KINDS = {
    "lustre": "Lustre",
    "gpfs": "GPFS",
    "wekafs": "WEKA",
    "beegfs": "BeeGFS",
    "ceph": "CephFS",
    "fuse.ceph-fuse": "CephFS",
    "nfs": "NFS",
    "nfs4": "NFS",
    "fuse.mfs": "MooseFS",
    "tmpfs": "RAM",
    "ramfs": "RAM",
}
_LOCAL = {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "overlay", "tmpfs", "ramfs"}
# Options that only VAST's own NFS driver has. Without that driver, VAST is plain NFS to a client.
_VAST_OPTIONS = ("remoteports", "spread_reads", "spread_writes")


def nearest_existing(path: str) -> str:
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return os.path.realpath(path)


def identify(path: str, mountinfo: str) -> dict[str, Any]:
    """The mount that holds a resolved path, from the text of /proc/self/mountinfo."""
    best: dict[str, Any] = {"kind": "folder", "mount_point": ""}
    for line in mountinfo.splitlines():
        before, _, after = line.partition(" - ")
        fields, tail = before.split(" "), after.split(" ")
        if len(fields) < 6 or len(tail) < 3:
            continue
        point, source = _unescaped(fields[4]), _unescaped(tail[1])
        # A later line for the same place is a mount on top of the earlier one.
        if os.path.commonpath([path, point]) == point and len(point) >= len(best["mount_point"]):
            options = dict(option.partition("=")[::2] for option in f"{fields[5]},{tail[2]}".split(","))
            best = {
                "kind": _kind(tail[0], source, options),
                "file_system": tail[0],
                "local": tail[0] in _LOCAL,
                "mount_point": point,
                "mount_source": source,
                "mount_options": {name: HIDDEN if is_secret_name(name) else value for name, value in options.items()},
            }
    return best


def _unescaped(text: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), text)


def _kind(file_system: str, source: str, options: dict[str, str]) -> str:
    kind = _KINDS.get(file_system, file_system)
    if kind == "NFS" and any(option in options for option in _VAST_OPTIONS):
        return "NFS (VAST)"
    if kind.startswith("fuse") and kind != "fuseblk":
        return "MooseFS" if source.startswith("mfs#") else f"FUSE ({file_system.partition('.')[2] or source})"
    return kind


def mount_of(folder: str) -> dict[str, Any]:
    try:
        with open("/proc/self/mountinfo", errors="replace") as mountinfo:
            return identify(nearest_existing(folder), mountinfo.read())
    except OSError:
        return {"kind": "folder"}


def striping(kind: str, folder: str) -> dict[str, int]:
    """The stripe count and size that new files in the folder get, where the file system tells."""
    if kind == "Lustre":
        return _ask(["lfs", "getstripe", "-d", folder], r"stripe_count:\s*(-?\d+)", r"stripe_size:\s*(\d+)()")
    if kind == "BeeGFS":
        return _ask(["beegfs-ctl", "--getentryinfo", folder], r"desired:\s*(\d+)", r"Chunksize:\s*(\d+)([KM]?)")
    if kind == "CephFS":
        try:
            layout = os.getxattr(folder, "ceph.dir.layout").decode()
        except OSError:
            return {}
        return _parse(layout, r"stripe_count=(\d+)", r"stripe_unit=(\d+)()")
    return {}


def _ask(command: list[str], count_pattern: str, size_pattern: str) -> dict[str, int]:
    if not shutil.which(command[0]):
        return {}
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=10, check=False).stdout
    except (OSError, subprocess.TimeoutExpired):
        return {}
    return _parse(answer, count_pattern, size_pattern)


def _parse(text: str, count_pattern: str, size_pattern: str) -> dict[str, int]:
    # A progressive layout lists several parts. The last is the one that a large file mostly gets.
    found = {}
    if counts := re.findall(count_pattern, text):
        found["stripe_count"] = int(counts[-1])
    if sizes := re.findall(size_pattern, text):
        found["stripe_size"] = int(sizes[-1][0]) * {"": 1, "K": 2**10, "M": 2**20}[sizes[-1][1]]
    return found
