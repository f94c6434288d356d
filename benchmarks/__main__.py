"""Prints the speed table and the accuracy tables.

With no group named, it makes them all, which takes about four hours. iobench and its peer run in turn, and the median
of their ratios is set against the goal. A row whose range includes its goal can fall on either side of it.
"""

import contextlib
import os
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import click

from benchmarks import (
    accuracy,
    capacity,
    checkpoints,
    fio_counts,
    libraries,
    library_costs,
    mapped,
    planned_memory,
    recipes,
    s3,
    scale,
    speed,
    start_up,
)
from tests.support import servers
from tests.support.command import Command

GROUPS = speed.GROUPS | {"gets": s3.gets, "uploads": s3.uploads, "check": capacity.rows}
GROUPS |= {"start": start_up.rows, "start-s3": start_up.on_minio, "recipes": recipes.rows}


def print_speed(rounds):
    print("| Work | Beside | iobench | Peer | Ratio (range) | Goal | Met |\n|---|---|---|---|---|---|---|")
    for rows in rounds.values():
        first, ratios = rows[0], sorted(row.ours / row.theirs for row in rows)
        ratio = statistics.median(ratios)
        ours, theirs = (statistics.median(getattr(row, side) for row in rows) for side in ("ours", "theirs"))
        goal = met = ""
        if first.goal:
            goal = f"{'≤' if first.at_most else '≥'} {first.goal:g}"
            met = "yes" if (ratio <= first.goal if first.at_most else ratio >= first.goal) else "**no**"
        if first.within:
            goal, met = f"within {first.within:.0%}", "yes" if abs(ratio - 1) <= first.within else "**no**"
        measured = f"{ours:.3g} {first.unit}".strip()
        print(
            f"| {first.work} | {first.beside} | {measured} | {theirs:.3g} | {ratio:.2f} ({ratios[0]:.2f} to "
            f"{ratios[-1]:.2f}) | {goal} | {met} |"
        )


@click.command()
@click.argument(
    "groups",
    nargs=-1,
    type=click.Choice(
        [
            *GROUPS,
            "accuracy",
            "libraries",
            "checkpoints",
            "library-costs",
            "mapped",
            "hosts",
            "gpus",
            "planned-memory",
            "fio-counts",
        ]
    ),
)
@click.option("--rounds", default=5, show_default=True)
def main(groups, rounds):
    """Needs fio, minio, s5cmd, MPICH and PyTorch, two idle cores, 6 GiB in /dev/shm and 40 GiB for temporary files."""
    servers.isolate_environment()
    with contextlib.ExitStack() as stack:
        os.environ["XDG_STATE_HOME"] = stack.enter_context(tempfile.TemporaryDirectory())
        ram, disk = (Path(stack.enter_context(tempfile.TemporaryDirectory(dir=at))) for at in ("/dev/shm", None))
        iobench, found = Command(disk), defaultdict(list)
        for name, group in GROUPS.items():
            # Memory hardly varies, and its runs are long.
            for _ in range((1 if name == "memory" else rounds) if name in groups or not groups else 0):
                for row in group(iobench, ram, disk):
                    print(f"{row.work}: {row.ours:.3g} beside {row.beside}: {row.theirs:.3g}", file=sys.stderr)
                    found[row.work, row.beside].append(row)
        if found:
            print_speed(found)
        if "accuracy" in groups or not groups:
            print("\n| Condition | PyTorch | iobench | Difference, points |\n|---|---|---|---|")
            for name, real, ours in accuracy.rows(iobench, ram):
                print(f"| {name} | {real:.1%} | {ours:.1%} | {100 * (ours - real):+.1f} |", flush=True)
        if "libraries" in groups or not groups:
            libraries.print_table(iobench, ram)
        if "library-costs" in groups or not groups:
            library_costs.print_table(iobench, ram)
        if "checkpoints" in groups or not groups:
            checkpoints.print_table(iobench, ram)
        if "mapped" in groups or not groups:
            mapped.print_costs(ram)
            mapped.print_table(iobench, ram)
        if "hosts" in groups or not groups:
            scale.print_hosts(iobench, rounds)
        if "gpus" in groups or not groups:
            scale.print_gpus(iobench)
        if "planned-memory" in groups or not groups:
            planned_memory.print_table(iobench, disk)
        if "fio-counts" in groups or not groups:
            fio_counts.print_table(iobench, disk)


main()
