"""From a `target:` section to the target that serves it, and to the keys which that target has."""

from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny, TypeAdapter, ValidationError, ValidationInfo

from iobench.base import registry
from iobench.base.errors import InputError
from iobench.base.redact import redact
from iobench.base.section import KeyProblem, nearest, plain_key
from iobench.base.urls import scheme_of, tidy_url
from iobench.engine.io.target import Target
from iobench.engine.io.target_spec import TargetSpec
from iobench.engine.runtime import Runtime

_ANY_OTHER_SCHEME = "fsspec"
# Stored results may show these keys on any target, with these values, and must still open.
_UNSET: dict[str, Any] = {"headers": {}, "anonymous": False, "direct": False, "prestage": False, "options": {}}


def _family(scheme: str) -> str:
    return scheme if scheme in registry.entries("targets") else _ANY_OTHER_SCHEME


def _target_class(scheme: str, client: str | None) -> type[Target]:
    """The scheme's default, where it has no client of that name."""
    entries, family = registry.entries("targets"), _family(scheme)
    found: type[Target] = registry.load(entries.get(f"{family}+{client}") or entries[family], Target)
    return found


def built_in_keys() -> list[type[TargetSpec]]:
    built_in = filter(registry.is_built_in, registry.entries("targets").values())
    return list(dict.fromkeys(registry.load(entry, Target).spec_class for entry in built_in))


def make_target(spec: TargetSpec, runtime: Runtime) -> Target:
    """The client for a URL, without any cache in front of it. It is not opened yet."""
    found = _target_class(spec.scheme, spec.client)
    prefix = f"{_family(spec.scheme)}+"
    others = [name.removeprefix(prefix) for name in registry.entries("targets") if name.startswith(prefix)]
    if spec.client not in (None, found.client, *others):
        raise InputError(
            f"'{spec.client}' is no client for {spec.label}. Choose from {', '.join([found.client, *others])}"
        )
    return found(spec, runtime)


def _is_unset(key: str, value: Any) -> bool:
    unset = _UNSET.get(key)
    if unset is not False:
        return bool(value == unset)
    try:
        return not TypeAdapter(bool).validate_python(value)
    except ValidationError:
        return False


def _check_foreign_key(key: str, value: Any, own: type[TargetSpec], url: str) -> None:
    """Another target's key is let through only where it is not set."""
    if key in _UNSET and _is_unset(key, value):
        return
    owners = [keys.applies_to for keys in built_in_keys() if key in keys.model_fields]
    if not owners:
        raise KeyProblem(key, f"unknown key. {nearest(key, own.model_fields)}")
    if not _is_unset(key, value):
        raise KeyProblem(key, f"applies only to {owners[0]}, not {redact(url)}. Remove it")


def _with_own_keys(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, TargetSpec):
        return value
    written = value if isinstance(value, dict) else {"url": value}
    plain = {plain_key(key): item for key, item in written.items()}
    if not isinstance(plain.get("url"), str | int | float):
        # With no usable url there is no target to ask. The check of the common keys names the problem.
        others = {key for keys in built_in_keys() for key in keys.model_fields} - TargetSpec.model_fields.keys()
        return {key: item for key, item in written.items() if plain_key(key) not in others}
    try:
        url = tidy_url(str(plain["url"]))
    except ValueError as error:
        raise KeyProblem("url", str(error)) from None
    keys = _target_class(scheme_of(url), str(plain.get("client")).strip().lower()).spec_class
    for key in plain:
        if key not in keys.model_fields:
            _check_foreign_key(key, plain[key], keys, url)
    own = {key: item for key, item in written.items() if plain_key(key) in keys.model_fields}
    return keys.model_validate(own, context=info.context)


# The type of a `target:` key. Its value has the keys of the target that serves its URL.
AnyTarget = Annotated[SerializeAsAny[TargetSpec], BeforeValidator(_with_own_keys)]


def target_at(url: str, **keys: Any) -> TargetSpec:
    spec: TargetSpec = TypeAdapter(AnyTarget).validate_python({"url": url, **keys})
    return spec
