"""The loop that drives every series."""

import pytest

from iobench.base.errors import RunError
from iobench.runner.event_loop import in_session
from iobench.runner.series.driver import Series, Step, drive


class Scripted(Series):
    """A step's name is its folder's first letter. One whose folder ends in ! fails."""

    def __init__(self, *folders):
        self._folders, self.events = folders, []

    def steps(self):
        for folder in self._folders:
            if folder == "broken":
                raise RunError("there is no next step")
            yield Step(folder[0], "", folder, None)

    async def run(self, session, step):
        self.events.append(step.folder)
        if step.folder.endswith("!"):
            raise RunError("the disk is full")

    def save(self, session):
        self.events.append("save")


def driven(series, keep_going=False):
    async def work(session):
        await drive(session, series, keep_going)
        return session.hosts.reason and str(session.hosts.reason)

    return in_session(work), " ".join(series.events), series.has_ended


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (["a", "b"], (None, "a save b save", True)),
        ([], (None, "", True)),
        (["a", "b!", "c"], ("the disk is full", "a save b! save", False)),
        (["a", "broken", "c"], ("there is no next step", "a save", False)),
    ],
)
def test_it_saves_after_each_step_and_stops_at_a_failure(folders, expected):
    assert driven(Scripted(*folders)) == expected


def test_keep_going_leaves_out_only_the_repeats_of_what_failed():
    found = driven(Scripted("a1!", "a2", "b1", "b2"), keep_going=True)
    assert found == ("1 test failed to run.\n  a: the disk is full.", "a1! save b1 save b2 save", True)
