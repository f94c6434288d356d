"""`iobench clean`."""

import click

from iobench.base.units import counted, parse_time
from iobench.cli import options
from iobench.cli.launch import launch
from iobench.cli.terminal import documents as terminal
from iobench.commands.clean import Rows, clean


@click.command("clean")
@click.argument("target")
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@click.option(
    "--stale-after",
    default="10min",
    metavar="TIME",
    show_default=True,
    callback=options.parsed(parse_time),
    help="A run on another machine counts as dead once its heartbeat is this old.",
)
@options.settings
@options.as_json
def command(target: str, dry_run: bool, stale_after: float, settings: tuple[str, ...], as_json: bool) -> int:
    """Remove what iobench left in TARGET, kept datasets included. A run that is alive is left alone."""

    def show(rows: Rows) -> int:
        if as_json:
            options.print_json({"folders": rows})
        elif not rows:
            terminal.say("Nothing of iobench's is there.")
        else:
            for row in rows:
                detail = row["reason"] or counted(row["objects"], "object")
                terminal.say(f"{row['outcome'].capitalize()}: {row['url']} ({detail})", wrap=False)
        return 3 if any(row["outcome"] == "failed" for row in rows) else 0

    return launch(lambda session: clean(session, target, options.to_settings(settings), dry_run, stale_after), show)
