"""`iobench check`."""

from typing import Any

import click

from iobench.analysis.diagnosis.mounts import advice
from iobench.base.units import format_size, format_time
from iobench.cli import options
from iobench.cli.launch import launch
from iobench.cli.terminal import documents as terminal
from iobench.commands.run import check_target
from iobench.config.patterns import load_target
from iobench.results.parts import TargetFacts
from iobench.runner.session import Session

_ROWS: dict[str, tuple[str, Any]] = {
    "kind": ("Kind", str),
    "client": ("Client", str),
    "endpoint": ("Endpoint", str),
    "region": ("Region", str),
    "addressing": ("Addressing", str),
    "mount_point": ("Mounted at", str),
    "mount_options": ("Mount options", lambda found: ",".join(f"{k}={v}" if v else k for k, v in found.items())),
    "stripe_count": ("Stripes", str),
    "stripe_size": ("Stripe size", format_size),
    "commit": ("Files are committed", {"rename": "by a rename", "in place": "in place, without a rename"}.get),
    "free_bytes": ("Free space", format_size),
    "write_time": ("A small write", format_time),
    "read_time": ("A small read", format_time),
    "hosts": ("Checked from", ", ".join),
}


@click.command("check")
@click.argument("target")
@options.settings
@options.as_json
def command(target: str, settings: tuple[str, ...], as_json: bool) -> int:
    """Check that TARGET can be reached and written, and gives back what was written.

    Say what it is, and warn of what would spoil a trial on any host.
    """

    async def work(session: Session) -> tuple[TargetFacts, dict[str, Any]]:
        spec = await session.hosts.call_on_root(lambda: load_target(target, options.to_settings(settings)))
        found, warnings = await check_target(session, spec)
        return found, {
            "hosts": list(dict.fromkeys(session.hosts.names)),
            "warnings": warnings,
            "left_behind": session.left_behind,
        }

    def show(outcome: tuple[TargetFacts, dict[str, Any]]) -> int:
        found, of_the_check = outcome
        facts = found.model_dump() | of_the_check
        if as_json:
            options.print_json(facts)
        else:
            ability = "can be written, and reads back the same bytes" if "write_time" in facts else "stores nothing"
            terminal.say(f"{facts['url']} {ability}.", "bold", wrap=False)
            terminal.table(([label, text(facts[key])] for key, (label, text) in _ROWS.items() if key in facts))
            for note in advice(found):
                terminal.say(note)
            for warning in facts["warnings"]:
                terminal.say(f"Warning: {warning}", "yellow")
        return 0

    return launch(work, show)
