"""A report's tables stay readable on a terminal of any width."""

import pytest

from iobench.cli.terminal import documents as terminal
from iobench.results.document import Badge, Document, ReportSection, Table

CLAUSES = Table(
    ["Metric", "checkpoint.blocked_time", "Verdict", "Reason", "Remarks"],
    [
        ["read.throughput_worst_gpu", "175 MB/s", Badge("pass", "good"), "", ""],
        ["gpu.utilization", "9%", Badge("inconclusive", "doubt"), "RAM served the reads, so it may be slower", ""],
    ],
)


@pytest.fixture
def shown(monkeypatch, capsys):
    def at_width(width):
        monkeypatch.setattr(terminal, "_WIDTH_OF_A_FILE", width)
        sections = [ReportSection("Clauses", [CLAUSES])]
        terminal.show(Document("contract", "trial", "", Badge("", "plain"), [], sections=sections))
        return [line.rstrip() for line in capsys.readouterr().out.strip().splitlines()[1:]]

    return at_width


@pytest.mark.parametrize("width", range(40, 120, 3))
def test_no_name_is_broken_or_cut(shown, width):
    lines = shown(width)
    words = " ".join(lines).replace(";", "").replace(":", "").split()
    assert {"read.throughput_worst_gpu", "gpu.utilization", "INCONCLUSIVE", "175", "slower"} <= set(words)
    assert max(map(len, lines)) <= width and "Remarks" not in words


def test_a_narrow_table_wraps_its_titles_at_a_dot_and_its_prose_between_words(shown):
    assert shown(75) == [
        "                              checkpoint.",
        "  Metric                     blocked_time  Verdict       Reason",
        "  read.throughput_worst_gpu      175 MB/s  PASS",
        "  gpu.utilization                      9%  INCONCLUSIVE  RAM served the",
        "                                                         reads, so it may",
        "                                                         be slower",
    ]


def test_a_table_that_cannot_fit_becomes_a_line_for_each_row(shown):
    assert shown(60)[:2] == ["  PASS Metric: read.throughput_worst_gpu;", "  checkpoint.blocked_time: 175 MB/s"]
