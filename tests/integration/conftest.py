import pytest


@pytest.fixture(scope="module", autouse=True)
def _quick_workers(forked_workers):
    """A test of a worker's own start-up uses the `iobench` fixture, with `forked` off."""
