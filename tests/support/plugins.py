"""Offers a pattern to iobench as an installed package would."""

import os
import subprocess
import sys


def with_pattern(folder, name, source):
    """The environment in which `pattern: <name>` is the class `Custom` of `source`. A second call replaces it."""
    package = folder / "site/custom-1.dist-info"
    package.mkdir(parents=True, exist_ok=True)
    (package / "METADATA").write_text("Name: custom\nVersion: 1\n")
    (package / "entry_points.txt").write_text(f"[iobench.patterns]\n{name} = custom:Custom\n")
    (folder / "site/custom.py").write_text(source)
    return os.environ | {"PYTHONPATH": str(folder / "site"), "PYTHONDONTWRITEBYTECODE": "1"}


def with_package(folder, project):
    """The environment in which pip has installed a project."""
    install = ["pip", "install", "-q", "--no-index", "--no-deps", "--no-build-isolation", "--target", folder / "site"]
    subprocess.run([sys.executable, "-m", *install, project], check=True, capture_output=True)
    return os.environ | {"PYTHONPATH": str(folder / "site")}
