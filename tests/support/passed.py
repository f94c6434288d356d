"""`--passed=FILE` lets a run with everything installed take over from a run in a new clone.

The file lists the tests that passed, not those that were skipped, so a test that one run never saw is still run.
"""

from pathlib import Path


def pytest_addoption(parser):
    parser.addoption(
        "--passed", type=Path, metavar="FILE", help="leave out the tests that FILE lists, and add those that pass"
    )


def pytest_collection_modifyitems(config, items):
    file = config.getoption("passed")
    if file and file.exists():
        passed = set(file.read_text().splitlines())
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in passed])
        items[:] = [item for item in items if item.nodeid not in passed]


def pytest_terminal_summary(config, terminalreporter):
    if file := config.getoption("passed"):
        with file.open("a") as listing:
            listing.writelines(f"{report.nodeid}\n" for report in terminalreporter.getreports("passed"))
