"""The `target:` section: where the storage is and how to talk to it."""

import contextlib
import os
import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, Field, field_serializer, field_validator, model_validator

from iobench.core.redact import HIDDEN, redact, remember_secret, remember_secrets_in
from iobench.core.section import CountOrZero, KeyProblem, Section, Size, SizeOrZero, Time, choice
from iobench.core.units import GIB, MIB

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
_S3_KEYS = ("endpoint", "region", "addressing", "headers", "anonymous", "prestage")
_HARMLESS_HEADERS = {"cache-control", "x-amz-storage-class", "x-amz-request-payer", "user-agent"}
_OWN_HEADERS = {"host", "range", "content-length", "transfer-encoding", "authorization", "expect", "x-amz-date"}


def expand_variables(text: str) -> str:
    """Replace `${NAME}` and `${NAME:-default}`. An empty variable counts as one that is not set."""

    def value_of(match: re.Match[str]) -> str:
        value = os.environ.get(match[1]) or match[2]
        if value is None:
            raise ValueError(f"the variable {match[1]} is not set; export it, or write its value here")
        return value

    return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", value_of, text)


def _expand_all(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _expand_all(item) for key, item in value.items()}
    return expand_variables(value) if isinstance(value, str) else value


def _local_path(text: str) -> str:
    path = os.path.expanduser(text)
    # Each of these would quietly become a new folder, with that odd name, on the local disk.
    if bare := re.match(r"\$(\w+)", path):
        raise ValueError(f"write the variable with braces, as ${{{bare[1]}}}")
    if path.startswith("~"):
        raise ValueError(f"'{path.split('/')[0]}' is no user's home; write ~/ for your own")
    if re.match(r"[A-Za-z]:[\\/]|\\\\|[\w.@-]+:/", path):
        raise ValueError("this is no folder on this host; give the path where it is mounted, or a URL with ://")
    return os.path.abspath(path)


def tidy_url(text: str) -> str:
    """One spelling for each place: an absolute path for a folder, else `scheme://rest`."""
    text = expand_variables(text.strip())
    if not text or any(ord(character) < 32 for character in text):
        raise ValueError("expected a folder or a URL, such as ./data or s3://bucket/prefix")
    if re.match(r"\w+::", text):
        raise ValueError("a chained URL hides a cache or a queue from iobench; give the last URL alone")
    match = _SCHEME.match(text)
    if not match:
        if re.match(r"(?i)(s3a?|gs|null|https?):", text):
            raise ValueError("this is neither a URL nor a likely folder; write :// after the scheme")
        return _local_path(text)
    scheme, rest = match[1].lower(), text[match.end() :]
    if scheme in ("file", "local"):
        return _local_path(unquote(re.sub(r"^localhost(?=/)", "", rest)).replace("\0", "%00"))
    if login := re.match(r"[^/@:]*:(?!\d{1,5}/)(.*)@", rest):
        if re.search(r"\s", login[1]):
            raise ValueError("a password in a URL cannot hold a space; write it as %20")
        remember_secret(login[1])
        remember_secret(unquote(login[1]))
    if scheme in ("s3", "s3a"):
        if not re.fullmatch(r"[\w.:-]+", rest.split("/")[0], re.ASCII) or re.match(r"[^/]*:.*@|.*\?[\w-]+=", rest):
            raise ValueError("write s3://bucket/prefix, with keys in AWS_ACCESS_KEY_ID and its kin")
        if {".", "..", ""} & set(rest.rstrip("/").split("/")):
            raise ValueError("an S3 prefix cannot have an empty, '.' or '..' part; remove it")
        scheme = "s3"
    return f"{scheme}://{rest.rstrip('/')}"


def scheme_of(url: str) -> str:
    match = _SCHEME.match(url)
    return match[1].lower() if match else "file"


Url = Annotated[str, AfterValidator(tidy_url)]


class CacheSpec(Section):
    """A node-local block cache in front of a target."""

    directory: Url
    capacity: Size = 10 * GIB
    block_size: Size = 8 * MIB
    min_object_size: SizeOrZero = 0
    prestage: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if scheme_of(self.directory) != "file":
            raise KeyProblem("directory", "a cache lives in a local folder; give a path")
        if self.capacity < self.block_size:
            raise KeyProblem("capacity", "the cache cannot hold one block; raise it, or lower block_size")
        return self


class TargetSpec(Section):
    """Where the storage is, and how to talk to it."""

    url: Url
    client: str | None = None
    endpoint: str | None = None
    region: str | None = None
    addressing: Annotated[Literal["path", "virtual"], choice("path", "virtual")] | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    anonymous: bool = False
    instance_credentials: bool = False
    part_size: Size | None = None
    retries: CountOrZero = 5
    timeout: Time = 60.0
    direct: bool = False
    shared: bool = True
    cache: CacheSpec | None = None
    provider_cache: bool = False
    prestage: bool = False
    options: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def from_shorthand(cls, value: object) -> object:
        return {"url": value}

    @property
    def scheme(self) -> str:
        return scheme_of(self.url)

    @property
    def label(self) -> str:
        return redact(self.url)

    @field_validator("client")
    @classmethod
    def _lower_client(cls, client: str | None) -> str | None:
        return client and client.strip().lower()

    @field_validator("region")
    @classmethod
    def _check_region(cls, region: str | None) -> str | None:
        region = region and expand_variables(region).strip()
        if region and not re.fullmatch(r"[A-Za-z0-9-]+", region):
            raise ValueError("a region has letters, digits and hyphens, as in us-east-1")
        return region or None

    @field_validator("endpoint")
    @classmethod
    def _check_endpoint(cls, endpoint: str | None) -> str | None:
        if endpoint is None:
            return None
        endpoint = expand_variables(endpoint.strip())
        if set(endpoint) & set("@?#"):
            raise ValueError("an endpoint holds no keys; put them in AWS_ACCESS_KEY_ID and its kin")
        with contextlib.suppress(ValueError):
            parts = urlsplit(endpoint)
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in endpoint:
                return parts.geturl().rstrip("/")
        raise ValueError("write the endpoint as http://host:port or https://host")

    @field_validator("headers", mode="before")
    @classmethod
    def _check_headers(cls, headers: object) -> object:
        if not isinstance(headers, dict):
            return headers
        checked = {}
        for name, written in headers.items():
            if written is None or isinstance(written, dict | list):
                raise KeyProblem(name, "a header needs one value; write it as Name: value")
            value = str(written).lower() if isinstance(written, bool) else expand_variables(str(written))
            if not re.fullmatch(r"[A-Za-z0-9_-]+", name) or not (value.isascii() and value.isprintable()):
                raise KeyProblem(name, "a header's name and value must be plain ASCII on one line")
            if name.lower() in _OWN_HEADERS:
                raise KeyProblem(name, "iobench sets this header itself; remove it")
            checked[name] = value
        remember_secrets_in(checked)
        return checked

    @field_validator("options")
    @classmethod
    def _expand_options(cls, options: dict[str, Any]) -> Any:
        remember_secrets_in(expanded := _expand_all(options))
        return expanded

    @model_validator(mode="after")
    def _check_keys_fit_url(self) -> Self:
        if self.scheme != "s3":
            for key in _S3_KEYS:
                if getattr(self, key):
                    raise KeyProblem(key, f"applies only to s3:// targets, not {self.label}; remove it")
        if self.scheme in ("http", "https"):
            raise KeyProblem("url", "for an S3 server, write s3://bucket as url and this address as endpoint")
        if self.direct and (self.scheme != "file" or self.client == "aiofiles"):
            raise KeyProblem("direct", "O_DIRECT needs a folder and the native client; remove one of the two")
        if self.options and self.scheme in ("file", "s3", "null"):
            raise KeyProblem("options", "applies only to fsspec and plugin targets; remove it")
        if self.scheme == "s3" and self.part_size and not 5 * MIB <= self.part_size <= 5 * GIB:
            raise KeyProblem("part_size", "S3 takes parts of 5MiB to 5GiB; choose a size between")
        return self

    @field_serializer("headers", "options", when_used="json")
    def _hide_values(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: value if name.lower() in _HARMLESS_HEADERS else HIDDEN for name, value in values.items()}
