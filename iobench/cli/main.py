"""The `iobench` command. A subcommand's code is imported only when it runs, so that `--help` is quick."""

import contextlib
import gc
import os
import sys
from importlib import import_module
from typing import NamedTuple

import click

from iobench.base.errors import UsersFault
from iobench.base.redact import redact
from iobench.base.users_code import set_for_iobench
from iobench.cli.streams import tolerate_closed_streams

# By task, each command's module and the line that `--help` shows.
_TASKS = {
    "Test my storage": {
        "check": ("check", "Check that a target can be reached, written and read back."),
        "list": ("listing", "List the shipped patterns, targets and contracts."),
        "plan": ("plan", "Show what a run would need. Touches no storage."),
        "run": ("run", "Run a pattern, or with --code your own loader, save or load."),
        "clean": ("clean", "Remove what iobench left in a target, and nothing else."),
    },
    "Find out why my job is slow": {
        "profile": ("profile", "Watch a real job, and say what its GPUs wait for."),
        "explain": ("explain", "Show why your job gets less than a provider's fio or warp run."),
    },
    "Choose a checkpoint design": {
        "goodput": ("goodput", "Rank the ways to save, after `iobench run checkpoint-design`."),
    },
    "Choose a provider": {
        "needs": ("needs", "Work out what a job needs, and write it as a contract."),
        "validate": ("validate", "Run a contract's tests and judge each clause."),
        "rank": ("rank", "Put two or more providers' results on one page."),
    },
    "Run on a cluster": {
        "sweep": ("sweep", "Find where the storage stops scaling. Any run takes --hosts."),
    },
    "Keep watch": {
        "nightly": ("nightly", "Run a contract, compare it with earlier nights, draw the trend."),
        "compare": ("compare", "Show what changed between two results; fail on a regression."),
    },
    "Work with files": {
        "report": ("report", "Render a saved result as HTML, Markdown, JUnit, CSV or metrics."),
        "convert": ("convert", "Write a DLIO workload, or a recipe of fio or warp, as a pattern."),
        "schema": ("schema", "Print the JSON Schema of patterns, contracts, targets or results."),
    },
}
_COMMANDS = {name: command for commands in _TASKS.values() for name, command in commands.items()}
# No user types this one, so `--help` leaves it out.
_MODULES = {name: module for name, (module, _) in _COMMANDS.items()} | {"agent": "agent"}
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


class Invocation(NamedTuple):
    arguments: list[str]
    until_the_end: contextlib.ExitStack


def _log_to_terminal(context: click.Context, parameter: click.Parameter, is_given: bool) -> None:
    invocation: Invocation = context.obj
    if (is_given or os.environ.get("IOBENCH_DEBUG")) and not context.meta.get("is_verbose"):
        from iobench.base.log import logging_to_terminal

        context.meta["is_verbose"] = True
        invocation.until_the_end.enter_context(logging_to_terminal())


# It may stand before the command's name or after it.
_VERBOSE = click.Option(
    ["--verbose", "-v"],
    is_flag=True,
    expose_value=False,
    callback=_log_to_terminal,
    help="Also print the log on standard error.",
)


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = import_module(f"iobench.cli.subcommands.{_MODULES[cmd_name]}").command
        if _VERBOSE not in command.params:
            command.params.append(_VERBOSE)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        longest = max(map(len, _COMMANDS))
        for task, commands in _TASKS.items():
            with formatter.section(task):
                formatter.write_dl([(name.ljust(longest), line) for name, (_, line) in commands.items()])


@click.group(cls=_LazyGroup, params=[_VERBOSE], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="iobench", prog_name="iobench")
def cli() -> None:
    """Will this storage keep your GPUs busy? Start with `iobench run quickstart`."""


def complain(message: object) -> None:
    if isinstance(message, UsersFault):
        click.echo(redact(message.trace), err=True, nl=False)
    click.echo(f"iobench: {redact(str(message))}", err=True)


def invoke(arguments: list[str]) -> int:
    """Run a command line, and return its exit code."""
    with contextlib.ExitStack() as until_the_end:
        return _invoke(Invocation(arguments, until_the_end))


def _invoke(invocation: Invocation) -> int:
    try:
        return int(cli.main(invocation.arguments, prog_name="iobench", standalone_mode=False, obj=invocation) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.ClickException as error:
        complain(f"{error.format_message()} See --help.")
        return 2
    except (KeyboardInterrupt, click.Abort):
        return 130
    except Exception as raised:
        from iobench.base.faults import explain
        from iobench.base.log import log_error

        failure = explain(raised)
        log_error(failure)
        complain(failure)
        return failure.exit_code


def main() -> None:
    set_for_iobench("OPENBLAS_NUM_THREADS", "1")
    tolerate_closed_streams()
    # Importing makes many objects and no garbage. Scanning them again and again would slow the start and the exit.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    code = invoke(sys.argv[1:])
    gc.freeze()
    sys.exit(code)
