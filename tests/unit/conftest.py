"""A unit test starts no process and no server. Nor do its fixtures, whatever their scope."""

import contextlib

# On a new account, importing it runs fc-list.
import matplotlib.font_manager  # noqa: F401
import pytest

_FORBIDDEN = ("subprocess.Popen.__init__", "os.fork", "os.posix_spawn", "os.system", "socket.socket.listen")


@contextlib.contextmanager
def _guarded():
    with pytest.MonkeyPatch.context() as patch:
        for name in _FORBIDDEN:
            patch.setattr(name, lambda *_, name=name, **__: pytest.fail(f"{name} belongs in tests/integration"))
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    with _guarded():
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with _guarded():
        return (yield)
