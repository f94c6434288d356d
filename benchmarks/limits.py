"""Sets four seeded limits on the proxy at once, and prints what the `limits` pattern finds beside each."""

import random
import tempfile

import click

import iobench
from tests.support import servers
from tests.support.proxy import Proxy


def drawn_limits(draw):
    """All lie well below what the proxy, MinIO and iobench can do together on two cores."""
    stream_rate = draw.uniform(2e6, 10e6)
    return {
        "storage.latency": draw.uniform(0.025, 0.1),
        "storage.stream_rate": stream_rate,
        "storage.bandwidth": stream_rate * draw.uniform(2, 6),
        "storage.request_rate": draw.uniform(80, 400),
    }


@click.command()
@click.option("--runs", default=4, show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(runs, seed):
    servers.isolate_environment()
    draw = random.Random(seed)
    print("| Run | Seconds | Limit | Set | Found | Error |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as ram, servers.start_minio(ram) as server:
        for number in range(runs):
            limits = drawn_limits(draw)
            with Proxy(server.url) as proxy, tempfile.TemporaryDirectory() as folder:
                proxy.delay, proxy.stream_rate, proxy.down.rate, proxy.requests.rate = limits.values()
                pattern = {"pattern": "limits", "target": server.new_bucket().target(proxy.url)}
                found = iobench.run(pattern, out=f"{folder}/result").metrics
            for name, limit in limits.items():
                figures = f"{limit:.4g} | {found[name]:.4g} | {found[name] / limit - 1:+.1%}"
                print(f"| {number + 1} | {found['elapsed']:.0f} | {name} | {figures} |", flush=True)


main()
