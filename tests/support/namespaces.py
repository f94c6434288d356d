"""Network namespaces of the tests' own: separate hosts on a bridge, and a MooseFS with two clients."""

import contextlib
import ctypes
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

from tests.support.needs import need_privilege, need_programs


def call(*command):
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


@contextlib.contextmanager
def namespace():
    """Yields its name. It has no route to anywhere."""
    need_privilege(os.geteuid() == 0, "root")
    need_programs("ip", "nsenter")
    name = f"iobench-{secrets.token_hex(3)}"
    try:
        call("ip", "netns", "add", name)
    except subprocess.CalledProcessError:
        need_privilege(False, "network namespaces")
    try:
        call("ip", "-n", name, "link", "set", "lo", "up")
        yield name
    finally:
        call("ip", "netns", "delete", name)


def inside(name):
    return ["nsenter", f"--net=/run/netns/{name}"]


def enter(path):
    """Moves the calling thread into that network namespace."""
    with open(path) as space:
        assert ctypes.CDLL(None).setns(space.fileno(), 0) == 0


@contextlib.contextmanager
def entered(name):
    """Sockets that this thread makes meanwhile stay in that namespace."""
    with open("/proc/thread-self/ns/net") as before:
        enter(f"/run/netns/{name}")
        try:
            yield
        finally:
            enter(f"/proc/self/fd/{before.fileno()}")


@contextlib.contextmanager
def network(hosts):
    """Yields the namespace of a switch at 10.77.0.1, and one for each host. Host i is on port `port<i>`."""
    with contextlib.ExitStack() as stack:
        switch = stack.enter_context(namespace())
        call("ip", "-n", switch, "link", "add", "bridge0", "up", "type", "bridge")
        call("ip", "-n", switch, "address", "add", "10.77.0.1/24", "dev", "bridge0")
        names = [stack.enter_context(namespace()) for _ in range(hosts)]
        for index, name in enumerate(names):
            call(
                "ip", "-n", switch, "link", "add", f"port{index}", "type", "veth", "peer", "name", "eth0", "netns", name
            )
            call("ip", "-n", switch, "link", "set", f"port{index}", "master", "bridge0", "up")
            call("ip", "-n", name, "address", "add", f"10.77.0.{10 + index}/24", "dev", "eth0")
            call("ip", "-n", name, "link", "set", "eth0", "up")
        yield switch, names


def wait_until(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


@contextlib.contextmanager
def moosefs(folder, rate=None, options=(), link=None):
    """Yields two mounts of one file system, each with a client of its own. `rate` caps its network's bytes a second.

    `link` is a delay and a rate for the chunk server's answers, whose counts are then in `folder`/sent.
    """
    need_privilege(os.access("/dev/fuse", os.W_OK), "FUSE")
    folder = Path(folder)
    for name in ("master", "chunkserver", "chunks", "one", "two"):
        (folder / name).mkdir()
    with contextlib.ExitStack() as stack:
        space = stack.enter_context(namespace())
        need_programs("mfsmaster", "mfschunkserver", "mfsmount")
        # MooseFS refuses 127.0.0.1.
        call("ip", "-n", space, "address", "add", "10.77.1.1/32", "dev", "lo")
        if rate:
            shaping = ["tbf", "rate", f"{rate:.0f}bps", "burst", "256kb", "limit", "64mb"]
            call("tc", "-n", space, "qdisc", "add", "dev", "lo", "root", *shaping)
        common = "WORKING_USER = root\nWORKING_GROUP = root\n"
        settings = {
            "exports.cfg": "* / rw,alldirs,admin,maproot=0:0\n",
            "disks.cfg": f"{folder}/chunks\n",
            "master.cfg": f"{common}DATA_PATH = {folder}/master\nEXPORTS_FILENAME = {folder}/exports.cfg\n",
            "chunkserver.cfg": f"{common}DATA_PATH = {folder}/chunkserver\nMASTER_HOST = 10.77.1.1\n"
            f"HDD_CONF_FILENAME = {folder}/disks.cfg\nMASTER_RECONNECTION_DELAY = 1\n",
            "master/metadata.mfs": "MFSM NEW",
        }
        if link:
            # The master gives clients the relay's address for the chunk server's.
            call("ip", "-n", space, "address", "add", "10.77.2.1/32", "dev", "lo")
            settings["chunkserver.cfg"] += "CSSERV_LISTEN_HOST = 10.77.1.1\n"
            settings["master.cfg"] += (
                "REMAP_BITS = 24\nREMAP_SOURCE_IP_CLASS = 10.77.1.0\nREMAP_DESTINATION_IP_CLASS = 10.77.2.0\n"
            )
        for name, text in settings.items():
            (folder / name).write_text(text)
        log = stack.enter_context((folder / "log").open("w"))

        def start(*command):
            process = subprocess.Popen([*inside(space), *map(str, command)], stdout=log, stderr=log)
            stack.callback(process.wait)
            stack.callback(process.kill)

        if link:
            relay = Path(__file__).with_name("slow_relay.py")
            start(sys.executable, relay, "10.77.2.1", "10.77.1.1", folder / "sent", *link)
        start("mfsmaster", "-f", "-c", folder / "master.cfg")
        wait_until(lambda: "initialized properly" in (folder / "log").read_text(), "the MooseFS master")
        start("mfschunkserver", "-f", "-c", folder / "chunkserver.cfg")
        mounts = [folder / "one", folder / "two"]
        for mount in mounts:
            start("mfsmount", "-f", "-H", "10.77.1.1", *(f"-o{option}" for option in options), mount)
            wait_until(mount.is_mount, "a MooseFS mount")
            stack.callback(call, "umount", "-l", mount)
        wait_until(lambda: shutil.disk_usage(mounts[0]).total, "the MooseFS chunk server")
        yield mounts
