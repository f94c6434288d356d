"""Over TCP, MPICH retries a send to a dead task forever, and so would silence the task that sends it.

Its limit on retries cannot come from the environment, since the start needs far more. mpi4py lacks the calls to set it.
"""

import ctypes
from typing import Any

_LIMIT = b"MPIR_CVAR_CH4_OFI_MAX_EAGAIN_RETRY"
# A connection that stands needs a few. With a dead peer, so many take about a tenth of a second.
_RETRIES = 1000


def limit_send_retries(mpi: Any) -> None:
    """`mpi` is mpi4py's module. Afterwards, a first send to a task may fail while it connects, and must be repeated."""
    library, pointer = ctypes.CDLL(mpi.__file__), ctypes.byref
    provided, index, count, handle = ctypes.c_int(), ctypes.c_int(), ctypes.c_int(), ctypes.c_void_p()
    library.MPI_T_init_thread(mpi.THREAD_SERIALIZED, pointer(provided))
    if library.MPI_T_cvar_get_index(_LIMIT, pointer(index)) == mpi.SUCCESS:
        library.MPI_T_cvar_handle_alloc(index, None, pointer(handle), pointer(count))
        library.MPI_T_cvar_write(handle, pointer(ctypes.c_int(_RETRIES)))
