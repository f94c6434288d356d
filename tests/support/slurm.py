"""A Slurm cluster of one node, in a network namespace of its own."""

import contextlib
import os
import secrets
import subprocess

from tests.support import namespaces
from tests.support.needs import need_programs

SETTINGS = """
ClusterName=tests
SlurmctldHost=node
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
ReturnToService=2
NodeName=node NodeAddr=10.77.2.1 CPUs={cores} RealMemory=1000
PartitionName=all Nodes=node Default=YES State=UP
"""


@contextlib.contextmanager
def cluster(folder):
    """Yields what to put before a command that is to run on its node."""
    need_programs("munged", "slurmctld", "slurmd", "srun", "sbatch")
    (folder / "slurm.conf").write_text(SETTINGS.format(folder=folder, cores=os.cpu_count()))
    (folder / "hosts").write_text("127.0.0.1 localhost\n10.77.2.1 node\n")
    (folder / "munge.key").write_bytes(secrets.token_bytes(128))
    (folder / "munge.key").chmod(0o600)
    with contextlib.ExitStack() as stack:
        space = stack.enter_context(namespaces.namespace())
        # Slurm looks names up only in a family of addresses that the host has beside loopback's.
        namespaces.call("ip", "-n", space, "address", "add", "10.77.2.1/32", "dev", "lo")
        as_node = f'hostname node && mount --bind {folder}/hosts /etc/hosts && exec "$@"'
        node = [*namespaces.inside(space), "unshare", "-um", "sh", "-c", as_node, "sh"]
        node += ["env", f"SLURM_CONF={folder}/slurm.conf"]
        log = stack.enter_context((folder / "log").open("w"))

        def start(*command):
            process = subprocess.Popen([*node, *command], stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            stack.callback(process.wait)
            stack.callback(process.kill)

        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        namespaces.wait_until((folder / "munge.socket").exists, "munge")
        start("slurmctld", "-D")
        start("slurmd", "-D")

        def is_idle():
            return (
                "idle\n"
                in subprocess.run([*node, "sinfo", "-ho", "%t"], capture_output=True, text=True, check=False).stdout
            )

        namespaces.wait_until(is_idle, "Slurm's node")
        yield node
