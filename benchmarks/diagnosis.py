"""Plants seeded causes of random strength behind the proxy, and prints how often the top finding is right."""

import random
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import click

import iobench
from tests.support import servers
from tests.support.causes import CAUSES, HEALTHY, Bench
from tests.support.proxy import Proxy


@click.command()
@click.option("--each", default=4, show_default=True, help="Runs of each cause, and of each healthy set-up.")
@click.option("--seed", default=1, show_default=True)
@click.option("--probes", is_flag=True, help="Let the runs probe. Without it, each is judged on the run alone.")
def main(each, seed, probes):
    servers.isolate_environment()
    draw, found = random.Random(seed), defaultdict(list)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as ram, servers.start_minio(ram) as server:
        for name, cause in [*CAUSES.items(), *(("none (healthy)", cause) for cause in HEALTHY.values())] * each:
            strength = draw.random()
            with Proxy(server.url) as proxy, tempfile.TemporaryDirectory() as folder:
                pattern = cause(Bench(server.new_bucket(), proxy, Path(folder), strength)) | {"probes": probes}
                summary = iobench.run(pattern, out=f"{folder}/result").summary
            warnings = [finding["id"] for finding in summary["findings"] if finding["severity"] != "info"]
            found[name].append("failed" if summary["error"] else warnings[0] if warnings else "none (healthy)")
            print(f"{name} at {strength:.2f}: {warnings}", file=sys.stderr)
    print("| Planted cause | Runs | Top finding right | Named instead |\n|---|---|---|---|")
    for name, tops in found.items():
        print(f"| {name} | {len(tops)} | {tops.count(name)} | {', '.join(top for top in tops if top != name)} |")
    right, runs = sum(tops.count(name) for name, tops in found.items()), sum(map(len, found.values()))
    print(f"| All | {runs} | {right} ({right / runs:.0%}) | |")


main()
