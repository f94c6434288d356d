"""Requirements, contracts and sweeps."""

import pytest
from pytest import approx

from iobench.analysis.catalogue import Catalogue
from iobench.analysis.checks import judge, judge_repeats, parse_requirement
from iobench.analysis.scaling import knee, project
from iobench.analysis.summary import summarize
from iobench.cli.main import invoke
from iobench.config.contracts import load_contract
from iobench.config.overrides import Setting
from iobench.config.patterns import open_pattern
from iobench.patterns.registry import installed_definitions
from iobench.results.summary import Point, RunSummary
from iobench.results.workload import Workload
from iobench.runner.sweep import point_of
from tests.support.planted import Job
from tests.support.simulation import Store, limited, raw_run
from tests.support.summaries import finding
from tests.support.workloads import paced, small

CLIENT_BOUND = finding("client-bound", doubts=["gpu.", "read."])
FROM_RAM = finding("page-cache", doubts=["gpu.", "read."])
CATALOGUE = Catalogue(installed_definitions())


def result(value, name="gpu.utilization", findings=(), status="complete", requests=5000):
    metrics = {name: value, "read.requests": requests, "cache.miss_requests": 8}
    return RunSummary(name="", status=status, metrics=metrics, findings=list(findings))


@pytest.mark.parametrize(
    ("name", "text", "summary", "verdict"),
    [
        ("gpu.utilization", ">= 90%", result(0.9), "pass"),
        ("gpu.utilization", "> 0.9", result(0.9), "fail"),
        ("gpu.utilization", ">= 90%", result(0.5, findings=[CLIENT_BOUND]), "inconclusive"),
        ("gpu.utilization", ">= 90%", result(0.95, findings=[CLIENT_BOUND]), "pass"),
        ("gpu.utilization", ">= 90%", result(0.95, findings=[FROM_RAM]), "inconclusive"),
        ("gpu.utilization", ">= 90%", result(0.5, findings=[FROM_RAM]), "fail"),
        ("gpu.utilization", ">= 90%", result(0.95, status="interrupted"), "inconclusive"),
        ("write.throughput", ">= 8 Gbit/s", result(1e9, "write.throughput", [FROM_RAM]), "pass"),
        ("read.latency_p99", "<= 200ms", result(0.1, "read.latency_p99", requests=100), "pass"),
        ("read.latency_p99", "<= 200ms", result(0.1, "read.latency_p99", requests=99), "inconclusive"),
        ("read.latency_p999", "<= 200ms", result(0.3, "read.latency_p999", requests=999), "inconclusive"),
        ("cache.miss_latency_p99", "<= 1s", result(0.1, "cache.miss_latency_p99"), "inconclusive"),
        ("restore.time", "<= 1 min", result(1), "inconclusive"),
        ("requests.errors", "<= 0", result(1, "requests.errors", status="failed"), "fail"),
        ("requests.errors", "<= 0", result(0, "requests.errors", status="failed"), "inconclusive"),
        ("read.latency_max", "<= 1s", result(3, "read.latency_max", status="interrupted"), "fail"),
        ("gpu.utilization", ">= 90%", result(0.5, status="failed"), "inconclusive"),
    ],
)
def test_a_verdict_is_given_only_where_the_measurement_carries_it(name, text, summary, verdict):
    check = judge(parse_requirement(name, text, CATALOGUE), summary)
    assert (check.verdict, bool(check.reason)) == (verdict, verdict == "inconclusive")


@pytest.mark.parametrize(
    ("values", "verdict"),
    [([0.91, 0.99, 0.95], "pass"), ([0.5, 0.89, 0.6], "fail"), ([0.89, 0.99, 0.95], "inconclusive")],
)
def test_repeats_must_agree(values, verdict):
    requirement = parse_requirement("gpu.utilization", ">= 90%", CATALOGUE)
    check = judge_repeats("gpu.utilization", ">= 90%", [judge(requirement, result(value)) for value in values], 3)
    assert (check.verdict, check.value, check.values) == (verdict, values[2], values)


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        ("{run: quickstart, require: {gpu.utilisation: '>= 90%'}}", "did you mean 'gpu.utilization'"),
        ("{run: quickstart, require: {read.latency_p99: '<= 1 GB'}}", "a time belongs here"),
        ("{run: quickstart, require: {tier.nvme.durable_time: '<= 1s'}}", "unknown metric"),
        ("{run: quickstart, set: {reeders: 2}}", "did you mean 'readers'"),
        ("{run: {pattern: shuffle, size_per_gpu: 5s}}", "is a time"),
        ("{run: nowhere.yaml}", "neither a file nor"),
    ],
)
def test_a_fault_in_the_last_test_is_refused_before_the_first_runs(tmp_path, monkeypatch, capsys, test, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.yaml").write_text(f"tests:\n  - {{run: quickstart, require: {{steps: '> 1'}}}}\n  - {test}\n")
    assert invoke(["validate", "c.yaml"]) == 2
    complaint = capsys.readouterr().err
    assert "c.yaml:3" in complaint and cause in complaint
    assert [path.name for path in tmp_path.iterdir()] == ["c.yaml"]


def test_what_a_test_writes_itself_wins_over_the_contract_and_over_its_pattern(iobench):
    own = small("checkpoint", gpus=3, target="/own", require={"steps": "> 5"})
    tests = [{"run": own, "require": {"steps": "> 1"}}, {"run": "quickstart"}]
    tests += [{"run": "quickstart", "set": {"target": {"url": "/set"}, "gpus": 4}}]
    contract = str(iobench.write({"gpus": 2, "target": "/all", "tests": tests}))

    def places(*flags):
        return [(test.pattern.gpus, test.pattern.target.url) for test in load_contract(contract, *flags).tests]

    assert places() == [(3, "/own"), (2, "/all"), (4, "/set")]
    assert places(Setting("target", "/flag", "--target"), (Setting("gpus", 1, "--gpus"),)) == [(1, "/flag")] * 3
    first = load_contract(contract).tests[0]
    assert first.pattern.require == {"steps": "> 1"} and "which was > 5" in first.notes[0]


def test_a_contract_repeats_its_tests_on_one_dataset_and_judges_each_clause(iobench, tmp_path, bucket, proxy):
    (tmp_path / "inner").mkdir()
    iobench.write(small("training-read"), "inner/reads.yaml")
    clauses = {"read.bytes": ">= 2 MB", "read.requests": "<= 1", "read.latency_p999": "<= 1h"}
    tests = [{"run": "reads.yaml", "set": {"gpus": 2, "step_time": "15ms"}, "require": clauses}]
    contract = iobench.write(
        {"contract": "Trial", "target": bucket.target(proxy.url), "repeats": 2, "tests": tests}, "inner/c.yaml"
    )
    summary = iobench("validate", contract, "--json", "--out", "result", expect=1).json
    assert [check["verdict"] for check in summary["checks"]] == ["pass", "fail", "inconclusive"]
    assert summary["checks"][0]["values"] == [2_400_000, 2_400_000]
    assert (proxy.bytes_up, proxy.bytes_down, bucket.objects()) == (1_200_000, 4_800_000, {})
    assert len(list(tmp_path.glob("result/**/report.html"))) == 3
    assert summary["command"].startswith("iobench validate")


def test_a_grid_runs_on_one_prepared_dataset(iobench, bucket, proxy):
    pattern = iobench.write(small("training-read", target=bucket.target(proxy.url), processes=1))
    summary = iobench("sweep", pattern, "--vary", "readers=1,2", "--vary", "batch_size=4,8", "--json").json
    assert [(*point["settings"].values(), point["metrics"]["steps"]) for point in summary["points"]] == [
        (readers, batch, 80 // int(batch)) for readers in "12" for batch in "48"
    ]
    assert (proxy.bytes_up, bucket.objects()) == (1_200_000, {})
    assert "did you mean" in iobench("sweep", pattern, "--vary", "reeders=1,2", expect=2).complaint


def points(link, counts, cause="bandwidth-limit"):
    """Each GPU needs 100 B/s."""
    return [
        Point(
            settings={},
            folder="",
            status="complete",
            gpus=gpus,
            finding=cause if gpus * 100 > link else None,
            metrics={"read.demand_per_gpu": 100, "read.throughput": min(link, gpus * 100)},
            lasting_utilization=min(1, link / gpus / 100),
        )
        for gpus in counts
    ]


def test_a_ceiling_that_was_reached_is_projected():
    line = points(520, [1, 2, 4, 8])
    assert knee(line, "gpus", "read.throughput").gpus == 4
    found = project(line, "read.throughput", Workload(), 52, hosts=1)
    assert (found.ceiling, found.utilization, found.utilization_range) == (520, 0.1, approx((0.095, 0.105)))


@pytest.mark.parametrize(("shrinks", "ceiling"), [(False, 800), (True, None)])
def test_a_flat_total_is_no_ceiling_where_requests_shrink(shrinks, ceiling):
    line = points(800, [4, 8, 16], None)
    for point in line:
        del point.metrics["read.demand_per_gpu"]
        point.metrics |= {"read.bytes": 1000 * point.gpus, "read.requests": point.gpus ** (1 + shrinks)}
    assert project(line, "read.throughput", Workload(), 1024, hosts=1).ceiling == ceiling


def test_stalls_that_grow_with_the_gpus_are_no_ceiling_while_the_total_grows_too():
    line = [point for link, gpus in ((95, 1), (180, 2), (270, 4)) for point in points(link, [gpus], "tail-latency")]
    assert project(line, "read.throughput", Workload(), 16, hosts=1).ceiling is None
    assert project(line + points(275, [8], "tail-latency"), "read.throughput", Workload(), 16, hosts=1).ceiling == 275


@pytest.mark.parametrize("line", [points(900, [1, 2, 4]), points(400, [2, 4, 8], "client-bound")])
def test_without_a_ceiling_of_the_storages_nothing_is_projected(line):
    found = project(line, "read.throughput", Workload(), 1000, hosts=1)
    assert (found.utilization, found.required_bandwidth) == (None, 100_000)
    assert "unproven beyond 4 GPUs" in found.text and "100 kB/s" in found.text


def scaling(bucket, proxy, gpus):
    """A link that feeds 5.2 GPUs of 1 MB/s each."""
    proxy.down.rate = 5.2e6
    dataset = {"shards": 8, "samples_per_shard": 100, "sample_size": 50_000}
    return paced(bucket.target(proxy.url), gpus, dataset=dataset, request_size=50_000) | {"steps": 60}


@pytest.mark.paced
def test_a_link_that_feeds_five_and_a_bit_gpus_has_five(iobench, bucket, proxy):
    pattern = scaling(bucket, proxy, 8) | {"require": {"gpu.utilization": ">= 95%"}}
    assert iobench("sweep", iobench.write(pattern), "--max-gpus", "--json").json["max_gpus"] == 5


@pytest.mark.paced
def test_a_sweep_past_the_link_marks_the_knee_and_projects_less_for_the_job(iobench, bucket, proxy):
    pattern = scaling(bucket, proxy, 24) | {"job": {"gpus": 24}}
    sweep = iobench("sweep", iobench.write(pattern), "--vary", "gpus=2,8", "--json").json
    assert [point["knee"] for point in sweep["points"]] == [True, False]
    assert 0 < sweep["scaling"]["utilization"] < sweep["points"][1]["metrics"]["gpu.utilization"] / 2


def on_a_link_for_five_and_a_bit(gpus):
    pattern = open_pattern(Job(gpus=gpus, size=50_000, steps=120).pattern()).build()
    return summarize(raw_run(pattern, Store(limited(bandwidth=5.2e6))), pattern)


def test_a_projection_from_just_past_the_knee_holds_at_four_times_the_gpus():
    runs = [on_a_link_for_five_and_a_bit(gpus) for gpus in (4, 6)]
    line = [point_of({}, "", run) for run in runs]
    projected = project(line, "read.throughput", runs[0].workload, 24, hosts=1).utilization
    assert projected == approx(5.2 / 24, rel=0.05)
    assert projected == approx(on_a_link_for_five_and_a_bit(24).metrics["gpu.utilization"], rel=0.05)
