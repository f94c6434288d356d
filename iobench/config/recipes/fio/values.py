"""Numbers, sizes and times as fio reads them."""

import ast
import operator
import os
import re
from collections.abc import Callable

import psutil

from iobench.base.redact import redact
from iobench.base.units import MIB
from iobench.config.recipes.recipe import Option

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_KEYWORD = re.compile(r"\$(pagesize|mb_memory|ncpus)")
_KEYWORDS: dict[str, Callable[[], int]] = {
    "pagesize": lambda: os.sysconf("SC_PAGESIZE"),
    "mb_memory": lambda: psutil.virtual_memory().total // MIB,
    "ncpus": lambda: os.cpu_count() or 1,
}
_NUMBER = re.compile(r"(0x[0-9a-f]+|[0-9]+)\s*([a-z]*)")
_PREFIXES = "kmgtp"
_MICROSECONDS = {"us": 1, "usec": 1, "ms": 10**3, "msec": 10**3, "s": 10**6, "sec": 10**6}
_MICROSECONDS |= {"m": 60 * 10**6, "min": 60 * 10**6, "h": 3600 * 10**6, "d": 86400 * 10**6}
_OPERATORS: dict[type[ast.AST], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
_LONGEST_VALUE, _LARGEST = 200, 2**62


def text_of(option: Option) -> str:
    """With its variables filled in."""

    def variable(found: re.Match[str]) -> str:
        if not os.environ.get(found[1]):
            raise option.error(f"the variable {found[1]} is not set. Export it")
        return os.environ[found[1]]

    if not option.value:
        raise option.error("it needs a value. Write NAME=VALUE")
    text = _VARIABLE.sub(variable, option.value).strip().strip("\"'").strip().lower()
    if len(text) > _LONGEST_VALUE:
        raise option.error(f"a value has at most {_LONGEST_VALUE} characters. Shorten it")
    return text


def _evaluated(node: ast.AST) -> float:
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        return float(node.value)
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        return float(_OPERATORS[type(node.op)](_evaluated(node.left), _evaluated(node.right)))
    raise ValueError


def _amount(option: Option, text: str, factor_of: Callable[[str], int], example: str) -> int:
    """Arithmetic stands in brackets, or beside one of fio's keywords."""

    def plain(found: re.Match[str]) -> str:
        return str(int(found[1], 16 if found[1].startswith("0x") else 10) * factor_of(found[2]))

    is_arithmetic = text.startswith("(") or _KEYWORD.search(text)
    try:
        if not (is_arithmetic or _NUMBER.fullmatch(text)):
            raise ValueError
        numbers = _NUMBER.sub(plain, _KEYWORD.sub(lambda found: str(_KEYWORDS[found[1]]()), text))
        amount = int(_evaluated(ast.parse(numbers.replace("^", "**"), mode="eval").body) if is_arithmetic else numbers)
    except (ValueError, KeyError, SyntaxError, ArithmeticError, TypeError):
        shown = redact(text)[:40]
        raise option.error(f"cannot read '{shown}'. fio takes whole numbers, such as {example}") from None
    if not 0 <= amount <= _LARGEST:
        raise option.error(f"it is negative or too large. Write a value such as {example}")
    return amount


def size_in(option: Option, text: str, kb_base: int) -> int:
    """At fio's usual base of 1024, `4k` and `4kb` are 4,096 bytes, and `4kib` is 4,000."""

    def factor_of(unit: str) -> int:
        if unit in ("", "b"):
            return 1
        if unit[1:] not in ("", "b", "i", "ib"):
            raise ValueError
        other_base = 1000 if kb_base == 1024 else 1024
        return int((other_base if unit[1:] == "ib" else kb_base) ** (_PREFIXES.index(unit[0]) + 1))

    return _amount(option, text, factor_of, "4096, 128k or 1536m")


def seconds_in(option: Option) -> float:
    text = text_of(option)
    # Inside arithmetic, a bare number is in microseconds.
    bare = 1 if text.startswith("(") else _MICROSECONDS["s"]
    return _amount(option, text, lambda unit: _MICROSECONDS[unit] if unit else bare, "30, 500ms or 2m") / 10**6


def is_on(option: Option) -> bool:
    text = "1" if option.value is None else text_of(option)
    if not text.isdecimal():
        raise option.error("write 0 or 1")
    return bool(text.strip("0"))
