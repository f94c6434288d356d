"""The keys that every `target:` has. A target adds its own in a subclass, and names that as its `spec_class`."""

from typing import Any, ClassVar, Literal, Self

from pydantic import (
    Field,
    TypeAdapter,
    ValidationError,
    field_serializer,
    field_validator,
    model_validator,
)

from iobench.base.redact import HIDDEN, redact, remember_secrets_in
from iobench.base.section import CountOrZero, KeyProblem, Section, Size, SizeOrZero, Time, TimeOrZero, plain_key
from iobench.base.units import GIB, MIB
from iobench.base.urls import Url, expand_variables, scheme_of
from iobench.results.prices import Prices

# In seconds. A server's restart, or a fail-over, is usually done by then.
_RETRY_TIME = 120.0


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
            raise KeyProblem("directory", "a cache lives in a local folder. Give a path")
        if self.capacity < self.block_size:
            raise KeyProblem("capacity", "the cache cannot hold one block. Raise it, or lower block_size")
        return self


class TargetSpec(Section):
    """Where the storage is, and how to talk to it."""

    # The targets that have this class's own keys, for the message when another is given one.
    applies_to: ClassVar[str] = "every target"

    url: Url
    client: str | None = None
    instance_credentials: bool = False
    part_size: Size | None = None
    retries: CountOrZero | None = None
    retry_time: TimeOrZero | None = None
    timeout: Time = 60.0
    shared: bool = True
    cache: CacheSpec | None = None
    provider_cache: bool | Literal["bypass"] = False
    prices: Prices | None = None
    _data_url: str | None = None

    def with_data_at(self, url: str) -> Self:
        spec = self.model_copy()
        spec._data_url = url
        return spec

    @property
    def data_url(self) -> str:
        """An existing dataset is opened from the folder above, which may lie on another file system."""
        return self._data_url or self.url

    @classmethod
    def from_shorthand(cls, value: object) -> object:
        return {"url": value}

    @property
    def scheme(self) -> str:
        return scheme_of(self.url)

    @property
    def label(self) -> str:
        return redact(self.url)

    @property
    def server(self) -> str:
        """Whom to name when no answer comes."""
        return self.label

    @property
    def lasting_retry_time(self) -> float | None:
        """For how long a passing fault is retried. None where `retries` alone decides."""
        if self.retry_time is None and self.retries is None:
            return _RETRY_TIME
        return self.retry_time

    @property
    def longest_silence(self) -> float:
        """A blocking call cannot be sent again, so it rides out an outage by waiting, unless `timeout` is given."""
        if "timeout" in self.model_fields_set:
            return self.timeout
        return max(self.timeout, self.lasting_retry_time or 0.0)

    @property
    def patience(self) -> dict[str, Any]:
        """The keys about waiting that were given, for a target that is made from this one."""
        return {key: getattr(self, key) for key in {"retries", "retry_time", "timeout"} & self.model_fields_set}

    @property
    def reads_through_page_cache(self) -> bool:
        return False

    @property
    def maps_files(self) -> bool:
        return self.client == "mmap" and self.reads_through_page_cache and not self.cache

    @property
    def asks_for_queues(self) -> bool:
        return False

    def by_endpoint(self) -> dict[str, Self]:
        """Where there are several endpoints: the same target at each alone."""
        return {}

    @property
    def bypasses_provider_cache(self) -> bool:
        return False

    @property
    def prestages_in_provider_cache(self) -> bool:
        return False

    @property
    def needs_equal_parts(self) -> bool | None:
        """Whether all parts of an upload but the last must be of one size. None where only a trial can tell."""
        return False

    def notes_on_reading(self, mean_object_size: float) -> list[str]:
        """What a user should know before objects of this size are read here."""
        return []

    @field_validator("provider_cache", mode="before")
    @classmethod
    def _switch_or_bypass(cls, value: object) -> object:
        if plain_key(value) == "bypass":
            return "bypass"
        try:
            return TypeAdapter(bool).validate_python(value)
        except ValidationError:
            raise ValueError("write true, false or bypass") from None

    @field_validator("client")
    @classmethod
    def _lower_client(cls, client: str | None) -> str | None:
        return client and client.strip().lower()


def _expand_all(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _expand_all(item) for key, item in value.items()}
    return expand_variables(value) if isinstance(value, str) else value


class OptionsSpec(TargetSpec):
    """The keys of a target whose own settings iobench passes on unchecked."""

    applies_to = "fsspec and plugin targets"

    options: dict[str, Any] = Field(default_factory=dict)

    @field_validator("options")
    @classmethod
    def _expand_options(cls, options: dict[str, Any]) -> Any:
        expanded = _expand_all(options)
        remember_secrets_in(expanded)
        return expanded

    @field_serializer("options", when_used="json")
    def _hide_values(self, options: dict[str, Any]) -> dict[str, str]:
        return dict.fromkeys(options, HIDDEN)
