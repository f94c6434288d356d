"""`iobench convert`."""

import click

from iobench.cli import options
from iobench.commands.convert import convert
from iobench.commands.new_file import write_file


@click.command("convert")
@click.argument("words", metavar="FILE | -- COMMAND...", nargs=-1, required=True)
@options.gpus
@options.settings
@click.option("--out", metavar="FILE", help="A new file for the pattern. Default: standard output.")
def command(words: tuple[str, ...], gpus: str | None, settings: tuple[str, ...], out: str | None) -> None:
    """Write a DLIO workload, or a recipe of fio or warp, as a pattern. What does not carry over is in its comments.

    A command line follows `--`, as in `iobench convert -- fio --name=a --rw=randread --size=1g`. It is never run.
    """
    text, is_contract = convert(words, options.to_settings(settings, gpus))
    if out is None:
        click.echo(text, nl=False)
        return
    write_file(out, text)
    click.echo(f"Wrote {out}. Next: iobench {'validate --dry-run' if is_contract else 'plan'} {out}", err=True)
