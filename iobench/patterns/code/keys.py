"""The `code:` section. It names functions, and never their file."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, model_validator

from iobench.base.errors import InputError
from iobench.base.section import Count, KeyProblem, Section, plain_key
from iobench.base.units import ceil_div
from iobench.engine.io.target_spec import TargetSpec
from iobench.patterns.imitation.storage_kinds import is_folder

# Each is a process with a framework of its own, and no host has more GPUs.
_MOST_ON_A_HOST = 64
# The schemes that share one set of variables.
_CLOUDS = (("gs", "gcs"), ("az", "abfs", "abfss"))


def _plain_name(written: str) -> str:
    if not (name := written.strip().removesuffix("()")).isidentifier():
        raise ValueError("write only a function's name, such as make_loader, and give its file with --code")
    return name


Function = Annotated[str, AfterValidator(_plain_name)]


class SavingCode(Section):
    state: Function | None = None
    save: Function | None = None
    restore: Function | None = None

    @classmethod
    def from_shorthand(cls, value: object) -> object:
        raise ValueError("name the functions, as in `code: {loader: make_loader}`, and give their file with --code")

    @property
    def functions(self) -> dict[str, str]:
        """By their keys."""
        return {key: name for key, name in self if isinstance(name, str)}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.functions:
            raise ValueError("this names no function. Name one, or remove the key")
        if not self.save and (key := next((key for key in ("state", "restore") if key in self.functions), None)):
            raise KeyProblem(key, "this is of use only with `save`. Name that function too")
        return self


class TrainingCode(SavingCode):
    loader: Function | None = None
    gpus: Count | None = None


class LoadingCode(SavingCode):
    load: Function


def names(function: str, keys: Mapping[Any, Any]) -> bool:
    """Whether keys that are not checked yet name this function."""
    code = next((value for key, value in keys.items() if plain_key(key) == "code"), None)
    return function in map(plain_key, code) if isinstance(code, dict) else code is not None


def check_reachable(key: str, target: TargetSpec) -> None:
    """The code has its own client, which is given only a path or a URL."""
    is_a_cloud = any(target.scheme in cloud for cloud in _CLOUDS) and target.client != "fsspec"
    if not (is_folder(target) or target.scheme == "s3" or is_a_cloud):
        advice = "Give a folder, or an s3://, gs:// or az:// target with its default client"
        raise KeyProblem(key, f"your code cannot be sent to {target.label}. {advice}")
    check_own_client(key, target)


def check_own_client(key: str, target: TargetSpec) -> None:
    if target.cache:
        raise KeyProblem(key, "your code does not read through iobench's cache. Remove the target's `cache`")
    if target.bypasses_provider_cache:
        raise KeyProblem(key, "your code sends no header that bypasses a cache. Set target.provider_cache to true")


def as_the_code_sees(target: TargetSpec) -> TargetSpec:
    """It reads through the page cache whatever `direct` says, so that cache must be emptied."""
    return target.model_copy(update={"direct": False}) if is_folder(target) else target


def check_one_store(key: str, targets: list[TargetSpec]) -> None:
    if len({target.server for target in targets if target.scheme == "s3" and target.server != target.label}) > 1:
        raise KeyProblem(key, "AWS_ENDPOINT_URL can name only one store to your code. Give all buckets one endpoint")
    for cloud in _CLOUDS:
        options = [getattr(target, "options", {}) for target in targets if target.scheme in cloud]
        if any(own != options[0] for own in options):
            raise KeyProblem(key, f"your code gets one set of options for {cloud[0]}://. Give all its targets the same")


def check_process_count(of_code: int, gpus: int, hosts: int) -> None:
    if (on_a_host := min(of_code, ceil_div(gpus, hosts))) > _MOST_ON_A_HOST:
        raise InputError(
            f"your code would run in {on_a_host:,} processes on one host, and {_MOST_ON_A_HOST} is the most. "
            "Lower gpus, add hosts, or for a loader give code.gpus and a library"
        )
