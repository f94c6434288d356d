"""Whether a launcher started this process as one of several tasks."""

import os

import psutil

# What each launcher says about the number of tasks, and about which one this is.
_OPEN_MPI = ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK")
_PMI = ("PMI_SIZE", "PMI_RANK")
_SLURM = ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID")
# MPICH's and Intel's mpiexec set this beside PMI's variables. Slurm does not.
_OF_MPIEXEC = "MPI_LOCALNRANKS"


def _is_in_slurms_shell() -> bool:
    """A shell from `srun --pty` has the variables of its step, and hands them to all that is typed there."""
    if "SLURM_PTY_PORT" not in os.environ:
        return False
    # Another srun hands that variable on too, but its tasks have no terminal.
    try:
        task = psutil.Process(int(os.environ["SLURM_TASK_PID"]))
        return task.pid != os.getpid() and task.terminal() is not None
    except (KeyError, ValueError, psutil.Error):
        return True


def _launcher() -> tuple[str, str] | None:
    launchers = [_OPEN_MPI, _PMI, _SLURM]
    if _is_in_slurms_shell():
        launchers = [_OPEN_MPI, _PMI] if _OF_MPIEXEC in os.environ else [_OPEN_MPI]
    return next((names for names in launchers if os.environ.get(names[0], "").isdigit()), None)


def has_mpi_launcher() -> bool:
    """Without PMI or PMIx, srun starts plain copies."""
    launcher = _launcher()
    return "PMIX_RANK" in os.environ if launcher == _SLURM else launcher is not None


def launched() -> tuple[int, int]:
    """This task's rank and the number of tasks."""
    if (launcher := _launcher()) is None:
        return 0, 1
    size, rank = launcher
    return int(os.environ.get(rank, "0")), int(os.environ[size])
