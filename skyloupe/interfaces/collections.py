"""`skyloupe batch`, `index` and `search`: the commands for many images."""

from pathlib import Path
from typing import Annotated

import typer

from skyloupe.core.errors import ImageError
from skyloupe.interfaces.options import (
    Bands,
    Checkpoint,
    Encoder,
    Gsd,
    Home,
    Method,
    Others,
    open_agent,
    option,
)

_SOURCES = "Images, URLs, folders, globs, or a .txt with one a line."
Sources = Annotated[list[str], typer.Argument(help=_SOURCES)]


def batch(
    questions: Annotated[Path, typer.Argument(help="A question a line, or .csv or .jsonl.")],
    out: Annotated[Path, option("A .jsonl, .csv or .gpkg.", "--out", "-o", metavar="FILE")],
    images: Annotated[list[str] | None, typer.Argument(help=_SOURCES)] = None,
    ray: Annotated[
        str | None, option("A Ray cluster: HOST:PORT, auto or local.", metavar="ADDRESS")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="With --ray; by default one a GPU, or else a node.")
    ] = None,
    gsd: Gsd = None,
    bands: Bands = None,
    method: Method = None,
    home: Home = None,
    others: Others = None,
) -> None:
    """Ask a file of questions of many images. Run it again to resume."""
    from skyloupe.interfaces.terminal import progress_bar

    if workers and not ray:
        raise typer.BadParameter("--workers needs --ray; try --ray local.")
    with (
        open_agent(others, gsd=gsd, bands=bands, method=method, home=home) as agent,
        progress_bar(),
    ):
        done = agent.batch(questions, images or [], out, ray=ray, workers=workers)
    typer.echo(
        f"Wrote {out}. Rows: {done.rows:,}; errors: {done.errors:,};"
        f" from an earlier run: {done.resumed:,}.",
        err=True,
    )


def index(
    images: Sources,
    full: Annotated[bool, option("Also encode at full resolution: 4x the work.", "--full")] = False,
    bands: Bands = None,
    method: Method = None,
    encoder: Encoder = None,
    checkpoint: Checkpoint = None,
    home: Home = None,
    others: Others = None,
) -> None:
    """Encode images ahead of time, so that questions are quick and `search` covers them."""
    from skyloupe.formats.questions import find_images
    from skyloupe.imagery.files import public_name
    from skyloupe.interfaces.terminal import progress_bar

    failed = False
    with open_agent(
        others, bands=bands, method=method, encoder=encoder, checkpoint=checkpoint, home=home
    ) as agent:
        for image in find_images(images):
            try:
                with progress_bar():
                    path = agent.index(image, full)
                typer.echo(f"Indexed {public_name(image)} ({path.stat().st_size / 1e6:.1f} MB).")
            except ImageError as error:
                typer.echo(f"skyloupe: {error}", err=True)
                failed = True
    raise typer.Exit(failed)


def search(
    thing: Annotated[str, typer.Argument(help='Such as "a ferry at a pier".')],
    images: Sources,
    top: Annotated[int, typer.Option(help="The most places to give.")] = 5,
    json: Annotated[bool, option("Print the result as JSON.", "--json")] = False,
    picture: Annotated[Path | None, option("Save a crop of each.", metavar="FILE")] = None,
    bands: Bands = None,
    home: Home = None,
    others: Others = None,
) -> None:
    """Rank the places that show a thing, across all the images that are indexed."""
    from skyloupe.formats.questions import find_images
    from skyloupe.imagery.drawing import check_picture_path, draw_hits, save_picture
    from skyloupe.interfaces.terminal import print_hits, progress_bar

    if picture:
        check_picture_path(picture, map(Path, find_images(images)))
    with open_agent(others, bands=bands, home=home) as agent:
        with progress_bar():
            found = agent.search(thing, images, top)
        if json:
            typer.echo(found.model_dump_json())
        else:
            print_hits(found)
        if picture and found.hits:
            sheet = draw_hits((agent.toolkit.open(one.image).viewed, one) for one in found.hits)
            save_picture(sheet, picture, agent.toolkit.inputs)
