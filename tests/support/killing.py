"""Kills a command at a known point of its work."""

from pathlib import Path

from tests.support.command import finish


def kill_after(process, *lines):
    """Once its standard error has had lines that begin with each of these, in turn."""
    for wanted in lines:
        assert any(line.startswith(wanted) for line in process.stderr), f"it never said {wanted}"
    process.kill()
    assert finish(process).code == -9


def stamps(folder, pattern):
    """Shows whether a file was written again, even with the same bytes."""
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in Path(folder).glob(pattern)}
