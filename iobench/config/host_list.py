"""The hosts of `--hosts` and `--hostfile`. Each gets one task, so slots and repeated names count for nothing."""

import re

from iobench.base.errors import InputError
from iobench.config.document import paste_fault, read_text

_USER, _IPV6 = r"\w[\w.@-]*@", r"[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*"
# Or an IPv4 address. MPICH's number of slots may follow it.
_NAME = r"\w[\w.-]*(?=(:\d+)?$)"
_HOST = re.compile(rf"({_USER})?({_NAME}|{_IPV6}$)", re.ASCII)
# Open MPI's and DeepSpeed's, such as slots=8.
_SETTING = re.compile(r"\b(max[-_])?slots\s*=\s*\d+")
_RANGE_FIX = "Write each name out, as `scontrol show hostnames` does for Slurm's ranges"


def _hosts_in(text: str, where: str) -> list[str]:
    found = []
    for word in _SETTING.sub("", text).replace(",", " ").split():
        if not (match := _HOST.match(word)):
            fix = _RANGE_FIX if "[" in word else paste_fault(word) or "Give a name or an address, as for ssh"
            raise InputError(f"{where}: {word[:60]!r} is no host. {fix}")
        found.append(match[0])
    return found


def _once_each(hosts: list[str], where: str) -> list[str]:
    if not hosts:
        raise InputError(f"{where} names no host. Give one or more, such as node-1,node-2")
    return list(dict.fromkeys(hosts))


def parse_hosts(text: str) -> list[str]:
    return _once_each(_hosts_in(text, "--hosts"), "--hosts")


def read_hostfile(path: str) -> list[str]:
    file = read_text(path)
    lines = enumerate(file.content.splitlines(), 1)
    hosts = [host for number, line in lines for host in _hosts_in(line.partition("#")[0], f"{file.name}:{number}")]
    return _once_each(hosts, file.name)
