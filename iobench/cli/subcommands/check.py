"""`iobench check`."""

from typing import Any

import click

from iobench.analysis.diagnosis.mounts import advice
from iobench.base.units import counted, format_number, format_rate, format_size, format_time
from iobench.cli import options
from iobench.cli.hosts import hosts_options
from iobench.cli.launch import launch
from iobench.cli.terminal import documents as terminal
from iobench.commands.check import Checked, check
from iobench.results.host_capacity import Driven, HostCapacity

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
@hosts_options
@options.as_json
def command(target: str, settings: tuple[str, ...], as_json: bool) -> int:
    """Check that TARGET can be reached and written, and gives back what was written.

    Say what it is and how much this host can drive, and warn of what would spoil a trial on any host.
    """

    def show(checked: Checked) -> int:
        facts = checked.as_json()
        if as_json:
            options.print_json(facts)
        else:
            ability = "can be written, and reads back the same bytes" if "write_time" in facts else "stores nothing"
            terminal.say(f"{facts['url']} {ability}.", "bold", wrap=False)
            terminal.table(([label, text(facts[key])] for key, (label, text) in _ROWS.items() if key in facts))
            _show_capacity(checked.capacity)
            for note in advice(checked.facts):
                terminal.say(note)
            for warning in facts["warnings"]:
                terminal.say(f"Warning: {warning}", "yellow")
        return 0

    return launch(lambda session: check(session, target, options.to_settings(settings)), show)


def _in_bytes(title: str, load: Driven) -> list[str]:
    return [title, format_rate(load.possible_throughput), f"reached {format_rate(load.reached * load.request_bytes)}"]


def _in_requests(title: str, load: Driven) -> list[str]:
    possible, reached = (format_number(float(f"{rate:.3g}")) for rate in (load.possible, load.reached))
    return [title, f"{possible} requests a second", f"reached {reached}"]


def _show_capacity(capacity: HostCapacity | str | None) -> None:
    if isinstance(capacity, str):
        terminal.say(f"It is not known how much this host can drive: {capacity}.")
    elif capacity:
        cores = counted(capacity.cores, "core")
        terminal.say(f"With {cores}, {capacity.host} can drive this much, if the storage and network keep up.", "bold")
        small = f"Reads of {format_size(capacity.small_reads.request_bytes)}"
        large = [_in_bytes("Large reads", capacity.large_reads), _in_bytes("Large writes", capacity.writes)]
        terminal.table([*large, _in_requests(small, capacity.small_reads)])
