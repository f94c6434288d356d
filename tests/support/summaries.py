"""Summaries written by hand."""

from iobench.results.files.result import load_result
from iobench.results.files.writing import to_json
from iobench.results.summary import Point, SweepSummary
from iobench.runner.output.reopening import with_pattern_texts


def empty_summary(kind, name, status):
    """As iobench 0.1 wrote it."""
    lists = ("per_gpu", "epochs", "findings", "checks", "assumptions", "targets", "hosts", "left_behind")
    head = {"format": 1, "kind": kind, "name": name, "status": status, "error": None, "metrics": {}}
    return head | {key: [] for key in lists}


def finding(id_, **keys):
    words = dict.fromkeys(("title", "evidence", "remedy"), "")
    return {"id": id_, "severity": "warning", "gpu_time_lost": 0.0} | words | keys


def save_summary(folder, summary):
    (folder / "summary.json").write_text(to_json(summary))
    return with_pattern_texts(load_result(folder))


def sweep_of(key, rates):
    points = [
        Point(settings={key: text}, folder="", status="complete", gpus=1, metrics={"read.throughput": rate})
        for text, rate in rates.items()
    ]
    return SweepSummary(name="", status="complete", varied=[key], plotted="read.throughput", points=points)
