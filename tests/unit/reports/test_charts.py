"""Charts keep their colours alike, and their axes to scale."""

import pytest
from matplotlib.colors import to_hex
from pytest import approx

from iobench.commands.sweep.summary import mark_knees
from iobench.config.patterns import open_pattern
from iobench.reports.charts import canvas, judged, over_time, totals
from tests.support.simulation import limited
from tests.support.stored import saved_run
from tests.support.summaries import sweep_of
from tests.support.workloads import small


def colours(figure):
    legend = figure.axes[0].get_legend()
    entries = zip(legend.get_texts(), legend.legend_handles, strict=True)
    drawn = {text.get_text().partition(" (")[0]: mark for text, mark in entries}
    return {
        name: to_hex(mark.get_color() if hasattr(mark, "get_color") else mark.get_edgecolor())
        for name, mark in drawn.items()
    }


def test_a_flow_has_one_colour_in_every_chart(tmp_path):
    """The restore has the most requests, and the loader the most bytes."""
    saves = {"size_per_gpu": "100kB", "every": 5, "request_size": "1kB"}
    result = saved_run(tmp_path / "run", open_pattern(small("training-read", checkpoint=saves)).build(), limited)
    expected = {"Loader reads": canvas.BLUE, "Saves": canvas.ORANGE, "Restore": canvas.GREEN}
    assert colours(totals.latency(result, result.record)) == expected
    assert expected.items() <= colours(over_time.throughput(result, result.record)).items()
    bars = {one.label: canvas.BY_NAME[one.colour] for one in result.record.own_sections[0].blocks[0].bars}
    assert (bars["Save"], bars["Restore"]) == (expected["Saves"], expected["Restore"])


@pytest.mark.parametrize(
    ("key", "places"),
    [
        ("gpus", {"33": 1, "1": 0, "9": 0.25}),
        ("request_size", {"1MiB": 1, "4KiB": 0, "16KiB": 0.25}),
        ("step_time", {"0.1": 0, "500ms": 1, "200ms": 0.25}),
        ("order", {"sequential": 0.25, "random-samples": 0.75}),
    ],
)
def test_a_sweeps_values_lie_in_order_and_to_scale(key, places):
    axes = judged.sweep(sweep_of(key, dict.fromkeys(places, 1.0))).axes[0].child_axes[0]
    assert {label.get_text(): label.get_position()[0] for label in axes.get_xticklabels()} == approx(places)


def test_the_knee_is_the_lowest_value_that_gains_no_more_in_whatever_order_they_ran():
    sweep = sweep_of("request_size", {"8MiB": 100.0, "4KiB": 10.0, "1MiB": 99.0})
    mark_knees(sweep, "read.throughput")
    assert [point.knee for point in sweep.points] == [False, False, True]
