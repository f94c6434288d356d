"""The file with the user's functions. Only a command line or a script can name it, and no pattern or result."""

import hashlib
import os
import shutil
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from iobench.base.errors import InputError

# Those that iobench has set for its own sake, which the user's code must not inherit.
_own_variables: set[str] = set()
# A process that has these takes itself for one of MPI's tasks.
_OF_MPI = ("PMI_", "PMIX_", "OMPI_", "MPI_LOCAL", "HYDRA_", "HYDI_")
# Where iobench has started the tasks, the address at which the others reach this one. Its name may not resolve.
TASK_ADDRESS = "IOBENCH_TASK_ADDRESS"


def set_for_iobench(name: str, default: str) -> None:
    if name not in os.environ:
        os.environ[name] = default
        _own_variables.add(name)


def users_variables() -> dict[str, str]:
    """This process's environment, without what iobench or an MPI launcher has added."""
    kept = (name for name in os.environ if name not in _own_variables and not name.startswith(_OF_MPI))
    return {name: os.environ[name] for name in kept}


def hash_of(file: str) -> str:
    try:
        with open(file, "rb") as opened:
            return hashlib.file_digest(opened, "sha256").hexdigest()
    except OSError as error:
        raise InputError(
            f"--code: cannot read {file}: {error.strerror}. Give a Python file that every host has"
        ) from None


@dataclass(frozen=True)
class UsersCode:
    file: str
    sha256: str
    python: str
    variables: dict[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def given(cls, file: str | os.PathLike[str] | None, python: str | os.PathLike[str] | None) -> Self | None:
        if file is None:
            if python is not None:
                raise InputError("--python is the interpreter for --code. Give that too, or leave it out")
            return None
        # A link is not followed, since an environment's interpreter is one.
        interpreter = shutil.which(Path(python).expanduser()) if python else sys.executable
        if interpreter is None:
            raise InputError(f"--python: {python} is no program. Give an interpreter, such as .venv/bin/python")
        path = str(Path(file).expanduser().absolute())
        return cls(path, hash_of(path), os.path.abspath(interpreter))

    def with_this_environment(self) -> Self:
        """A worker's own has been changed for iobench."""
        return replace(self, variables=users_variables())
