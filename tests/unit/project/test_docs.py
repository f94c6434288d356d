"""The manual's files load, its links lead somewhere, and its tables have every key and metric."""

import re

import pytest
import yaml

from iobench.cli.main import cli, invoke
from scripts import reference
from tests.support.manual import GUIDES, PAGES, PLUGIN_EXCERPT, blocks
from tests.support.paths import ROOT

MANUAL = "\n".join(PAGES.values())


def test_commands_that_need_a_cluster_have_only_real_options():
    shown = "".join(block.values[0] for block in blocks("text"))
    found = re.findall(r"(?m)^(?:(?:mpiexec|srun|torchrun) [^'\n]*)?iobench ([a-z]+)(.*)", shown)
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


def test_the_plugin_on_the_page_is_the_example_that_the_tests_install():
    example = iter((ROOT / "examples/plugin/iobench_example/rollouts.py").read_text().splitlines())
    # Searching an iterator uses it up, so the lines must also come in order.
    assert [line for line in PLUGIN_EXCERPT.splitlines() if line not in example] == []


def test_links_lead_somewhere():
    others = {path: path.read_text() for path in (ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md")}
    for path, page in (PAGES | others).items():
        for file, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", page)):
            target = (path.parent / file).resolve() if file else path
            assert target.exists(), f"{path.name}: {file}"
            headings = re.findall(r"(?m)^#+ (.*)", PAGES.get(target, ""))
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
            ], f"{path.name}: {file}#{anchor}"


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
    measured = PAGES[ROOT / "docs/method/job-model.md"]
    of_libraries = re.compile(r"librar|distributed")
    assert {
        (module, key)
        for module, key in missing
        if not (of_libraries.search(module) and (key == "name" or f"| `{key}` |" in measured))
    } == set()


def test_every_metric_is_in_one_row_of_a_table():
    rows = [reference.metrics_like(forms) for table in asked_for("metrics") for forms in reference.METRICS[table]]
    assert all(rows) and sorted(name for row in rows for name in row) == sorted(reference.all_metrics())


def test_every_finding_is_in_a_table():
    assert set(asked_for("findings")) == set(reference.FINDINGS)
    assert sorted(name for group in reference.FINDINGS.values() for name in group) == sorted(reference.all_findings())


@pytest.mark.parametrize("name", GUIDES)
def test_a_guide_opens_with_its_question_and_the_readme_points_to_it(name):
    assert "?" in GUIDES[name].split("\n\n")[1]
    assert f"(docs/guides/{name}.md)" in PAGES[ROOT / "README.md"]


def test_only_guides_have_commands_that_claim_to_run():
    assert {block.id for block in blocks("sh")} == set(GUIDES)


def test_a_buyer_can_finish_the_manual():
    assert len(" ".join(GUIDES.values()).split()) <= 10_000
    assert len(MANUAL.split()) <= 40_000


def test_the_help_groups_the_commands_by_the_guides_tasks(capsys):
    invoke(["--help"])
    *tasks, _ = re.findall(r"(?m)^([A-Z][a-z ]+):$", capsys.readouterr().out)[1:]
    assert len(tasks) > 4 and set(tasks) <= {page.partition("\n")[0].removeprefix("# ") for page in GUIDES.values()}
