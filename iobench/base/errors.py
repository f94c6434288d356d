"""The errors that a user can meet. A message has one sentence for the cause, and one for the fix."""

import signal
from collections.abc import Iterable


def one_a_line(problems: Iterable[str]) -> str:
    """Several problems as one message. Each ends its sentence, since a report may put them on one line."""
    return "\n  ".join(problem if problem.endswith((".", "?")) else f"{problem}." for problem in problems)


class IobenchError(Exception):
    exit_code = 3


class InputError(IobenchError):
    """A file or flag is wrong. Nothing was written."""

    exit_code = 2


class RunError(IobenchError):
    """The run could not go on."""


class CodeFault(RunError):
    """An exception that no one meant to raise. It is iobench's fault or a plugin's, never the user's."""

    def __init__(self, message: str, trace: str = "") -> None:
        super().__init__(message)
        self.trace = trace


class UsersFault(RunError):
    """An exception in the user's own function. Its trace quotes their text, and so is only for the terminal."""

    def __init__(self, message: str, trace: str = "") -> None:
        super().__init__(message)
        self.trace = trace


class StorageError(RunError):
    """A request failed, and sending it again would not help."""


class NotFoundError(StorageError):
    """The object does not exist."""


class DirectRefused(StorageError):
    """The mount does not allow O_DIRECT."""


class CorruptionError(StorageError):
    """The bytes read back are not the bytes that were written."""

    @classmethod
    def at(cls, where: str) -> "CorruptionError":
        return cls(f"wrong bytes read back from {where}: the storage or the path to it corrupts data. Do not trust it")


class TransientError(StorageError):
    """One attempt failed. iobench counts it under `reason` ("503", "timeout") and tries again."""

    def __init__(self, message: str, reason: str = "error") -> None:
        super().__init__(message)
        self.reason = reason


class Interrupted(IobenchError):
    """A signal asked the run to stop."""

    def __init__(self, message: str, exit_code: int = 130) -> None:
        super().__init__(message)
        self.exit_code = exit_code

    @classmethod
    def by(cls, number: signal.Signals) -> "Interrupted":
        return cls(f"interrupted by {number.name}", 128 + number)

    def __reduce__(self) -> tuple[type["Interrupted"], tuple[str, int]]:
        return Interrupted, (str(self), self.exit_code)
