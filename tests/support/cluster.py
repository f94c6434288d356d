"""Hosts that share only their files. Each has a network, a name, processes and an sshd of its own."""

import contextlib
import os
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

import psutil

from tests.support import namespaces
from tests.support.namespaces import call, wait_until
from tests.support.needs import need_programs
from tests.support.proxy import Proxy

SWITCH = "10.77.0.1"
EVERY_PROTOCOL, SO_RCVBUFFORCE = 3, 33


class ProxyOnSwitch(Proxy):
    """The hosts reach it, and it reaches a server on this machine's loopback."""

    def __init__(self, upstream, switch):
        with namespaces.entered(switch):
            super().__init__(upstream, SWITCH)
        self._loop.call_soon_threadsafe(namespaces.enter, f"/proc/{os.getpid()}/ns/net")


class Host:
    def __init__(self, name, address, space, etc):
        self.name, self.address, self.space = name, address, space
        log = etc / f"{name}.log"
        setup = [
            f"hostname {name}",
            f"mount --bind {etc}/hosts /etc/hosts",
            f"mount --bind {etc}/ssh /etc/ssh",
            "mount -t tmpfs tmpfs /run",
            "mkdir /run/sshd",
            f"exec {shutil.which('sshd')} -D -E {log}",
        ]
        apart = ["unshare", "--uts", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        self._holder = subprocess.Popen([*namespaces.inside(space), *apart, "sh", "-ec", "\n".join(setup)])
        wait_until(lambda: log.exists() and "listening" in log.read_text(), f"the sshd of {name}")
        (self._init,) = psutil.Process(self._holder.pid).children()

    def prefix(self, folder="/"):
        """Before a command, to run it there."""
        return ["nsenter", "--target", str(self._init.pid), "--net", "--uts", "--mount", "--pid", f"--wdns={folder}"]

    def shell(self, command):
        call(*self.prefix(), "sh", "-ec", command)

    def own_folder(self, folder):
        """From now on it has an empty one there. Returns where this process finds that."""
        self.shell(f"mount -t tmpfs tmpfs {shlex.quote(str(folder))}")
        return Path(f"/proc/{self._init.pid}/root{folder}")

    def processes(self):
        """All but sshd."""
        own, found = os.readlink(f"/proc/{self._init.pid}/ns/pid"), []
        for process in psutil.process_iter():
            with contextlib.suppress(OSError, psutil.Error):
                is_there = os.readlink(f"/proc/{process.pid}/ns/pid") == own and process.status() != "zombie"
                found += [process] if is_there and not process.name().startswith("sshd") else []
        return found

    def open_ports(self):
        listed = subprocess.run([*self.prefix(), "ss", "-Hltn"], capture_output=True, text=True, check=True).stdout
        return {int(line.split()[3].rpartition(":")[2]) for line in listed.splitlines()} - {22}

    def power_off(self):
        """Its cable goes first, so that it closes no connection."""
        subprocess.run(["ip", "-n", self.space, "link", "set", "eth0", "down"], check=True)
        self.kill()

    def kill(self):
        """Its kernel then refuses connections."""
        self._holder.kill()
        self._holder.wait()


class Cluster:
    def __init__(self, switch, hosts):
        self.switch, self.hosts = switch, hosts

    def connect(self, host, port):
        """From a stranger on the same network."""
        with namespaces.entered(self.switch):
            return socket.create_connection((host.address, port), timeout=30)

    def tap(self, index):
        """A socket that gets each frame on that host's cable, until its buffer is full."""
        with namespaces.entered(self.switch):
            tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(EVERY_PROTOCOL))
        tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 2**28)
        tap.bind((f"port{index}", EVERY_PROTOCOL))
        tap.setblocking(False)
        return tap


def frames_of(tap):
    frames = []
    with tap, contextlib.suppress(BlockingIOError):
        while True:
            frames.append(tap.recv(2**17))
    return b"".join(frames)


def _write_etc(etc, names, aliases):
    (ssh := etc / "ssh").mkdir(parents=True)
    for key in ("host_key", "user_key"):
        call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", ssh / key)
    lines = [f"10.77.0.{10 + index} {name} {aliases.format(index)}" for index, name in enumerate(names)]
    (etc / "hosts").write_text("\n".join(["127.0.0.1 localhost", "10.77.0.99 switched-off", *lines, ""]))
    keys = "HostKey /etc/ssh/host_key\nAuthorizedKeysFile /etc/ssh/user_key.pub\n"
    (ssh / "sshd_config").write_text(f"{keys}StrictModes no\nPidFile none\nUsePAM yes\n")
    (ssh / "ssh_config").write_text("IdentityFile /etc/ssh/user_key\nUserKnownHostsFile /dev/null\n")
    (ssh / "ssh_known_hosts").write_text(f"node-* {(ssh / 'host_key.pub').read_text()}")


@contextlib.contextmanager
def cluster(folder, count, aliases=""):
    """Hosts named node-0, node-1 and so on. `aliases` are further names, with {0} for the number."""
    names = [f"node-{index}" for index in range(count)]
    with namespaces.network(count) as (switch, spaces), contextlib.ExitStack() as stack:
        need_programs("sshd", "ssh", "ssh-keygen", "unshare", "hostname", "ss")
        _write_etc(folder, names, aliases)
        hosts = []
        for index, (name, space) in enumerate(zip(names, spaces, strict=True)):
            # As Docker leaves one. It leads nowhere, and has the same address on every host.
            call("ip", "-n", space, "link", "add", "docker0", "up", "type", "bridge")
            call("ip", "-n", space, "address", "add", "172.17.0.1/16", "dev", "docker0")
            hosts.append(Host(name, f"10.77.0.{10 + index}", space, folder))
            stack.callback(hosts[-1].power_off)
        yield Cluster(switch, hosts)
