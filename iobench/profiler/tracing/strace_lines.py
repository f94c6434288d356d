"""Turns the lines of `strace -f -ttt -T -y` into whole calls."""

import re
from typing import NamedTuple

_UNFINISHED = " <unfinished ...>"
_ESCAPE = re.compile(r"\\([0-7]{1,3}|x[0-9a-f]{2}|.)")
_LETTERS = {"n": "\n", "t": "\t", "r": "\r", "v": "\v", "f": "\f"}
# The name of the call that stands for the end of a thread.
EXIT = "+++"


class Call(NamedTuple):
    thread: int
    name: str
    start: float
    # None while the call has not returned.
    seconds: float | None
    arguments: str
    # -1 for a call that failed or never returned.
    value: int
    # What follows the value: the path of a new descriptor, or the name of an error.
    detail: str


def _unescaped(match: re.Match[str]) -> str:
    code = match[1]
    if code[0] in "01234567":
        return chr(int(code, 8) & 0xFF)
    return chr(int(code[1:], 16)) if len(code) == 3 else _LETTERS.get(code, code)


def unescape(text: str) -> str:
    """A path as strace prints it, as one character for each of its bytes."""
    return _ESCAPE.sub(_unescaped, text) if "\\" in text else text


class LineParser:
    def __init__(self) -> None:
        # The call that each thread is inside, where another thread's line has cut it in two.
        self.unfinished: dict[int, Call] = {}
        self.unreadable = 0

    def parse(self, line: str) -> Call | None:
        try:
            return self._parse(line)
        except (ValueError, KeyError):
            self.unreadable += 1
            return None

    def _parse(self, line: str) -> Call | None:
        number, stamp, text = line.split(None, 2)
        thread, start = int(number), float(stamp)
        if not (0 < start < 1e11 and 0 < thread < 2**31):
            raise ValueError(line)
        if text[0] == "-":
            return None
        if text[0] == "+":
            if "superseded" in text:
                return None
            self.unfinished.pop(thread, None)
            return Call(thread, EXIT, start, 0.0, text, 0, "")
        if text[0] == "<":
            begun = self.unfinished.pop(thread)
            name, start, text = begun.name, begun.start, begun.arguments + text.partition(" resumed>")[2]
        else:
            name, _, text = text.partition("(")
            if text.endswith(_UNFINISHED):
                self.unfinished[thread] = call = Call(thread, name, start, None, text[: -len(_UNFINISHED)], -1, "")
                return call
        if text[-1:] != ">" or (cut := text.rfind(" <")) < 0 or text.endswith("<unavailable>"):
            if " = ?" not in text and not text.endswith("...>"):
                raise ValueError(line)
            return None
        seconds = float(text[cut + 2 : -1])
        if not 0 <= seconds < 1e9:
            raise ValueError(line)
        # A path in the result may hold " = " too, but never "<".
        path = text.rfind("<", 0, cut) if text[cut - 1] == ">" or text.endswith(">(deleted)", 0, cut) else cut
        equals = text.rindex(" = ", 0, path)
        value, _, detail = text[equals + 3 : path].partition(" ")
        arguments = text[:equals].rstrip()[:-1]
        result = -1 if value == "?" else int(value, 0)
        return Call(thread, name, start, seconds, arguments, result, text[path:cut] or detail)
