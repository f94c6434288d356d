"""The environment of the code's processes: the user's own, with what `torchrun` and the storage add."""

import os
import socket

from iobench.base.users_code import TASK_ADDRESS
from iobench.engine.gpu import Gpu
from iobench.engine.layout import overlap


def _free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("", 0))
        return int(listener.getsockname()[1])


async def of_torchrun(gpu: Gpu, group: range) -> dict[str, str]:
    """All GPUs of the group call it."""
    machine = os.environ.get(TASK_ADDRESS) or socket.gethostname()
    own = (machine, gpu.on_host.start, _free_port() if gpu.rank == 0 else 0)
    of_all = await gpu.gather("rendezvous", {gpu.rank: own}, group)
    machines, firsts_of_hosts, _ = zip(*of_all.values(), strict=True)
    hosts, local = sorted(set(firsts_of_hosts)), overlap(gpu.on_host, group)
    first_machine, _, port = of_all[0]
    found = {
        "RANK": gpu.rank,
        "WORLD_SIZE": len(group),
        "LOCAL_RANK": local.index(gpu.rank),
        "LOCAL_WORLD_SIZE": len(local),
        "GROUP_RANK": hosts.index(gpu.on_host.start),
        "GROUP_WORLD_SIZE": len(hosts),
        "ROLE_NAME": "default",
        "ROLE_RANK": gpu.rank,
        "ROLE_WORLD_SIZE": len(group),
        "MASTER_ADDR": "127.0.0.1" if len(set(machines)) == 1 else first_machine,
        "MASTER_PORT": port,
        "TORCHELASTIC_RUN_ID": f"iobench-{port}",
        "TORCHELASTIC_RESTART_COUNT": 0,
        "TORCHELASTIC_MAX_RESTARTS": 0,
        # Rank 0 serves the store itself, even where a real torchrun started iobench.
        "TORCHELASTIC_USE_AGENT_STORE": False,
    }
    return {name: str(value) for name, value in found.items()}


def with_defaults(variables: dict[str, str], python: str) -> dict[str, str]:
    # Prints then reach the log even if the process is killed.
    defaults = {"PYTHONUNBUFFERED": "1"}
    if variables["LOCAL_WORLD_SIZE"] != "1":
        defaults["OMP_NUM_THREADS"] = "1"
    path = os.pathsep.join(filter(None, [os.path.dirname(python), variables.get("PATH")]))
    return defaults | variables | {"PATH": path}
