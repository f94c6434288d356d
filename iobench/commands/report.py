"""`iobench report`."""

from iobench.results.files.result import Result
from iobench.runner.output import files as output
from iobench.runner.output.reopening import analysed_again, open_result


def open_for_report(folder: str) -> tuple[Result, str | None]:
    """If its analysis had failed, its measurement is analysed first. The text then says what became of that."""
    analysed = analysed_again(folder)
    if analysed is None:
        return open_result(folder), None
    try:
        analysed.save()
        output.save_report(analysed)
    except OSError as error:
        return analysed, f"analysed the saved measurement, but cannot update {analysed.folder}: {error.strerror}"
    return analysed, f"analysed the saved measurement, and updated the summary and the report in {analysed.folder}"
