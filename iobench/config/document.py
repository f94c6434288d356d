"""Reads a YAML or JSON file into plain values, and remembers the line of each.

Only `true`, `false`, `null` and plain whole numbers are typed here. All else stays text for the field that
knows its unit, so YAML 1.1's surprises (`no`, `1:30`, `010`) cannot happen.
"""

import io
import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from iobench.base.errors import InputError
from iobench.base.redact import redact_quoted
from iobench.base.section import plain_key

LARGEST_FILE, DEEPEST, MOST_VALUES = 2**20, 20, 10_000
KeyPath = tuple[str, ...]
_MERGE = "tag:yaml.org,2002:merge"
_LONGEST_MESSAGE = 400
_CONTROL = re.compile("[\0-\x08\x0e-\x1f]")
# What a web page or a chat leaves in copied text. Taken as it is, it would become part of a name or a path.
_PASTED = {
    re.compile("\xa0"): "there is a no-break space here. Retype it as a plain space",
    re.compile("^[“”„‘’]"): 'there are curly quotes here. Retype them as straight ones (")',
    re.compile("^```"): "this is a Markdown code fence. Remove the lines with ```",
}


def paste_fault(word: str) -> str | None:
    """The cause and the fix, if a key or a value that stands without quotes has to be retyped."""
    return next((fault for mark, fault in _PASTED.items() if mark.search(word)), None)


class Dumper(yaml.SafeDumper):
    """Quotes what would be refused without quotes, so that a written file reads back."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, '"' if paste_fault(value) else style)


def shown_key(key: object) -> str:
    """A key for a message. Where a colon or a space went astray, its value is in it too, and may be a secret."""
    return re.sub(r"(?s)([:=\s]).+", r"\1...", str(key))[:80]


@dataclass
class YamlDocument:
    name: str
    data: Any
    folder: Path = field(default_factory=Path.cwd)
    # Where each value was written: "file:line", or a flag.
    origins: dict[KeyPath, str] = field(default_factory=dict)

    def origin(self, path: tuple[object, ...]) -> str:
        keys = tuple(map(plain_key, path))
        return next((self.origins[keys[:n]] for n in range(len(keys), -1, -1) if keys[:n] in self.origins), self.name)

    def error(self, path: tuple[object, ...], message: str) -> InputError:
        # Redacted before it is cut, since half a URL no longer shows where its password ends.
        message = " ".join(redact_quoted(message).split())
        if len(message) > _LONGEST_MESSAGE:
            message = f"{message[:100]}...{message[-250:]}"
        return InputError(f"{self.origin(path)}: {'.'.join(map(shown_key, path))}{': ' if path else ''}{message}")

    def put(self, path: KeyPath, origin: str, source: "YamlDocument | None" = None) -> None:
        """Note that all under `path` now comes from `origin`, or from the lines of `source`."""
        self.origins = {keys: at for keys, at in self.origins.items() if keys[: len(path)] != path}
        self.origins |= {path: origin} | {path + keys: at for keys, at in (source.origins if source else {}).items()}


class Text(NamedTuple):
    """A file that has not been parsed yet."""

    name: str
    content: str
    folder: Path

    def parsed(self) -> YamlDocument:
        document = parse_document(self.name, self.content)
        document.folder = self.folder
        return document


def read_text(source: str | Path) -> Text:
    """`-` is standard input."""
    if source == "-":
        return Text("standard input", _decode("standard input", sys.stdin.buffer.read(LARGEST_FILE + 1)), Path.cwd())
    path = Path(os.path.expanduser(source))
    try:
        with path.open("rb") as file:
            raw = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror}. Check the path") from error
    return Text(str(source), _decode(str(source), raw), path.absolute().parent)


def read_document(source: str | Path) -> YamlDocument:
    return read_text(source).parsed()


class _Decoder(yaml.reader.Reader):
    """PyYAML's own decoding, for every kind of file: UTF-8, or UTF-16 after a byte-order mark."""

    def check_printable(self, data: str) -> None:
        """Left for later, when the line can be named."""

    def text(self) -> str:
        return io.StringIO(self.buffer.removeprefix("\ufeff").removesuffix("\0"), newline=None).read()


def _decode(name: str, raw: bytes) -> str:
    if len(raw) > LARGEST_FILE:
        raise InputError(f"{name} is over 1 MiB, which no pattern, target or contract is. Check the path")
    try:
        text = _Decoder(raw).text()
    except yaml.reader.ReaderError as error:
        line = raw.count(b"\n", 0, error.position) + 1
        raise InputError(f"{name}:{line}: this is not UTF-8 or UTF-16 text. Save the file as UTF-8") from error
    if control := _CONTROL.search(text):
        raise _control_error(name, text, control.start())
    return text


def _control_error(name: str, text: str, position: int) -> InputError:
    line = text.count("\n", 0, position) + 1
    return InputError(f"{name}:{line}: there is a control character here. Remove it, or save the file as UTF-8 text")


def parse_document(name: str, text: str) -> YamlDocument:
    if text.lstrip().startswith("{"):
        # JSON may indent with tabs, and never has a bare one inside a string.
        text = text.replace("\t", " ")
    try:
        _check_events(name, text)
        roots = [root for root in yaml.compose_all(text, yaml.SafeLoader) if root.value != ""]
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(name, text, error) from error
    except yaml.reader.ReaderError as error:
        raise _control_error(name, text, error.position) from error
    except (ValueError, OverflowError) as error:
        raise InputError(f"{name}: a backslash escape is out of range. Put the value in single quotes") from error
    if len(roots) > 1:
        raise InputError(f"{name}:{roots[1].start_mark.line + 1}: a second document begins here. Keep one to a file")
    document = YamlDocument(name, None)
    if roots:
        document.data = _Builder(document).build(roots[0], ())
    return document


def _check_events(name: str, text: str) -> None:
    depth = 0
    for count, event in enumerate(yaml.parse(text, yaml.SafeLoader)):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        line = event.start_mark.line + 1 if event.start_mark else 1
        if depth > DEEPEST or count > MOST_VALUES:
            raise InputError(
                f"{name}:{line}: a file nests at most {DEEPEST} deep, and has at most {MOST_VALUES:,} values"
            )
        # A folder's name may really have a no-break space, and a stored contract does not quote it.
        plain = event.value if isinstance(event, yaml.ScalarEvent) and not event.style else ""
        if not plain.startswith("/") and (fault := paste_fault(plain)):
            raise InputError(f"{name}:{line}: {fault}. To keep the value as it is, put it in straight quotes")


def _syntax_error(name: str, text: str, error: yaml.MarkedYAMLError) -> InputError:
    mark = error.problem_mark or error.context_mark
    number = mark.line if mark else 0
    lines = text.split("\n")[: number + 1]
    line = "".join(lines[number:])
    for at, earlier in enumerate(lines, 1):
        # The parser may stumble only lines later. Quoted text and comments may hold anything.
        if fault := paste_fault(re.sub(r"""#.*|".*?"|'.*?'""", "", earlier).lstrip(" ")):
            return InputError(f"{name}:{at}: {fault}")
    if "\t" in line:
        cause = "there is a tab here, which YAML does not allow. Indent and separate with spaces"
    elif re.search(r":\s+[><]=?\s*\d", line):
        cause = 'a condition needs quotes, as in ">= 90%"'
    else:
        # The parser quotes what it found, which may be a password that begins with * or !.
        problem = re.sub(r""" ('[^<].+'|"..+")""", "", str(error.problem))
        if expected := re.match("(expected .*?), but ", str(error.problem)):
            problem = expected[1]
        cause = f"this is not valid YAML ({problem}). Check the indentation, colons and quotes"
        if error.context_mark and error.context_mark.line < number and "block" not in str(error.context):
            # A missing colon, quote or bracket is noticed only on a later line.
            number = error.context_mark.line
    return InputError(f"{name}:{number + 1}: {cause}")


class _Builder:
    def __init__(self, document: YamlDocument) -> None:
        self._document = document
        self._values = 0

    def _at(self, node: yaml.Node) -> str:
        return f"{self._document.name}:{node.start_mark.line + 1}"

    def _count(self, node: yaml.Node, depth: int) -> None:
        self._values += 1
        if self._values > MOST_VALUES or depth > DEEPEST:
            raise InputError(
                f"{self._at(node)}: aliases expand past {MOST_VALUES:,} values or {DEEPEST} levels. Use fewer"
            )

    def build(self, node: yaml.Node, path: KeyPath) -> Any:
        self._count(node, len(path))
        self._document.origins.setdefault(path, self._at(node))
        if not node.tag.startswith("tag:yaml.org,2002:") or "python" in node.tag:
            raise InputError(
                f"{self._at(node)}: a tag has no meaning here. Remove it, or quote a value that starts with !"
            )
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*path, str(index))) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            built = {}
            for name, (key, value) in self._entries(node, len(path)).items():
                self._document.origins[*path, name] = self._at(key)
                built[_whole_characters(key.value).strip()] = self.build(value, (*path, name))
            return built
        return _scalar(node)

    def _entries(self, node: yaml.Node, depth: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        self._count(node, depth)
        if not isinstance(node, yaml.MappingNode):
            raise InputError(f"{self._at(node)}: `<<` merges mappings only. Point it at one")
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            self._count(key, depth)
            if key.tag == _MERGE:
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    merged = self._entries(source, depth + 1) | merged
            elif not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{self._at(key)}: a key must be a plain word. Quote a value that starts with {{ or [")
            elif (name := plain_key(key.value)) in own:
                first = own[name][0].start_mark.line + 1
                raise InputError(
                    f"{self._at(key)}: {shown_key(key.value)}: this key is repeated (first on line {first}). Remove one"
                )
            else:
                own[name] = (key, value)
        return merged | own


def _whole_characters(text: str) -> str:
    """JSON escapes a character above U+FFFF as two halves, which YAML leaves apart."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _scalar(node: yaml.Node) -> Any:
    text: str = node.value
    if getattr(node, "style", None):
        return text if text.isascii() else _whole_characters(text)
    if text.lower() in ("", "~", "null"):
        return None
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    return int(text) if re.fullmatch(r"0|-?[1-9][0-9]{0,18}", text) else text
