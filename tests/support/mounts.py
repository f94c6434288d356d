"""FUSE mounts of the tests' own."""

import contextlib
import os
import subprocess
import sys
from ctypes.util import find_library
from pathlib import Path

from tests.support.namespaces import wait_until
from tests.support.needs import need, need_privilege, need_programs
from tests.support.servers import ACCESS_KEY, SECRET_KEY


@contextlib.contextmanager
def _mounted(command, point, **options):
    need_privilege(os.geteuid() == 0 and os.access("/dev/fuse", os.W_OK), "FUSE")
    need_programs("umount")
    point.mkdir()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options) as process:
        try:
            wait_until(lambda: point.is_mount() or process.poll() is not None, "a FUSE mount")
            assert process.poll() is None
            yield point
        finally:
            process.kill()
            subprocess.run(["umount", "-l", point], capture_output=True, check=False)


def like_mountpoint(folder, *allowed, subtype=""):
    """Its objects lie in `folder`/bucket."""
    need(find_library("fuse") or find_library("fuse3"), "libfuse")
    (folder / "bucket").mkdir()
    program = [sys.executable, os.path.join(os.path.dirname(__file__), "object_mount.py")]
    return _mounted([*program, folder / "bucket", folder / "mount", subtype, *allowed], folder / "mount")


def counts_in(counter):
    """The bytes and the reads that a slow mount's server has served."""
    written = counter.read_bytes().ljust(16, b"\0")
    return int.from_bytes(written[:8]), int.from_bytes(written[8:])


@contextlib.contextmanager
def slow_mount(folder, delay, rate=0, keeps_cache=False):
    """Yields a read-only view of `folder`/files, and a function that gives the bytes which its server has sent."""
    need(find_library("fuse") or find_library("fuse3"), "libfuse")
    program = [sys.executable, os.path.join(os.path.dirname(__file__), "slow_mount.py")]
    arguments = [folder / "files", folder / "mount", folder / "sent", delay, rate, keeps_cache]
    with _mounted([*program, *arguments], folder / "mount") as at:
        yield at, lambda: counts_in(folder / "sent")[0]
    at.rmdir()


@contextlib.contextmanager
def strict_mount(folder, block):
    """O_DIRECT takes whole blocks, as on Lustre, and statx does not say so. Also yields the bytes read with it."""
    need(find_library("fuse") or find_library("fuse3"), "libfuse")
    (folder / "files").mkdir()
    program = [sys.executable, os.path.join(os.path.dirname(__file__), "strict_mount.py")]
    with _mounted([*program, folder / "files", folder / "mount", folder / "sent", block], folder / "mount") as at:
        yield at, lambda: counts_in(folder / "sent")[0]


@contextlib.contextmanager
def large_sectors(folder, sector):
    """XFS on a loop device. Also yields the bytes that the device has read."""
    need_privilege(os.geteuid() == 0 and os.access("/dev/loop-control", os.W_OK), "loop devices")
    need_programs("losetup", "mkfs.xfs", "mount", "umount")
    (point := folder / "mount").mkdir()
    with (folder / "image").open("wb") as image:
        image.truncate(2**29)

    def run(*command):
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
        need_privilege(done.returncode == 0, f"XFS with sectors of {sector} bytes ({done.stderr.strip()})")
        return done.stdout.strip()

    with contextlib.ExitStack() as stack:
        device = run("losetup", "--find", "--show", "--sector-size", sector, folder / "image")
        stack.callback(run, "losetup", "--detach", device)
        run("mkfs.xfs", "-q", "-b", f"size={sector}", "-s", f"size={sector}", device)
        run("mount", device, point)
        stack.callback(run, "umount", "-l", point)
        counts = Path("/sys/block", os.path.basename(device), "stat")
        yield point, lambda: 512 * int(counts.read_text().split()[2])


def s3fs_fuse(folder, bucket):
    need_programs("s3fs")
    options = f"url={bucket.server.url},use_path_request_style,dbglevel=crit"
    keys = {"AWSACCESSKEYID": ACCESS_KEY, "AWSSECRETACCESSKEY": SECRET_KEY}
    return _mounted(
        ["s3fs", bucket.name, folder / "mount", "-f", "-o", options], folder / "mount", env=os.environ | keys
    )
