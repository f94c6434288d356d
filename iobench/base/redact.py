"""Keeps secrets out of everything that iobench prints or saves."""

import html
import os
import re
from typing import Any
from urllib.parse import quote

HIDDEN = "***"
_SECRET_NAME = re.compile(
    r"secret|passw|pass(phrase|code)|(?<!by)(?<!com)pass$|pwd$|(^|[-_])(pat|pw)$|token(?!s|iz)|(?<!instance[-_])credential"
    r"|signature|^sig$|auth(?!or($|[^i]))|cookie"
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
# As curl takes it.
_USER_FLAG = re.compile(r"(?:^|(?<=\s))(?:-u|--user|--proxy-user)(?:[\s=]+|(?<=-u))['\"]?[^\s:]+:(?=\S)")
_LONG_WORD = re.compile(r"(?<![^\s='\"])[A-Za-z0-9+][\w+/-]{19,200}=*(?![^\s'\";])")
_SECRET_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
# From this length on, a secret is hidden wherever it stands. A shorter one, such as "minio", is in harmless words too.
_LONG_SECRET = 12
# From this length on, one that mixes letters with other signs is taken for no harmless word.
_ODD_SECRET = 6
_MIXED = re.compile(r"(?=.*[A-Za-z])(?=.*[^A-Za-z_ .-])")
# What makes a secret's text a mere piece of a longer word, number, address or name.
_NOTHING_BEFORE, _NOTHING_AFTER = r"(?<!\w)(?<!\w[.-])", r"(?![.-]?\w)"
_known: set[str] = set()


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)))


def looks_like_key(text: str) -> bool:
    return bool(_TOKEN.match(text[:200]))


def remember_secret(value: object) -> None:
    """Hide this value from now on, wherever it turns up, such as in a server's error text."""
    if isinstance(value, str) and value.strip() and value not in _known:
        # As it would stand in a URL, and in XML.
        _known.update((value, quote(value, safe="", errors="replace"), html.escape(value, quote=False)))


def remember_secrets_in(value: object, name: str = "") -> None:
    """Of headers and options, those that a name or their look gives away. The rest may be everyday words."""
    if isinstance(value, dict):
        for key, item in value.items():
            remember_secrets_in(item, f"{name} {key}")
    elif isinstance(value, list):
        for item in value:
            remember_secrets_in(item, name)
    elif isinstance(value, str) and (any(map(is_secret_name, name.split())) or looks_like_key(value)):
        # A server may quote the token of "Bearer TOKEN" alone.
        for part in (value, value.rpartition(" ")[2]):
            remember_secret(part)


def _secrets_in(text: str) -> list[str]:
    """The longest first, since it may hold another."""
    for name in _SECRET_VARIABLES:
        remember_secret(os.environ.get(name))
    return sorted((secret for secret in tuple(_known) if secret in text), key=len, reverse=True)


def _is_distinct(secret: str) -> bool:
    return len(secret) >= _ODD_SECRET and bool(_MIXED.match(secret))


def redact_echo(text: str) -> str:
    """For the words of a server or a library, before they go into a message. Even a secret such as "1" is hidden.

    It must be called in the process that made the request, which alone knows the keys that it has fetched.
    """
    text = redact(text)
    for secret in _secrets_in(text):
        edges = ("", "") if _is_distinct(secret) else (_NOTHING_BEFORE, _NOTHING_AFTER)
        text = re.sub(re.escape(secret).join(edges), HIDDEN, text)
    return text


def redact(text: str) -> str:
    """For any text. A secret that is also a plain word or number stays, since here it is that word or number."""
    for secret in _secrets_in(text):
        if len(secret) >= _LONG_SECRET:
            text = text.replace(secret, HIDDEN)
        elif _is_distinct(secret):
            # A bucket or a folder may have the login's name, and its URL must stay of use.
            text = re.sub(f"(?<!/){_NOTHING_BEFORE}{re.escape(secret)}{_NOTHING_AFTER}", HIDDEN, text)
    if "://" in text:
        text = _QUERY.sub(rf"\1{HIDDEN}", _USER_INFO.sub(f"{HIDDEN}@", text))
    return text


def redact_quoted(message: str) -> str:
    """`redact` for a message that quotes a bad value, which may be a key pasted into the wrong place."""
    return re.sub(
        r"(?<=')[\w+][\w+/=-]{15,}(?=')",
        lambda found: HIDDEN if looks_like_key(found[0]) else found[0],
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
    """A command line without the values whose names suggest a secret, and without words that look like a key."""
    return [_redact_word(before, word) for before, word in zip(["", *words], words, strict=False)]


def _redact_word(before: str, word: str) -> str:
    if _takes_value(before) and is_secret_name(before.lstrip("-")) and not word.startswith("--"):
        return HIDDEN
    if before in ("-u", "--user", "--proxy-user") and ":" in word:
        return f"{word.partition(':')[0]}:{HIDDEN}"
    marked = _NAMED_VALUE.sub(_mark_secret, _USER_FLAG.sub(lambda found: f"{found[0]}{HIDDEN}\0", word))
    return _LONG_WORD.sub(_hide_if_key, redact(marked.split("\0")[0]))


def _takes_value(name: str) -> bool:
    """A flag, or a setting's name as in `aws configure set aws_secret_access_key VALUE`."""
    return "=" not in name if name.startswith("-") else "_" in name and name.isidentifier()


def _hide_if_key(match: re.Match[str]) -> str:
    return HIDDEN if _TOKEN.match(match[0]) and not os.path.lexists(match[0]) else match[0]


def _mark_secret(match: re.Match[str]) -> str:
    name, separator = match[1], match[2]
    is_value = separator.strip() or _takes_value(name)
    in_free_mapping = re.search(r"(?i)(^|\.)(headers|options)(\.(?!cache-control$)|$)", name)
    if is_value and (is_secret_name(name.lstrip("-").rsplit(".", 1)[-1]) or in_free_mapping):
        # Quoting makes the end of the value uncertain, so the rest of the word goes with it.
        return f"{name}{separator}{HIDDEN}\0"
    return match[0]
