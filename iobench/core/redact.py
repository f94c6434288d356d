"""Keeps secrets out of everything that iobench prints or saves."""

import os
import re
from typing import Any

HIDDEN = "***"
_SECRET_NAME = re.compile(
    r"secret|passw|pwd$|token(?!s|iz)|credential(?!s$)|signature|^sig$|auth(?!or($|[^i]))|cookie"
    r"|(^|[-_])key($|[-_](id|md5))|(api|access|account|private)[-_]?key|connection[-_]string",
    re.IGNORECASE,
)
# A password may hold / and @, but host:port/ starts a path. In Azure's URLs, the word before @ is a container.
_USER_INFO = re.compile(
    r"(?<=://)(?:(?![^\s/@:]*:\d{1,5}/)[^\s/@:\[]*:\S{0,2000}@"
    r"|(?![\w-]+@\w+\.(?:dfs|blob)\.)[^\s/@]+@(?:[^\s/@]*@)*)"
)
_QUERY = re.compile(r"(://[^\s?'\"]{0,2000}\?)[\w.%&-]+=[^\s'\"]*")
_TOKEN = re.compile(r"(?!/)(?=.*\d)(?=.*[A-Za-z])(.*[A-Za-z0-9+]{16}|[A-Za-z0-9+/]{40}$)|[0-9a-f]{8}(-[0-9a-f]{4}){3}-")
_NAMED_VALUE = re.compile(r"(?<![\w.-])([\w.-]+)(['\"]?\s*(?:=|:(?!//))\s*|\s+)(?=\S)")
_SECRET_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
# A shorter value, such as a test's "minio", would be found inside harmless words.
_SHORTEST_SECRET = 12
_known: set[str] = set()


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def remember_secret(value: object) -> None:
    """Hide this value from now on, wherever it turns up, such as in a server's error text."""
    if isinstance(value, str) and len(value) >= _SHORTEST_SECRET:
        _known.add(value)


def remember_secrets_in(value: object, name: str = "") -> None:
    """Of headers and options, those that a name or their look gives away. The rest may be everyday words."""
    if isinstance(value, dict):
        for key, item in value.items():
            remember_secrets_in(item, f"{name} {key}")
    elif isinstance(value, list):
        for item in value:
            remember_secrets_in(item, name)
    elif isinstance(value, str) and (any(map(is_secret_name, name.split())) or _TOKEN.match(value[:200])):
        # A server may quote the token of "Bearer TOKEN" alone.
        for part in (value, value.rpartition(" ")[2]):
            remember_secret(part)


def redact(text: str) -> str:
    for name in _SECRET_VARIABLES:
        remember_secret(os.environ.get(name))
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    if "://" in text:
        text = _QUERY.sub(rf"\1{HIDDEN}", _USER_INFO.sub(f"{HIDDEN}@", text))
    return text


def redact_quoted(message: str) -> str:
    """`redact` for a message that quotes a bad value, which may be a key pasted into the wrong place."""
    return re.sub(
        r"(?<=')[\w+][\w+/=-]{15,}(?=')",
        lambda found: HIDDEN if _TOKEN.match(found[0][:200]) else found[0],
        redact(message),
    )


def redact_all(value: Any) -> Any:
    """`redact` for every string in nested lists and mappings."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, dict):
        return {key: redact_all(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_all(item) for item in value]
    return value


def redact_command(words: list[str]) -> list[str]:
    """A command line without the values of flags, variables and headers whose names suggest a secret."""
    shown: list[str] = []
    hide_next = False
    for word in words:
        if hide_next and not word.startswith("--"):
            shown.append(HIDDEN)
        else:
            shown.append(redact(_NAMED_VALUE.sub(_mark_secret, word).split("\0")[0]))
        hide_next = word.startswith("-") and "=" not in word and is_secret_name(word.lstrip("-"))
    return shown


def _mark_secret(match: re.Match[str]) -> str:
    name, separator = match[1], match[2]
    is_value = separator.strip() or name.startswith("-")
    in_free_mapping = re.search(r"(?i)(^|\.)(headers|options)(\.(?!cache-control$)|$)", name)
    if is_value and (is_secret_name(name.lstrip("-").rsplit(".", 1)[-1]) or in_free_mapping):
        # Quoting makes the end of the value uncertain, so the rest of the word goes with it.
        return f"{name}{separator}{HIDDEN}\0"
    return match[0]
