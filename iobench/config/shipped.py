"""The patterns, target profiles and contracts that come with iobench, and run by name."""

import os
from pathlib import Path

from iobench.base.errors import InputError
from iobench.base.section import nearest

_FOLDERS = {"pattern": "patterns", "target": "targets", "contract": "reports/contracts"}
KINDS = tuple(_FOLDERS)


def shipped(kind: str) -> dict[str, Path]:
    package = Path(__file__).parent.parent
    # A wheel carries them inside the package; a checkout has them beside it.
    root = package / "shipped" if (package / "shipped").is_dir() else package.parent
    return {path.stem: path for path in sorted((root / _FOLDERS[kind]).glob("*.yaml"))}


def summary_line(path: Path) -> str:
    """A shipped file's first line is a comment that says what it is."""
    return path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")


def locate(kind: str, source: str, folder: Path | None = None) -> str | Path:
    """A file, relative to `folder`, or else the shipped one of that name."""
    path = Path(os.path.expanduser(source))
    path = folder / path if folder else path
    if source == "-" or (os.path.exists(path) and not os.path.isdir(path)):
        return path if folder else source
    known = shipped(kind)
    name = source.removeprefix(f"{_FOLDERS[kind]}/").removesuffix(".yaml").lower().replace("_", "-")
    if name in known:
        return known[name]
    advice = nearest(name, known)
    advice = advice if advice.endswith("?") else "Check the path, or see `iobench list`"
    raise InputError(f"'{source}' is neither a file nor a shipped {kind}. {advice}")
