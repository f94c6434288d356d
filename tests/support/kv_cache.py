"""Traces for `kv-cache` whose times are known by hand."""

import json
import random

# A chunk has 100 tokens and 100 kB, and takes 0.1 s to compute. So fetching breaks even at 1 MB/s.
ROUND = {
    "pattern": "kv-cache",
    "model": {"name": "llama3-8b", "bytes_per_token": 1000},
    "block_tokens": 100,
    "prefill_speed": 1000,
    "readers": 1,
}


def line(seconds, ids, tokens=None, block=100):
    return json.dumps({"timestamp": seconds * 1000, "input_length": tokens or block * len(ids), "hash_ids": list(ids)})


def with_trace(folder, *lines, **keys):
    (path := folder / "trace.jsonl").write_text("".join(f"{text}\n" for text in lines))
    return ROUND | {"trace": str(path)} | keys


def ids_of(summary):
    return [finding["id"] for finding in summary["findings"] if finding["id"] != "too-short"]


def prompts(seed, requests=150):
    draw, earlier, fresh = random.Random(seed), [[0]], iter(range(1, 10**6))
    for _ in range(requests):
        base = draw.choice(earlier[-20:])
        earlier.append(base[: draw.randint(1, len(base))] + [next(fresh) for _ in range(draw.randint(0, 4))])
        yield earlier[-1]
