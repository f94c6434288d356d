"""Plants seeded causes behind the proxy, and prints how often they are named and a change keeps its promise.

The healthy runs need the machine to themselves: a server that shares its cores does slow down, and iobench says so.
"""

import json
import random
import shutil
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click

from benchmarks.untidy import held_out, sound, tuning
from tests.support import servers
from tests.support.causes import CLIENT_SIDE, HEALTHY, NOT_OF_THE_STORAGE, PAIRS, SINGLE, Bench, long_tail
from tests.support.planted import Job, change_in, warnings
from tests.support.proxy import Proxy
from tests.support.trials import run_planted

SETS = {
    "Single causes: the top finding is right": [(cause,) for cause in SINGLE],
    "Pairs: both causes are named": PAIRS,
    "Healthy or client-side: the storage is not blamed": [(cause,) for cause in (*HEALTHY, *CLIENT_SIDE)],
}
UNTIDY_SETS = {
    "Untidy causes that the rules were tuned on: the top finding is right": [(cause,) for cause in tuning.CAUSES],
    "Untidy causes that were held out: the top finding is right": [(cause,) for cause in held_out.CAUSES],
    "Untidy and sound: the storage is not blamed": [(cause,) for cause in sound.SOUND],
}
FINDING_OF = SINGLE | tuning.CAUSES | held_out.CAUSES
# A promise holds if the utilization is within this of it.
CLOSE_ENOUGH = 0.05
# Seconds of compute. With a tail, a run needs enough slow requests that no single one decides its utilization.
SECONDS, SECONDS_WITH_A_TAIL = (5, 8), (20, 25)
# Untidy causes come round every few seconds, and a run must meet them several times.
SECONDS_IF_UNTIDY = (10, 14)


@dataclass
class Case:
    causes: tuple
    seed: str
    title: str
    is_right: bool = False
    named: str = ""
    # The utilization of a run with the change, less the promised one.
    miss: float | None = None

    @property
    def name(self):
        return " + ".join(cause.__name__.replace("_", " ") for cause in self.causes)


def drawn_job(draw, seconds):
    """Small enough for one proxy in Python, and long enough for a tail or a slow stretch to show."""
    step_time = draw.choice([0.04, 0.05, 0.08])
    return Job(
        gpus=draw.choice([2, 3, 4]),
        size=draw.choice([50_000, 120_000, 200_000]),
        step_time=step_time,
        readers=draw.choice([2, 3]),
        prefetch=draw.choice([2, 3]),
        steps=8 * round(draw.uniform(*seconds) / step_time / 8),
    )


def run_once(server, case, *arguments, keep=None):
    """The same seed plants the same storage."""
    draw = random.Random(case.seed)
    bucket = server.new_bucket()
    seconds = SECONDS_WITH_A_TAIL if long_tail in case.causes else SECONDS
    if any(case.causes in members for members in UNTIDY_SETS.values()):
        seconds = SECONDS_IF_UNTIDY
    with Proxy(server.url) as proxy, tempfile.TemporaryDirectory() as folder:
        bench = Bench(bucket, proxy, Path(folder), draw.random(), drawn_job(draw, seconds), draw)
        summary = run_planted(bench, case.causes, *arguments)
        if keep:
            shutil.copytree(Path(folder, "result"), keep / case.seed)
        return summary


def is_right(causes, summary):
    if summary["error"]:
        return False
    if causes[0] not in FINDING_OF:
        return all(finding["id"] in NOT_OF_THE_STORAGE for finding in summary["findings"])
    wanted = [FINDING_OF[cause] for cause in causes]
    return warnings(summary)[:1] == wanted if len(wanted) == 1 else set(wanted) <= set(warnings(summary))


def try_case(server, keep, case):
    summary = run_once(server, case, keep=keep)
    case.is_right = is_right(case.causes, summary)
    case.named = summary["error"] or ", ".join(finding["id"] for finding in summary["findings"]) or "nothing"
    line = f"{case.seed} {case.name}: {'right' if case.is_right else 'WRONG'}, {case.named}"
    line += f", {summary['metrics'].get('gpu.utilization', 0):.0%} busy"
    if change := change_in(summary):
        settings = [f"--set={key}={json.dumps(value)}" for key, value in change["set"].items()]
        got = run_once(server, case, *settings, "--set=probes=false")["metrics"]["gpu.utilization"]
        case.miss = got - change["utilization"]
        line += f"; {change} gave {got:.3f}"
    print(line, file=sys.stderr)


def row(name, cases):
    misses = [abs(case.miss) for case in cases if case.miss is not None]
    kept = f"{sum(miss <= CLOSE_ENOUGH for miss in misses)} of {len(misses)}" if misses else ""
    worst = f"{100 * max(misses):.1f}" if misses else ""
    wrong = "; ".join(case.named for case in cases if not case.is_right) if name != "All" else ""
    return f"| {name} | {sum(case.is_right for case in cases)} of {len(cases)} | {wrong} | {kept} | {worst} |"


@click.command()
@click.option("--untidy", is_flag=True, help="Plant the untidy causes instead.")
@click.option("--each", default=4, show_default=True, help="Runs of each cause, pair and healthy set-up.")
@click.option("--seed", default=1, show_default=True)
@click.option("--at-once", default=3, show_default=True, help="Runs with a planted cause at the same time.")
@click.option("--only", default="", help="Only the cases whose name, or set's title, has this in it.")
@click.option("--keep", type=click.Path(file_okay=False, exists=True, path_type=Path), help="A folder for results.")
def main(untidy, each, seed, at_once, only, keep):
    servers.isolate_environment()
    sets = UNTIDY_SETS if untidy else SETS
    planted = [(title, causes) for title, members in sets.items() for causes in members] * each
    cases = [Case(causes, f"{seed}-{number}", title) for number, (title, causes) in enumerate(planted)]
    cases = [case for case in cases if only in case.name or only in case.title]
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as ram,
        servers.start_minio(ram) as server,
        ThreadPoolExecutor(at_once) as pool,
    ):
        list(pool.map(partial(try_case, server, keep), [case for case in cases if case.causes[0] in FINDING_OF]))
        # Beside other runs, the server lacks CPU and is not healthy.
        for case in cases:
            if case.causes[0] not in FINDING_OF:
                try_case(server, keep, case)
    for title in dict.fromkeys(case.title for case in cases):
        in_set, by_name = [case for case in cases if case.title == title], defaultdict(list)
        for case in in_set:
            by_name[case.name].append(case)
        print(f"\n{title}\n\n| Planted | Right | Named instead | Promises kept | Worst miss, points |\n{'|---' * 5}|")
        for name, own in [*by_name.items(), ("All", in_set)]:
            print(row(name, own))


main()
