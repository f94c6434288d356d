"""`--hosts`, `--hostfile` and `--alone`, and the choice of who starts the tasks."""

from collections.abc import Callable
from typing import Any

import click

from iobench.base.errors import InputError
from iobench.cli.options import arguments
from iobench.cluster.launchers import launched
from iobench.cluster.start.copies import Copy
from iobench.cluster.start.joining import join
from iobench.cluster.start.over_ssh import start_over_ssh
from iobench.cluster.start.task import has_agent
from iobench.config.host_list import parse_hosts, read_hostfile

_GIVEN = "iobench.hosts"
# These say only where task 0's output goes, so copies may differ in them.
_OF_OUTPUT = ("out", "as_json", "metrics_port", "metrics_address", "wandb")


def _remember(context: click.Context, parameter: click.Parameter, value: str | bool | None) -> None:
    if value not in (None, False):
        context.meta.setdefault(_GIVEN, {})[parameter.opts[0]] = value


def hosts_options(command: Callable[..., int]) -> Callable[..., int]:
    """The command does not get them. `launch` does."""
    common: dict[str, Any] = {"expose_value": False, "callback": _remember}
    for option in (
        click.option("--alone", is_flag=True, help="Join no other copy, whatever WORLD_SIZE says.", **common),
        click.option("--hostfile", metavar="FILE", help="The same, with a host on each line.", **common),
        click.option("--hosts", metavar="A,B,C", help="Start one task on each of these hosts, over ssh.", **common),
    ):
        command = option(command)
    return command


def _given() -> dict[str, Any]:
    given: dict[str, Any] = click.get_current_context().meta.get(_GIVEN, {})
    if len(given) > 1:
        raise InputError(f"give only one of {' and '.join(given)}")
    return given


def is_alone() -> bool:
    return "--alone" in _given()


def start_tasks(note: Callable[[str], None]) -> int | None:
    """Have other processes do the work, and give their exit code. None if this one is to do it."""
    given, context = _given(), click.get_current_context()
    if has_agent() or is_alone():
        return None
    if given:
        if (tasks := launched()[1]) > 1:
            (option,) = given
            raise InputError(f"a launcher has started {tasks} tasks already. Leave out either it or {option}")
        hosts = parse_hosts(given["--hosts"]) if "--hosts" in given else read_hostfile(given["--hostfile"])
        return start_over_ssh(hosts, arguments(), note)
    work = {name: value for name, value in context.params.items() if name not in _OF_OUTPUT}
    copy = Copy.of_environment([context.info_name, work])
    return join(copy, arguments(), note) if copy else None
