"""`skyloupe cache`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skyloupe.interfaces.options import (
    Home,
    Others,
    given,
    option,
)

if TYPE_CHECKING:
    from skyloupe.stores.cache import Cache

cache = typer.Typer(help="List or prune what is kept of images, which can all be made again.")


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
