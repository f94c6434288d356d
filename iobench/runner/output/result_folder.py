"""A result folder while its command runs. A file that cannot be saved costs that file, and never the result."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from iobench.base.errors import IobenchError, RunError
from iobench.base.faults import explain
from iobench.base.log import LOG_FILE, log, log_error
from iobench.results.files.result import SUMMARY_FILE, Result
from iobench.results.files.writing import replacing
from iobench.results.summary import Summary
from iobench.runner.output import files as output
from iobench.runner.output.heartbeat import Beating

UNFINISHED = "the run has not finished, or was killed. If so, `iobench clean TARGET` removes what it left"


class ResultFolder:
    def __init__(self, path: Path, was_there: bool = False) -> None:
        self.path = path
        self._was_there = was_there
        self._beating: Beating | None = None
        self._unfinished: Summary | None = None
        self._save_measurement: Callable[[], None] | None = None
        self._added: list[str] = []
        self._left_behind: list[str] = []
        self._saved: Summary | None = None
        # Why each of its parts, such as "summary" or "report", is not saved.
        self._failures: dict[str, IobenchError] = {}

    @classmethod
    def for_command(cls, out: str | None, unfinished: Summary) -> "ResultFolder":
        """Nothing has been measured yet, so a folder that cannot be written ends the command."""
        was_there = out is not None and Path(out).expanduser().is_dir()
        folder = cls(output.make_folder(out, unfinished.name), was_there)
        folder.begin(unfinished)
        if folder.failure:
            folder.discard()
            raise folder.failure
        return folder

    @property
    def failure(self) -> IobenchError | None:
        return next(iter(self._failures.values()), None)

    def begin(self, unfinished: Summary) -> None:
        """Until the result is saved, the folder holds this summary, with a heartbeat."""
        self._unfinished, self._beating = unfinished, Beating(self.path, unfinished)
        self._attempt("summary", self._beating.start)

    def update(self, unfinished: Summary) -> None:
        """Save what is known so far, in case the command is killed."""
        if beating := self._beating:
            self._unfinished = unfinished
            self._attempt("summary", lambda: beating.update(unfinished.model_copy(update=self._what_is_left)))

    def note_left_behind(self, left: list[str]) -> None:
        """Put it in the summary at once, in case the command is killed."""
        self._left_behind = left
        if self._beating and self._unfinished:
            self.update(self._unfinished)
        elif self._saved:
            self._attempt("summary", self._result(self._saved).save)

    @property
    def _what_is_left(self) -> dict[str, list[str]]:
        return {"left_behind": self._left_behind}

    def add_file(self, name: str, write: Callable[[BinaryIO], object]) -> None:
        def save() -> None:
            with replacing(self.path / name) as file:
                write(file)

        self._added.append(name)
        self._attempt(f"file {name}", save)

    def save_measurement(self, save: Callable[[], None]) -> None:
        """If it fails, it is tried again with each summary, as the clean-up may have made room."""
        self._save_measurement = None if self._attempt("measurement", save) else save

    def save(self, summary: Summary, with_report: bool) -> Result:
        """The result, also where it could not be saved. Its problems then say so."""
        self._stop_beating()
        if self._save_measurement:
            self.save_measurement(self._save_measurement)
        self._failures.pop("summary", None)
        self._saved = summary
        result = self._result(summary)
        self._attempt("summary", result.save)
        if with_report and not self._attempt("report", lambda: output.save_report(result)):
            self._attempt("summary", self._result(summary).save)
        return self._result(summary) if self._failures else result

    def close(self, reason: IobenchError | None) -> None:
        """If the command ends without a result, its summary says why."""
        if self._beating and self._unfinished:
            ending = {"error": str(reason or "it ended before it had a result")}
            self.save(self._unfinished.model_copy(update=ending), with_report=False)

    def discard(self) -> None:
        """Take back the files that it began with, and the folder unless that was the user's."""
        self._stop_beating()
        self._saved = None
        with contextlib.suppress(OSError):
            for name in (SUMMARY_FILE, LOG_FILE, *self._added):
                (self.path / name).unlink(missing_ok=True)
            if self._was_there:
                return
            self.path.rmdir()
            if self.path.parent.name == output.RESULTS_FOLDER:
                self.path.parent.rmdir()

    def _stop_beating(self) -> None:
        if self._beating:
            self._beating.stop()
            self._beating = None

    def _result(self, summary: Summary) -> Result:
        not_saved = [f"iobench {failure}." for failure in self._failures.values()]
        return Result.of(
            self.path, summary.model_copy(update={"problems": summary.problems + not_saved} | self._what_is_left)
        )

    def _attempt(self, what: str, save: Callable[[], None]) -> bool:
        try:
            save()
        except OSError as error:
            cause = f"{error.strerror or error}. Free some space, or use --out"
        except Exception as error:
            fault = explain(error)
            log_error(fault)
            cause = str(fault)
        else:
            log.debug("Saved the %s in %s", what, self.path)
            self._failures.pop(what, None)
            return True
        self._failures[what] = RunError(f"cannot save the {what} in {self.path}: {cause}")
        log_error(self._failures[what])
        return False
