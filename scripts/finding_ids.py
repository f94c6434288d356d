"""Reads from the source which findings iobench can name. No list of them exists at run time."""

import ast
import re
from functools import cache
from pathlib import Path

SOURCE = Path(__file__).parent.parent / "iobench"
ID = re.compile(r"[a-z]+(-[a-z]+)*")


def _names_in(node):
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def _finding_types(nodes):
    """`Finding`, and every class that descends from it."""
    classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
    found, newest = [], [one for one in classes if one.name == "Finding"]
    while newest:
        found += newest
        bases = {one.name for one in newest}
        newest = [one for one in classes if any(_names_in(base) & bases for base in one.bases)]
    return found


def _fixed_by(kind):
    """The default of a type's `id` field."""
    fields = [line for line in kind.body if isinstance(line, ast.AnnAssign) and line.target.id == "id"]
    return [part for field in fields for part in ast.walk(field)]


def _passed_to(names, nodes):
    """The first argument of each call of these types, also through a variable that holds one of them."""
    choices = [node for node in nodes if isinstance(node, ast.Assign) and isinstance(node.value, ast.IfExp)]
    variables = {name for node in choices if _names_in(node.value) & names for name in _names_in(node.targets[0])}
    calls = [node for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.args]
    return [call.args[0] for call in calls if call.func.id in names | variables]


@cache
def all_findings():
    """The set of their ids."""
    files = [list(ast.walk(ast.parse(path.read_text()))) for path in SOURCE.rglob("*.py")]
    kinds = _finding_types(node for nodes in files for node in nodes)
    names = {kind.name for kind in kinds}
    found = [part for kind in kinds for part in _fixed_by(kind)]
    found += [part for nodes in files for part in _passed_to(names, nodes)]
    texts = {part.value for part in found if isinstance(part, ast.Constant) and isinstance(part.value, str)}
    # A type with a fixed id takes its title first, and a title has capitals or spaces.
    return frozenset(filter(ID.fullmatch, texts))
