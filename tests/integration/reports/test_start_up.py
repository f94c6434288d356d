"""What a new process loads and needs to write a report."""

import os
import subprocess
import sys

from tests.support.summaries import empty_summary, save_summary


def test_importing_reports_loads_no_plotting():
    code = "import sys, iobench.reports.markdown; print({'matplotlib', 'jinja2'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_html_needs_no_home_and_ignores_matplotlibrc(iobench, tmp_path):
    iobench.forked = False
    save_summary(tmp_path, empty_summary("run", "名前", "complete") | {"metrics": {"gpu.utilization": 0.75}})
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\nno.such.key: 1\n")
    kept = {key: value for key, value in os.environ.items() if not key.startswith(("XDG_", "MPL"))}
    outcome = iobench("report", ".", "--format", "html", env=kept | {"HOME": str(tmp_path / "matplotlibrc")})
    assert outcome.err == ""
    assert 'data-chart="gpu-time"' in outcome.out
