"""Starts a program with one system call forbidden, as a container's seccomp profile does."""

import ctypes
import os
import platform
import struct
import sys

NUMBERS = {"io_uring_setup": 425, "flock": {"x86_64": 73, "aarch64": 32}.get(platform.machine())}
LOAD_NUMBER, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, FAIL = 0x7FFF0000, 0x00050000
NO_NEW_PRIVILEGES, SET_SECCOMP, FILTER = 38, 22, 2


def forbidding(call, error):
    """A launcher."""
    return [sys.executable, __file__, str(NUMBERS[call]), str(error)]


if __name__ == "__main__":
    number, error = map(int, sys.argv[1:3])
    steps = [(LOAD_NUMBER, 0, 0, 0), (JUMP_IF_EQUAL, 0, 1, number), (RETURN, 0, 0, FAIL | error), (RETURN, 0, 0, ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = ctypes.create_string_buffer(struct.pack("HP", len(steps), ctypes.addressof(code)))
    prctl, zero = ctypes.CDLL(None).prctl, ctypes.c_ulong(0)
    assert prctl(NO_NEW_PRIVILEGES, ctypes.c_ulong(1), zero, zero, zero) == 0
    assert prctl(SET_SECCOMP, ctypes.c_ulong(FILTER), program, zero, zero) == 0
    os.execvp(sys.argv[3], sys.argv[3:])
