"""Every format, from summaries written by hand, read back by a parser that is not iobench's."""

import csv
import io
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, strategies
from markdown_it import MarkdownIt

from iobench.cli.main import invoke
from iobench.reports import FORMATS, markdown, render
from iobench.reports.charts import over_time
from iobench.results.document import Table, printable
from iobench.results.files.result import Result
from iobench.results.files.tables import save_tables
from iobench.results.measured.measurement import Measurement
from iobench.results.parts import TargetFacts
from iobench.results.summary import RunSummary
from tests.support.command import tree
from tests.support.summaries import empty_summary, save_summary

NAMES = [
    '=HYPERLINK("x";"y") <script>alert(1)</script> | `a` ``` [b](c) ![d](e) *f* _g_ ~~h~~ &amp; \\ $\\frac{$ ]]>',
    "- one\n# two\r\x00\x1b[31m\ud800\uffff\u202e</svg></title>",
]
LABEL = r'[a-zA-Z_]\w*="(?:[^"\\\n]|\\["\\n])*"'


def check(verdict, value, metric="gpu.utilization", require=">= 90%", **more):
    reason = "too few requests" if verdict == "inconclusive" else None
    return {"metric": metric, "require": require, "value": value, "verdict": verdict, "reason": reason} | more


def finding(text):
    words = dict.fromkeys(("title", "evidence", "remedy"), text)
    return {"id": "bandwidth-limit", "severity": "critical", "gpu_time_lost": 0.25} | words


def run(name="job", **more):
    metrics = {
        "gpu.utilization": 0.75,
        "read.requests": 10,
        "read.throughput": 1.5e9,
        "tier.a-b.durable_time": 2.0,
        "tier.a_b.durable_time": 3.0,
        "job.mfu": 0.3,
    }
    own = {
        "started": "2026-01-01T00:00:00Z",
        "command": f"iobench run {name}",
        "metrics": metrics,
        "per_gpu": [{"rank": 0, "host": name, "metrics": {"read.throughput": 1.5e9}}],
        "findings": [finding(name)],
        "checks": [check("fail", 0.75), check("inconclusive", None, "read.latency_p99", "<= 1s")],
        "targets": [{"name": "target", "url": name, "client": "native"}],
        "hosts": [
            {"name": name, "kernel": "", "machine": ""} | dict.fromkeys(("gpus", "processes", "cores", "memory"), 1)
        ],
        "assumptions": [name],
        "pattern": {"name": name},
    }
    return empty_summary("run", name, "complete") | own | more


def contract(name):
    runs = [{"folder": folder, "status": "complete", "metrics": {"gpu.utilization": 0.95}} for folder in (name, "../x")]
    test = {"name": name, "description": name, "metrics": {"gpu.utilization": 0.95}, "findings": [], "runs": runs}
    checks = [check("pass", 0.95, test=name, values=[0.94, 0.96])]
    return empty_summary("contract", name, "complete") | {"repeats": 2, "tests": [test], "checks": checks}


def sweep(name):
    points = [
        {"settings": {"gpus": str(gpus), name: other}, "folder": "javascript:alert(1)", "status": "complete"}
        | {
            "gpus": gpus,
            "metrics": {"read.throughput": 1e9 * min(gpus, 2)},
            "checks": [],
            "passed": None,
            "knee": gpus == 2,
        }
        for gpus in (1, 2, 4)
        for other in (name, "b")
    ]
    scaling = {"text": name, "job_gpus": 1024, "ceiling": 2e9, "utilization_range": [0.1, 0.2], "utilization": None}
    scaling |= {"proven_gpus": 2, "required_bandwidth": 1e12}
    own = {"varied": ["gpus", name], "plotted": "read.throughput", "points": points, "scaling": scaling}
    return empty_summary("sweep", name, "complete") | own | {"headline": [name]}


def profile(name):
    sections = [{"title": name, "header": ["File", name], "rows": [[name, "1"]], "note": name}]
    return run(name, kind="profile", headline=["It read ten files."], sections=sections, pattern=None)


@pytest.fixture
def rendered(tmp_path):
    return lambda summary, format_: render(save_summary(tmp_path, summary), format_).encode().decode()


class Markup(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.ids, self.text = set(), [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("href", "src", "xlink:href")]
        self.ids += [value for key, value in attributes if key == "id"]

    def handle_data(self, data):
        self.text += data


def from_markdown(text):
    return Markup(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))


def samples(text):
    """By the grammar of the Prometheus text format."""
    found, families = {}, []
    for block in text.removesuffix("\n").removeprefix("# HELP ").split("\n# HELP "):
        help_, type_, *lines = block.split("\n")
        families.append(family := re.fullmatch(r"([a-zA-Z_:][a-zA-Z0-9_:]*) [^\\]+", help_)[1])
        assert type_ == f"# TYPE {family} gauge"
        for line in lines:
            series, value = re.fullmatch(rf"({family}\{{{LABEL}(?:,{LABEL})*\}}) (\S+)", line).groups()
            assert series not in found
            found[series] = float(value)
    assert len(families) == len(set(families))
    return found


@pytest.mark.parametrize("name", NAMES, ids=["markup", "controls"])
@pytest.mark.parametrize("make", [run, contract, sweep, profile])
def test_names_stay_text(rendered, make, name):
    summary, shown = make(name), printable(name)
    page = Markup(rendered(summary, "html"))
    assert shown in page.text and "could not be drawn" not in page.text
    assert "svg" in page.tags and not {"script", "img"} & page.tags
    assert all(link.startswith(("#", "data:", "./")) and "../" not in link for link in page.links)
    assert len(page.ids) == len(set(page.ids))

    page, plain = (from_markdown(rendered(one, "markdown")) for one in (summary, make("plain")))
    assert page.tags == plain.tags and not page.links
    assert page.text.count(shown[:40]) == plain.text.count("plain") and shown in page.text

    assert ElementTree.fromstring(rendered(summary, "junit")).find("testsuite").get("name") == shown

    rows = list(csv.DictReader(io.StringIO(rendered(summary, "csv")), strict=True))
    assert {row["name"] for row in rows} == {f"'{shown}"}
    assert not [cell for row in rows for cell in row.values() if cell.startswith(tuple("=+-@\t\r"))]

    assert len(samples(rendered(summary, "prometheus"))) > 2


@given(strategies.text("ab1 .)-+=_*`|\\<>[]!#~&;:\n", min_size=1).filter(str.strip))
def test_any_text_survives_markdown(text):
    shown = printable(text).strip()
    paragraph, table = from_markdown(markdown.line(text)), from_markdown(markdown.table(Table(["h"], [[text]])))
    assert (paragraph.tags, paragraph.text.strip()) == ({"p"}, shown)
    assert table.text.split("\n").count(shown) == 1


def test_markdown_starts_no_automatic_link_or_mention():
    assert markdown.escape("https://a.b www.a.b @team #1") == r"https\://a.b www\.a.b \@team \#1"


def test_markdown_opens_with_the_verdict_and_findings(rendered):
    text = rendered(run(), "markdown")
    parts = ["**FAIL**", "**Cost:**", "**Next:**", "1 GPU was busy 75.0%", "## Findings", "## Checks", "Set-up"]
    assert sorted(parts, key=text.index) == parts
    assert "| read.latency_p99 | \\<= 1s | – | **INCONCLUSIVE** | too few requests |" in text


def test_a_profile_has_its_own_headline_and_tables(rendered):
    text = rendered(profile("Files"), "markdown")
    assert "It read ten files." in text and "was busy" not in text
    assert text.index("## Findings") < text.index("| File | Files |") < text.index("## Checks")


def test_cold_and_warm_are_never_blended(rendered):
    summary = run(checks=[], findings=[])
    for stage, busy in (("cold", 0.5), ("warm", 1.0)):
        summary["metrics"] |= {f"{stage}.gpu.utilization": busy, f"{stage}.read.throughput": 2e9 * busy}
    for text in (rendered(summary, "markdown"), Markup(rendered(summary, "html")).text.partition("All metrics")[0]):
        assert "50.0%" in text and "2 GB/s" in text
        assert "75.0%" not in text and "1.5 GB/s" not in text


def test_junit_tells_failures_apart_and_counts_them(rendered):
    summary = run(status="failed", error="disk full")
    summary["checks"].append(check("pass", 10, "read.requests", ">= 1"))
    suite = ElementTree.fromstring(rendered(summary, "junit")).find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["4", "2", "1"]
    assert [failure.get("type") for failure in suite.iter("failure")] == ["fail", "inconclusive"]
    assert suite.find("testcase/failure").get("message") == "fail: gpu.utilization is 75.0%, required >= 90%"
    assert suite.find("testcase/error").get("message") == "disk full"


def test_csv_numbers_stay_numbers(rendered):
    summary = run()
    summary["metrics"]["offset"] = -1.5
    rows = list(csv.reader(rendered(summary, "csv").splitlines()[1:], quoting=csv.QUOTE_NONNUMERIC))
    assert {
        ("read.throughput", 1.5e9, "bytes_per_second", "measured", "run"),
        ("read.throughput", 1.5e9, "bytes_per_second", "measured", "gpu"),
        ("job.mfu", 0.3, "ratio", "modelled", "run"),
        ("offset", -1.5, "", "measured", "run"),
    } <= {tuple(row[:5]) for row in rows}


def test_prometheus_names_and_labels(rendered):
    text = rendered(run('a"b\\c\nd'), "prometheus")
    found, labels = samples(text), r'name="a\"b\\c\nd",target="a\"b\\c\nd"'
    assert found[f"iobench_read_throughput_bytes_per_second{{{labels}}}"] == 1.5e9
    assert [found[f'iobench_tier_durable_time_seconds{{{labels},tier="{tier}"}}'] for tier in ("a-b", "a_b")] == [2, 3]
    of_check = labels.replace(",", ',require=">= 90%",')
    assert found[f'iobench_check_passed{{metric="gpu.utilization",{of_check}}}'] == 0
    assert found[f"iobench_start_time_seconds{{{labels}}}"] == 1767225600
    assert "# HELP iobench_job_mfu_ratio Modelled" in text


@pytest.mark.parametrize("kind", ["run", "profile", "contract", "sweep"])
def test_a_result_with_nothing_measured_renders(rendered, kind):
    summary = empty_summary(kind, "job", "failed") | {"error": "disk full"}
    texts = {format_: rendered(summary, format_) for format_ in FORMATS}
    assert all("disk full" in texts[format_] for format_ in ("html", "markdown", "junit"))
    assert "<svg" not in texts["html"] and "No findings" not in texts["html"]
    assert samples(texts["prometheus"]) == {'iobench_complete{name="job"}': 0}


def test_one_straggler_among_1024_gpus_shows_in_a_small_report(tmp_path):
    found, gpus = Measurement.empty(range(1024)), np.arange(1024)
    start, end = np.zeros(1024), np.full(1024, 8.0)
    found.timeline.add("read/load/target", gpus, start, end, np.full(1024, 8e6))
    found.timeline.add("data_stall", gpus, start, end, np.where(gpus == 1001, 4.0, 0.8))
    per_gpu = [{"rank": gpu, "host": "a", "metrics": {"gpu.data_stall": 0.1}} for gpu in range(1024)]
    save_tables(tmp_path, found)
    result = save_summary(tmp_path, run(per_gpu=per_gpu))
    # A row holds 8 GPUs. GPU 1001 waited for 4 of the 8 seconds, and each of the others for 0.8.
    shares = over_time.stalls(result, result.record).axes[0].images[0].get_array()
    assert shares.shape[0] == 128
    assert np.allclose(shares[125], 0.5) and np.allclose(np.delete(shares, 125, axis=0), 0.1)
    assert np.allclose(over_time.throughput(result, result.record).axes[0].patches[0].get_data().values, 1024e6)
    text = render(result, "html")
    assert 'data-chart="stalls"' in text and len(text) < 200_000


@pytest.fixture
def refused(tmp_path, monkeypatch, capsys):
    """The complaint of an `iobench report` that exits with 2."""
    monkeypatch.chdir(tmp_path)

    def complaint(*arguments):
        assert invoke(["report", *arguments]) == 2
        return capsys.readouterr().err

    return complaint


def test_out_harms_no_file(refused, tmp_path):
    save_summary(tmp_path, run())
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "timeline.parquet").write_text("data")
    (tmp_path / "soft").symlink_to("summary.json")
    (tmp_path / "hard").hardlink_to(tmp_path / "timeline.parquet")
    before = tree(tmp_path)
    assert "--force" in refused(".", "--out", "notes")
    for name in ("summary.json", "timeline.parquet", "soft", "hard"):
        assert "never overwritten" in refused(".", "--out", name, "--force")
    assert "cannot write" in refused(".", "--out", "no/such")
    assert tree(tmp_path) == before
    assert invoke(["report", ".", "--out", "notes", "--force"]) == 0
    assert (tmp_path / "notes").read_text().startswith("# iobench run: job\n")


def test_bad_input_exits_2(refused, tmp_path):
    assert "no result folder" in refused("missing")
    (tmp_path / "summary.json").write_text(json.dumps(run(checks=[{}])))
    assert "not as iobench writes it (run.checks.0.metric" in refused(".")


def test_exports_of_many_results_can_be_joined(tmp_path):
    texts = []
    for number, folder in enumerate(("=north", "south")):
        target = TargetFacts(url="s3://trial", client="native", endpoint=f"http://127.0.0.1:900{number}")
        summary = RunSummary(
            name="job", status="complete", started="2026-01-01T03:00:00Z", targets=[target], metrics={"steps": 5}
        )
        texts.append(
            {kind: render(Result.of(tmp_path / folder, summary), kind) for kind in ("csv", "junit", "prometheus")}
        )
    expected = {
        "target": "s3://trial",
        "endpoint": "http://127.0.0.1:9000",
        "date": "2026-01-01T03:00:00Z",
        "run": "=north",
    }
    (row,) = csv.DictReader(texts[0]["csv"].splitlines())
    assert (expected | {"name": "job", "run": "'=north"}).items() <= row.items()
    assert {
        one.get("name"): one.get("value") for one in ElementTree.fromstring(texts[0]["junit"]).iter("property")
    } == expected
    north, south = (samples(text["prometheus"]) for text in texts)
    labels = ",".join(f'{key}="{value}"' for key, value in sorted((expected | {"name": "job"}).items()))
    assert north[f"iobench_run_info{{{labels}}}"] == 1 and not north.keys() & south.keys()
