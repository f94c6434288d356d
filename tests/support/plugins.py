"""Offers a pattern to iobench as an installed package would."""

import os


def with_pattern(folder, name, source):
    """The environment in which `pattern: <name>` is the class `Custom` of `source`."""
    package = folder / "site/custom-1.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Name: custom\nVersion: 1\n")
    (package / "entry_points.txt").write_text(f"[iobench.patterns]\n{name} = custom:Custom\n")
    (folder / "site/custom.py").write_text(source)
    return os.environ | {"PYTHONPATH": str(folder / "site")}
