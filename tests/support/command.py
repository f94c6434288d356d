"""Runs the iobench command as a user would."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import yaml

from tests.support.forks import Fork, can_fork

PROGRAM = [sys.executable, "-m", "iobench"]
# It imports NumPy before the command has begun, and so must keep its threads away as the command does.
_WITHOUT_HTML = (
    "from iobench.base.users_code import set_for_iobench; set_for_iobench('OPENBLAS_NUM_THREADS', '1')",
    "import iobench.runner.output.files as output; output.save_report = lambda result: None",
    "import iobench.__main__",
)
PROGRAM_WITHOUT_HTML = [sys.executable, "-c", "; ".join(_WITHOUT_HTML)]


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def metrics(self):
        return self.json["metrics"]

    @property
    def complaint(self):
        """The lines that give the cause. Where there are several causes, the later ones are indented."""
        return "\n".join(re.findall(r"(?m)^iobench: .*(?:\n  \S.*)*", self.err))


class Command:
    """With `forked`, a command skips Python's start-up, unless its launcher, options or environment need a real one."""

    def __init__(self, folder, forked=False):
        self.folder = Path(folder)
        self.forked = forked
        self.program = PROGRAM
        self._numbers = count(1)

    def __call__(self, *arguments, expect=0, input=None, timeout=None, **options):
        """`expect` is the exit code, or None for any."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
        with self.begin(*arguments, with_workers=True, **options) as process:
            try:
                out, err = process.communicate(input, timeout)
            finally:
                process.kill()
        assert "Traceback" not in err, err
        assert expect in (None, process.returncode), f"exit {process.returncode}\n{out[-3000:]}\n{err[-3000:]}"
        return Outcome(process.returncode, out, err)

    def write(self, content, name=None):
        path = self.folder / (name or f"pattern-{next(self._numbers)}.yaml")
        path.write_text(yaml.safe_dump(content, sort_keys=False))
        return path

    def run(self, pattern, *arguments, **options):
        """`iobench run --json` on a pattern given as a mapping."""
        return self("run", self.write(pattern), "--json", *arguments, **options)

    def start(self, pattern, *arguments, launcher=(), **options):
        return self.begin("run", self.write(pattern), "--json", *arguments, launcher=launcher, **options)

    def begin(self, *arguments, launcher=(), with_workers=False, **options):
        """Unless they are forked too, the workers descend from the process, where a test can find them."""
        command = [*launcher, *self.program, *map(str, arguments)]
        common = {"cwd": self.folder, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        # The profiler hands its job the environment that the kernel gave it.
        is_plain = not launcher and "profile" not in arguments and options.keys() <= {"env", "start_new_session"}
        if self.forked and is_plain and can_fork(options.get("env", os.environ)):
            return Fork(command, with_workers=with_workers, **common, **options)
        return subprocess.Popen(command, **common, **options)


def finish(process, timeout=90):
    out, err = process.communicate(timeout=timeout)
    assert "Traceback" not in err, err
    return Outcome(process.returncode, out, err)


def tree(folder):
    """Everything under a folder: each file's bytes, each link's text, and None for each folder."""
    return {
        str(path.relative_to(folder)): path.readlink()
        if path.is_symlink()
        else None
        if path.is_dir()
        else path.read_bytes()
        for path in Path(folder).rglob("*")
    }
