"""Runs the iobench command as a user would."""

import json
import subprocess
import sys
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import yaml

PROGRAM = [sys.executable, "-m", "iobench"]
PROGRAM_WITHOUT_HTML = [
    sys.executable,
    "-c",
    "import iobench.runner.output as output; output.save_report = lambda result: None; import iobench.__main__",
]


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
        """The line that gives the cause."""
        return "\n".join(line for line in self.err.splitlines() if line.startswith("iobench: "))


class Command:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.program = PROGRAM
        self._numbers = count(1)

    def __call__(self, *arguments, expect=0, launcher=(), **options):
        """`expect` is the exit code, or None for any."""
        done = subprocess.run(
            [*launcher, *self.program, *map(str, arguments)],
            cwd=self.folder,
            capture_output=True,
            text=True,
            check=False,
            **options,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert expect in (None, done.returncode), (
            f"exit {done.returncode}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
        )
        return Outcome(done.returncode, done.stdout, done.stderr)

    def write(self, content, name=None):
        path = self.folder / (name or f"pattern-{next(self._numbers)}.yaml")
        path.write_text(yaml.safe_dump(content, sort_keys=False))
        return path

    def run(self, pattern, *arguments, **options):
        """`iobench run --json` on a pattern given as a mapping."""
        return self("run", self.write(pattern), "--json", *arguments, **options)

    def start(self, pattern, *arguments, launcher=(), **options):
        return self.begin("run", self.write(pattern), "--json", *arguments, launcher=launcher, **options)

    def begin(self, *arguments, launcher=(), **options):
        command = [*launcher, *self.program, *map(str, arguments)]
        return subprocess.Popen(
            command, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
        )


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
