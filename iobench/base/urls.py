"""Folders and URLs as users write them, brought to one spelling."""

import os
import re
from typing import Annotated
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator

from iobench.base.redact import remember_secret

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
WEB_PORTS = {"http": 80, "https": 443}


def expand_variables(text: str) -> str:
    """Replace `${NAME}` and `${NAME:-default}`. An empty variable counts as one that is not set."""

    def value_of(match: re.Match[str]) -> str:
        value = os.environ.get(match[1]) or match[2]
        if value is None:
            raise ValueError(f"the variable {match[1]} is not set. Export it, or write its value here")
        return value

    return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", value_of, text)


def _local_path(text: str) -> str:
    path = os.path.expanduser(text)
    # Each of these would quietly become a new folder, with that odd name, on the local disk.
    if bare := re.match(r"\$(\w+)", path):
        raise ValueError(f"write the variable with braces, as ${{{bare[1]}}}")
    if path.startswith("~"):
        raise ValueError(f"'{path.split('/')[0]}' is no user's home. Write ~/ for your own")
    if re.match(r"[A-Za-z]:[\\/]|\\\\|[\w.@-]+:/", path):
        raise ValueError("this is no folder on this host. Give the path where it is mounted, or a URL with ://")
    return os.path.abspath(path)


def tidy_url(text: str, may_have_gaps: bool = False) -> str:
    """One spelling for each place: an absolute path for a folder, else `scheme://rest`.

    Others' keys may have gaps, as in `a//b`. iobench writes none.
    """
    text = expand_variables(text.strip())
    if not text or any(ord(character) < 32 for character in text):
        raise ValueError("expected a folder or a URL, such as ./data or s3://bucket/prefix")
    if re.match(r"\w+::", text):
        raise ValueError("a chained URL hides a cache or a queue from iobench. Give the last URL alone")
    match = _SCHEME.match(text)
    if not match:
        if re.match(r"(?i)(s3a?|gs|null|https?):", text):
            raise ValueError("this is neither a URL nor a likely folder. Write :// after the scheme")
        return _local_path(text)
    scheme, rest = match[1].lower(), text[match.end() :]
    if _SCHEME.match(rest):
        raise ValueError(f"the scheme is written twice. Remove the first {match[0]}")
    if scheme in ("file", "local"):
        return _local_path(unquote(re.sub(r"^localhost(?=/)", "", rest)).replace("\0", "%00"))
    if login := re.match(r"[^/@:]*:(?!\d{1,5}/)(.*)@", rest):
        if re.search(r"\s", login[1]):
            raise ValueError("a password in a URL cannot hold a space. Write it as %20")
        remember_secret(login[1])
        remember_secret(unquote(login[1]))
    if scheme in ("s3", "s3a"):
        if not re.fullmatch(r"[\w.:-]+", rest.split("/")[0], re.ASCII) or re.match(r"[^/]*:.*@|.*\?[\w-]+=", rest):
            raise ValueError("write s3://bucket/prefix, with keys in AWS_ACCESS_KEY_ID and its kin")
        parts = set(rest.rstrip("/").split("/"))
        if {".", ".."} & parts or ("" in parts and not may_have_gaps):
            raise ValueError("an S3 prefix cannot have an empty, '.' or '..' part. Remove it")
        scheme = "s3"
    return f"{scheme}://{rest.rstrip('/')}"


def scheme_of(url: str) -> str:
    match = _SCHEME.match(url)
    return match[1].lower() if match else "file"


def port_of(endpoint: str) -> int:
    url = urlsplit(endpoint)
    return url.port or WEB_PORTS[url.scheme]


Url = Annotated[str, AfterValidator(tidy_url)]
