"""warp's YAML, its Helm values and its command line."""

import contextlib
import random
import re
import textwrap

import pytest
from pytest import approx

from iobench.base.errors import InputError
from iobench.config.patterns import open_pattern
from iobench.runner.planning import make_plan
from tests.support.files import call, in_empty_folder, planned, refused, sets, write  # noqa: F401
from tests.support.recipes import HELM, warp

MIB = 2**20
PLAIN = textwrap.dedent(HELM.partition("configFile: |\n")[2])


def keys(text, *flags):
    return planned(write(text), *flags)["pattern"]


def test_helm_values_and_the_yaml_in_them_give_one_pattern():
    found = keys(HELM)
    shape = [found[key] for key in ("operation", "gpus", "concurrency", "objects", "object_size", "duration")]
    assert shape == ["read", 1, 300, 2500, 15 * MIB, 300]
    older = "warpConfiguration: {operationToBenchmark: get}\nwarpJobArgs: {obj.size: 15MiB, concurrent: 300}"
    command = call(
        "convert", "--", "warp", "get", "--concurrent", "300", "--obj.size=15MiB", "--tls", "--duration=5m0s"
    )
    assert (
        found == keys(PLAIN) == keys(older) == keys(command.out) == keys(HELM.replace("\n", "\r\n").encode("utf-8-sig"))
    )


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("warp get –concurrent=3 --tls", "word 3 begins with a dash"),
        ("warp get\xa0--concurrent=3", "word 2: there is a no-break space"),
        ("warp get --obj.size=“1MiB”", "word 3: there are curly quotes"),
    ],
)
def test_a_command_that_a_web_page_changed_is_refused_with_the_fix(command, cause):
    assert cause in refused("convert", "--", command)


def test_each_client_is_a_gpu_with_objects_of_its_own():
    for text in (HELM.replace("Count: 1", "Count: 4"), warp("get", **{"warp-client": ["a", "b-{1...3}:7761"]})):
        assert [keys(text)[key] for key in ("gpus", "objects")] == [4, 10_000]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (warp("get"), {"objects": 2500, "object_size": 10 * MIB, "concurrency": 20, "duration": 300}),
        (
            warp("stat"),
            {"objects": 10_000, "object_size": 1000, "mix": {"read": 0, "write": 0, "stat": 1, "delete": 0}},
        ),
        (warp("put", {"obj": {"size": "1.5GB", "part-size": "50MB"}}), {"object_size": 15e8, "request_size": 5e7}),
        (warp("get", {"duration": "1m30s"}, analyze={"skip-duration": "10s"}), {"duration": 80, "warmup": 10}),
        (warp("get", {"range-size": "1MiB"}), {"moves": "blocks", "request_size": MIB}),
        (warp("get", advanced={"rps-limit": 50}), {"requests_per_second": 50}),
    ],
)
def test_flags_become_keys(text, expected):
    assert {key: keys(text).get(key) for key in expected} == expected


def test_random_sizes_have_the_mean_that_warp_documents():
    plan = planned(write(warp("get", {"obj": {"size": "100MiB", "rand-size": True}})))
    assert plan["metrics"]["dataset.bytes"] / 2500 == approx(0.179151 * 100 * MIB, rel=0.01)


def test_a_templates_variables_are_needed_only_where_they_shape_the_load():
    file = write(PLAIN.replace("15MiB", "{{.Size}}").replace("production", "{{ .Bucket }}"))
    assert "--set warp.var.Size=VALUE" in refused("plan", file)
    assert planned(file, *sets("warp.var.Size=1MiB"))["pattern"]["object_size"] == MIB


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (warp("get", {"list-existing": True}), "list-existing: this changes the load"),
        (warp("get", {"obj": {"versions": 2}}), "versions: this changes the load"),
        (warp("put", io={"md5": True}), "md5: this changes the load"),
        (warp("snowball"), "iobench does not run 'snowball'"),
        (warp("mixed", {"distribution": {"delete": 50}}), "the objects would run out"),
        (HELM.replace("concurrent", "concurent"), "job.yaml:15: concurent: iobench knows no such option"),
        (HELM.replace("5m", "300"), "job.yaml:14: duration: cannot read '300'"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(text, message):
    assert message in refused("plan", write(text))


def test_a_fuzzed_file_is_a_pattern_or_bad_input():
    draw, built = random.Random(16), 0
    pieces = ["", "[]", "{a: 1}", "0", "-1", "true", "null", "9" * 30, "1,2", "0s", "${X}", "{{.X}}", "é", "[[1]]", "|"]
    for _ in range(400):
        text = draw.choice([HELM, PLAIN, warp("mixed", {"obj": {"size": "1KB", "rand-size": True}})])
        value = draw.choice(list(re.finditer(r"(?m)(?<=:).*", text)))
        with contextlib.suppress(InputError):
            make_plan(
                open_pattern(write(f"{text[: value.start()]} {draw.choice(pieces)}{text[value.end() :]}")).build()
            )
            built += 1
    assert 50 < built < 350
