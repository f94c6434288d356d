"""`iobench agent`, which only `--hosts` runs."""

import click

from iobench.cluster.start.remote import serve_over_ssh
from iobench.cluster.start.ssh import AGENT_COMMAND


@click.command(AGENT_COMMAND)
def command() -> int:
    """Serve as one host of a command with --hosts, which starts this over ssh."""
    return serve_over_ssh()
