"""FUSE mounts of the tests' own."""

import contextlib
import os
import subprocess
import sys
from ctypes.util import find_library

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


def s3fs_fuse(folder, bucket):
    need_programs("s3fs")
    options = f"url={bucket.server.url},use_path_request_style,dbglevel=crit"
    keys = {"AWSACCESSKEYID": ACCESS_KEY, "AWSSECRETACCESSKEY": SECRET_KEY}
    return _mounted(
        ["s3fs", bucket.name, folder / "mount", "-f", "-o", options], folder / "mount", env=os.environ | keys
    )
