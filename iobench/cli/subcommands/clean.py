"""`iobench clean`."""

import click

from iobench.base.units import counted, format_size, parse_time
from iobench.cli import options
from iobench.cli.hosts import hosts_options
from iobench.cli.launch import launch
from iobench.cli.terminal import documents as terminal
from iobench.commands.clean import clean
from iobench.engine.io.target import Retention
from iobench.runner.storage.clean import Cleaned, Row


def _detail(row: Row) -> str:
    if row["outcome"] in ("failed", "emptied") and "retained_bytes" in row:
        return str(row["reason"])
    parts = [row["reason"] or counted(row["objects"], "object")]
    if size := row.get("old_version_bytes"):
        parts.append(f"{format_size(size)} in old versions")
    if "retained_bytes" in row:
        size, verb = row["retained_bytes"], "will" if row["outcome"] == "removed" else "may"
        parts.append(f"{'an unknown amount' if size is None else format_size(size)} {verb} stay")
    return "; ".join(parts)


def _warning(retention: Retention) -> str:
    stays = "what iobench has deleted there, now or earlier, may still be stored"
    return f"{retention.cause} So {stays}. {retention.remedy}"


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
@hosts_options
@options.as_json
def command(target: str, dry_run: bool, stale_after: float, settings: tuple[str, ...], as_json: bool) -> int:
    """Remove what iobench left in TARGET, kept datasets included. A run that is alive is left alone."""

    def show(cleaned: Cleaned) -> int:
        rows, warnings = cleaned.rows, [_warning(cleaned.retention)] if cleaned.retention else []
        if as_json:
            options.print_json({"folders": rows} | ({"warnings": warnings} if warnings else {}))
        else:
            if not rows:
                terminal.say("No folder of iobench's can be seen." if warnings else "Nothing of iobench's is there.")
            for row in rows:
                terminal.say(f"{row['outcome'].capitalize()}: {row['url']} ({_detail(row)})", wrap=False)
            for warning in warnings:
                terminal.say(f"Warning: {warning}", "yellow")
        return 3 if any(row["outcome"] == "failed" for row in rows) else 0

    return launch(lambda session: clean(session, target, options.to_settings(settings), dry_run, stale_after), show)
