"""The keys of an `s3://` target."""

import contextlib
import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_serializer, field_validator

from iobench.base.redact import HIDDEN, remember_secrets_in
from iobench.base.section import KeyProblem, choice
from iobench.base.units import GIB, MIB, format_size
from iobench.base.urls import expand_variables
from iobench.engine.io.target_spec import TargetSpec
from iobench.results.parts import HiddenCache

SMALLEST_PART, LARGEST_PART, MOST_PARTS = 5 * MIB, 5 * GIB, 10_000
_HARMLESS_HEADERS = {"cache-control", "x-amz-storage-class", "x-amz-request-payer", "user-agent"}
_OWN_HEADERS = {"host", "range", "content-length", "transfer-encoding", "authorization", "expect", "x-amz-date"}
# Every worker builds a client for each, which takes a moment and some memory.
_MOST_ENDPOINTS = 64
_R2 = ".r2.cloudflarestorage.com"
_LARGEST_PAST_LOTA = 4_000_000
_PROVIDERS_CACHE = HiddenCache(
    name="the provider's cache",
    remedy="For cold reads, set `target.provider_cache: bypass`, which sends `Cache-Control: no-store`. "
    "To measure the cache itself, set `target.prestage: true`.",
)


def _is_lota(endpoint: str) -> bool:
    return urlsplit(endpoint).hostname == "cwlota.com"


def _checked_endpoint(written: str) -> str:
    endpoint = expand_variables(written.strip())
    if set(endpoint) & set("@?#"):
        raise ValueError("an endpoint holds no keys. Put them in AWS_ACCESS_KEY_ID and its kin")
    with contextlib.suppress(ValueError):
        parts = urlsplit(endpoint)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in endpoint:
            return parts.geturl().rstrip("/")
    raise ValueError("write the endpoint as http://host:port or https://host")


class S3Spec(TargetSpec):
    applies_to = "s3:// targets"

    endpoint: str | list[str] | None = None
    region: str | None = None
    addressing: Annotated[Literal["path", "virtual"], choice("path", "virtual")] | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    anonymous: bool = False
    prestage: bool = False
    equal_parts: bool | None = None

    @property
    def server(self) -> str:
        return self.first_endpoint or self.label

    @property
    def first_endpoint(self) -> str | None:
        """Of several, the one through which folders are made and removed."""
        return self.endpoint[0] if isinstance(self.endpoint, list) else self.endpoint

    def by_endpoint(self) -> dict[str, Self]:
        several = self.endpoint if isinstance(self.endpoint, list) else []
        return {endpoint: self.model_copy(update={"endpoint": endpoint}) for endpoint in several}

    @property
    def bypasses_provider_cache(self) -> bool:
        asked = (value.lower() for name, value in self.headers.items() if name.lower() == "cache-control")
        return self.provider_cache == "bypass" or any("no-store" in value for value in asked)

    @property
    def needs_equal_parts(self) -> bool | None:
        is_r2 = (urlsplit(self.first_endpoint or "").hostname or "").endswith(_R2)
        return True if self.equal_parts is None and is_r2 else self.equal_parts

    def hidden_cache(self, endpoint: str) -> HiddenCache | None:
        """With pre-staging, the user has asked for the cache, and no read is called cold."""
        has_cache = self.provider_cache or _is_lota(endpoint)
        return _PROVIDERS_CACHE if has_cache and not (self.bypasses_provider_cache or self.prestage) else None

    def notes_on_reading(self, mean_object_size: float) -> list[str]:
        notes = []
        has_cache = self.provider_cache or self.prestage or _is_lota(self.first_endpoint or "")
        if has_cache and not self.bypasses_provider_cache and mean_object_size <= _LARGEST_PAST_LOTA:
            notes.append(
                f"CoreWeave's LOTA caches no object of 4 MB or less, and these have {format_size(mean_object_size)} on "
                "average. Behind it, every epoch comes from the store itself, warm or not."
            )
        if self.prestages_in_provider_cache:
            notes.append("On CoreWeave, pre-staging counts as an access, which moves objects to the hot price tier.")
        return notes

    @property
    def prestages_in_provider_cache(self) -> bool:
        return self.prestage and self.provider_cache != "bypass"

    @field_validator("region")
    @classmethod
    def _check_region(cls, region: str | None) -> str | None:
        region = region and expand_variables(region).strip()
        if region and not re.fullmatch(r"[A-Za-z0-9-]+", region):
            raise ValueError("a region has letters, digits and hyphens, as in us-east-1")
        return region or None

    @field_validator("endpoint", mode="before", json_schema_input_type=str | list[str] | None)
    @classmethod
    def _check_endpoints(cls, written: object) -> str | list[str] | None:
        if written is None:
            return None
        texts = written if isinstance(written, list) else expand_variables(str(written)).split(",")
        endpoints = list(dict.fromkeys(_checked_endpoint(str(text)) for text in texts))
        if not 1 <= len(endpoints) <= _MOST_ENDPOINTS:
            raise ValueError(f"give from 1 to {_MOST_ENDPOINTS} endpoints")
        return endpoints if len(endpoints) > 1 else endpoints[0]

    @field_validator("headers", mode="before")
    @classmethod
    def _check_headers(cls, headers: object) -> object:
        if not isinstance(headers, dict):
            return headers
        checked = {}
        for name, written in headers.items():
            if written is None or isinstance(written, dict | list):
                raise KeyProblem(name, "a header needs one value. Write it as Name: value")
            value = str(written).lower() if isinstance(written, bool) else expand_variables(str(written))
            if not re.fullmatch(r"[A-Za-z0-9_-]+", name) or not (value.isascii() and value.isprintable()):
                raise KeyProblem(name, "a header's name and value must be plain ASCII on one line")
            if name.lower() in _OWN_HEADERS:
                raise KeyProblem(name, "iobench sets this header itself. Remove it")
            checked[name] = value
        remember_secrets_in(checked)
        return checked

    @field_validator("part_size")
    @classmethod
    def _check_part_size(cls, size: int | None) -> int | None:
        if size and not SMALLEST_PART <= size <= LARGEST_PART:
            raise ValueError("S3 takes parts of 5MiB to 5GiB. Choose a size between")
        return size

    @field_serializer("headers", when_used="json")
    def _hide_values(self, headers: dict[str, str]) -> dict[str, str]:
        return {name: value if name.lower() in _HARMLESS_HEADERS else HIDDEN for name, value in headers.items()}
