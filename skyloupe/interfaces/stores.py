"""`skyloupe library` and `skyloupe cache`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skyloupe.interfaces.options import (
    Bands,
    Checkpoint,
    Encoder,
    Home,
    Others,
    given,
    open_agent,
    option,
)

if TYPE_CHECKING:
    from skyloupe.stores.cache import Cache

library = typer.Typer(help="Teach Skyloupe things from example pictures.", no_args_is_help=True)
cache = typer.Typer(help="List or prune what is kept of images, which can all be made again.")


@library.command("add")
def library_add(
    sources: Annotated[
        list[Path],
        typer.Argument(help="A folder of class folders, or a CSV of image and caption columns."),
    ],
    label: Annotated[str | None, option("File all the images under this name.")] = None,
    bands: Bands = None,
    encoder: Encoder = None,
    checkpoint: Checkpoint = None,
    home: Home = None,
    others: Others = None,
) -> None:
    """Add labelled or captioned examples, for names that the encoder does not know."""
    from skyloupe.interfaces.terminal import progress_bar

    with open_agent(
        others, bands=bands, encoder=encoder, checkpoint=checkpoint, home=home
    ) as agent:
        for source in sources:
            with progress_bar():
                added = agent.add_examples(source, label)
            typer.echo(
                f"{source}: {added.new} examples added, {added.already_there} already there."
            )


@library.command("list")
def library_list(home: Home = None, others: Others = None) -> None:
    """Show the labels, and how many examples each has."""
    with open_agent(others, home=home) as agent:
        labels, captions = (agent.toolkit.library.counts(kind) for kind in ("label", "caption"))
    for label, count in labels.items():
        typer.echo(f"{count:6}  {label}")
    typer.echo(f"{len(labels)} labels and {len(captions)} captions.")


@cache.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, home: Home = None, others: Others = None) -> None:
    if not context.invoked_subcommand:
        cache_list(False, home, others)
    elif home or others:
        raise typer.BadParameter(f"put the options after '{context.invoked_subcommand}'.")


@cache.command("list")
def cache_list(
    json: Annotated[bool, option("Print each entry as one line of JSON.", "--json")] = False,
    home: Home = None,
    others: Others = None,
) -> None:
    """Show what each image takes, the most recently used first."""
    from rich.filesize import decimal

    opened = _cache(home, others)
    entries = opened.entries()
    for one in entries:
        line = f"{decimal(one.bytes):>10}  {one.used:%Y-%m-%d %H:%M}  {one.name}"
        typer.echo(one.model_dump_json() if json else line + " (in use)" * one.in_use)
    if not json:
        total = decimal(sum(one.bytes for one in entries))
        typer.echo(f"{total} in {opened.folder}. Images are kept up to {decimal(opened.cap)}.")


@cache.command("prune")
def cache_prune(
    keep_gb: Annotated[
        float, typer.Option(min=0, help="Keep this much of the most recently used images.")
    ] = 0,
    models: Annotated[bool, option("Also delete the converted models.", "--models")] = False,
    home: Home = None,
    others: Others = None,
) -> None:
    """Delete what is kept of images. The library is never touched, nor anything in use."""
    from rich.filesize import decimal

    opened = _cache(home, others)
    gone = opened.prune(keep_gb * 1e9, models)
    left = sum(one.bytes for one in opened.entries())
    typer.echo(f"Freed {decimal(sum(one.bytes for one in gone))}; {decimal(left)} is left.")


def _cache(home: Path | None, others: list[str] | None) -> "Cache":
    from skyloupe.core.settings import Settings
    from skyloupe.stores.cache import Cache

    return Cache(Settings.load(**given(others, home=home)))
