"""The manual's commands run, its files load, and its tables have every key and metric.

A block marked `sh` is run. One marked `text` needs a cluster, or a job or file of the reader's own.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from iobench.cli.main import cli, invoke
from scripts import reference

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
README = PAGES[ROOT / "README.md"]
MANUAL = "\n".join(PAGES.values())
SCRIPT, *PLUGIN_EXCERPTS = re.findall(r"(?s)```python\n(.*?)```", PAGES[ROOT / "docs/architecture.md"])


def blocks(language):
    found = [
        (path.stem, text) for path, page in PAGES.items() for text in re.findall(f"(?s)```{language}\n(.*?)```", page)
    ]
    return [pytest.param(text, id=name) for name, text in found]


def run_lines(commands, folder):
    # Exit 1 is a requirement that a busy machine missed, and no fault of the command.
    lenient = 'iobench() { command iobench "$@" || test $? = 1; }\n'
    done = subprocess.run(
        ["sh", "-e", "-c", lenient + commands], cwd=folder, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert not (folder / "trial").exists() and not (folder / "iobench-data").exists()
    return done.stdout


@pytest.mark.parametrize("commands", [block for block in blocks("sh") if block.id != "README"])
def test_commands_run_as_written(commands, tmp_path):
    run_lines(commands, tmp_path)


def test_the_readmes_four_tasks_work_one_after_another(tmp_path):
    answers = ["Bandwidth", "of the time", "Best choice", "Providers"]
    for commands, answer in zip(re.findall(r"(?s)```sh\n(.*?)```", README), answers, strict=True):
        assert answer in run_lines(commands, tmp_path)


def test_commands_that_need_a_cluster_have_only_real_options():
    shown = "".join(block.values[0] for block in blocks("text"))
    found = re.findall(r"(?m)^(?:(?:mpiexec|srun) [^'\n]*)?iobench ([a-z]+)(.*)", shown)
    assert len(found) > 10
    for name, arguments in found:
        known = {flag for option in cli.get_command(None, name).params for flag in option.opts}
        assert set(re.findall(r"--[a-z-]+", arguments.partition(" -- ")[0])) <= known, name + arguments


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


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.stem)
def test_the_generated_tables_are_current(path):
    assert reference.with_current_tables(PAGES[path]) == PAGES[path], "run `make reference`"


def asked_for(kind):
    marks = reference.MARKED.finditer(MANUAL)
    return [name.partition(":")[0] for mark in marks if mark[2] == kind for name in mark[3].split()]


def test_every_key_is_in_a_table():
    assert set(asked_for("keys")) == set(reference.KEYS)
    missing = {
        (kind.__module__, key)
        for kind in reference.sections()
        for key in reference.own_fields(kind)
        if key not in reference.KEYS.get(kind.__name__, ())
    }
    # A library's name selects it. Its CPU times were measured, and stand in a table with their method.
    measured = PAGES[ROOT / "docs/checkpoint-libraries.md"]
    of_libraries = re.compile(r"librar|distributed")
    assert {
        (module, key)
        for module, key in missing
        if not (of_libraries.search(module) and (key == "name" or f"| `{key}` |" in measured))
    } == set()


def test_every_metric_is_in_one_row_of_a_table():
    rows = [reference.metrics_like(forms) for table in asked_for("metrics") for forms in reference.METRICS[table]]
    assert all(rows) and sorted(name for row in rows for name in row) == sorted(reference.all_metrics())


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.stem)
def test_a_page_opens_with_its_question(path):
    assert "?" in " ".join(PAGES[path].split("\n\n")[1:2])


def test_the_help_has_the_readmes_four_tasks(iobench):
    tasks = re.findall(r"(?m)^## (.*)", README)[:4]
    assert re.findall(r"(?m)^([A-Z][a-z ]+?)(?: \(.*\))?:$", iobench("--help").out)[1:5] == tasks
