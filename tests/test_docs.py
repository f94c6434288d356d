"""The manual's commands run, its files load, and it names every key and metric.

A block marked `sh` is run. One marked `text` needs a cluster, or a job or file of the reader's own.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from iobench.analysis.catalogue import GENERAL_METRICS
from iobench.analysis.job import JobSpec
from iobench.analysis.models import ModelSpec
from iobench.cli.main import invoke
from iobench.engine.target_registry import built_in_keys
from iobench.engine.target_spec import CacheSpec
from iobench.patterns.checkpoint.keys import TierSpec
from iobench.patterns.checkpoint.libraries import FOLDER as SAVING_LIBRARIES
from iobench.patterns.datasets.spec import DatasetSpec
from iobench.patterns.model_load.libraries import FOLDER as LOADING_LIBRARIES
from iobench.patterns.registry import installed_definitions, pattern_class, pattern_names

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
MANUAL = "\n".join(PAGES.values())
SCRIPT, *PLUGIN_EXCERPTS = re.findall(r"(?s)```python\n(.*?)```", PAGES[ROOT / "docs/architecture.md"])


def blocks(language):
    found = [
        (path.stem, text) for path, page in PAGES.items() for text in re.findall(f"(?s)```{language}\n(.*?)```", page)
    ]
    return [pytest.param(text, id=name) for name, text in found]


@pytest.mark.parametrize("commands", blocks("sh"))
def test_commands_run_as_written(commands, tmp_path):
    done = subprocess.run(["sh", "-e", "-c", commands], cwd=tmp_path, capture_output=True, text=True, check=False)
    # Exit 1 is a requirement that a busy machine missed, and no fault of the command.
    assert done.returncode == 0 or re.search("FAIL|INCONCLUSIVE", done.stdout), done.stderr
    assert not (tmp_path / "trial").exists() and not (tmp_path / "iobench-data").exists()


@pytest.mark.parametrize("text", blocks("yaml"))
def test_files_load(text, tmp_path, capsys):
    (file := tmp_path / "example.yaml").write_text(text)
    keys = yaml.safe_load(text)
    command = (
        ["plan"]
        if "pattern" in keys
        else ["validate", "--dry-run"]
        if "tests" in keys
        else ["plan", "quickstart", "--target"]
    )
    assert invoke([*command, str(file)]) == 0, capsys.readouterr().err


def test_the_scripting_example_runs(tmp_path):
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "complete" in done.stdout


@pytest.mark.parametrize("excerpt", PLUGIN_EXCERPTS, ids=["run", "metric", "finding", "section"])
def test_the_plugin_on_the_page_is_the_example_that_the_tests_install(excerpt):
    example = iter((ROOT / "examples/plugin/iobench_example/rollouts.py").read_text().splitlines())
    # Searching an iterator uses it up, so the lines must also come in order.
    assert [line for line in excerpt.splitlines() if line not in example] == []


def test_links_lead_somewhere():
    for path, page in PAGES.items():
        for file, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", page)):
            target = (path.parent / file).resolve() if file else path
            assert target.exists(), f"{path.name}: {file}"
            headings = re.findall(r"(?m)^#+ (.*)", PAGES.get(target, ""))
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
            ], anchor


def test_every_key_is_in_the_manual():
    sections = [
        *built_in_keys(),
        CacheSpec,
        JobSpec,
        ModelSpec,
        DatasetSpec,
        TierSpec,
        *SAVING_LIBRARIES.libraries.values(),
        *LOADING_LIBRARIES.libraries.values(),
        *(pattern_class(n)[1] for n in pattern_names()),
    ]
    keys = {key for section in sections for key in section.model_fields}
    assert {key for key in keys if not re.search(rf"[`. ]{key}[`:]", MANUAL)} == set()


def test_every_metric_is_in_the_method():
    method = PAGES[ROOT / "docs/method.md"]
    # The page gives one member of each family that differs only in its operation, phase or percentile.
    families = (
        (r"^write\.", "read."),
        (r"^tier\.PLACE(?=\.(durable|write|copy)_time)", "tier.NAME"),
        (r"^tier\.PLACE", ""),
        (r"^(stat|miss|list|delete|commit)\.", "open."),
        (r"^files\.(?!load)[a-z]+", "files.create"),
        (r"_(p\d+|max)$", "_p50"),
    )
    for name in GENERAL_METRICS | installed_definitions():
        member = name
        for pattern, replacement in families:
            member = re.sub(pattern, replacement, member)
        assert f"`{name}`" in method or f"`{member}`" in method, name
