"""A result as a script or a notebook gets it."""

import html
import os

from iobench.results.files import result as stored

# In pixels: the report's first screen. The rest scrolls.
_HEIGHT = 720


class Result(stored.Result):
    """A saved result. In a notebook it shows its report."""

    def __repr__(self) -> str:
        record = self.record
        return f"<iobench.Result: the {record.kind} {record.name!r}, {record.status}, in {self.folder}>"

    def _repr_html_(self) -> str:
        # They are slow to import, which a script need not wait for.
        from iobench.reports import render
        from iobench.runner.output.reopening import open_result

        page = html.escape(render(open_result(self), "html"))
        # In a frame, its styles stay out of the notebook's.
        return (
            f'<iframe sandbox title="iobench" srcdoc="{page}" style="width:100%;height:{_HEIGHT}px;border:0"></iframe>'
        )


def load_result(folder: str | os.PathLike[str]) -> Result:
    return Result(**vars(stored.load_result(folder)))
