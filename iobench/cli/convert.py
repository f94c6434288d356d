"""`iobench convert`."""

from pathlib import Path

import click

from iobench.base.errors import InputError
from iobench.cli import options
from iobench.cli.new_file import write_file
from iobench.config.dlio.export import pattern_text
from iobench.config.dlio.workload import is_dlio


@click.command("convert")
@click.argument("file")
@options.gpus
@options.settings
@click.option("--out", metavar="FILE", help="A new file for the pattern. Default: standard output.")
def command(file: str, gpus: str | None, settings: tuple[str, ...], out: str | None) -> None:
    """Write the DLIO workload FILE as a pattern, with what does not carry over as comments."""
    source = options.pattern_source(file, None, gpus, settings)
    if not is_dlio(source.document.data):
        raise InputError(f"{file} is no DLIO workload; give a file with keys such as `workflow` and `reader`")
    if any(setting.may_hold_target for setting in source.settings):
        raise InputError("--set: a target may hold secrets, so convert writes none; give --target to `iobench run`")
    source.build()
    text = pattern_text(source.written_out().data, Path(source.document.name).name, source.notes)
    if out is None:
        click.echo(text, nl=False)
        return
    write_file(out, text)
    click.echo(f"Wrote {out}. Next: iobench plan {out}", err=True)
