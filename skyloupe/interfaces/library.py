"""`skyloupe library`."""

from pathlib import Path
from typing import Annotated

import typer

from skyloupe.interfaces.options import (
    Bands,
    Checkpoint,
    Encoder,
    Home,
    Image,
    Images,
    Label,
    Others,
    open_agent,
    option,
)

library = typer.Typer(help="Teach Skyloupe things from example pictures.", no_args_is_help=True)
_ADDED = "{0}: {1.new} examples added, {1.already_there} already there."


@library.command()
def add(
    sources: Annotated[
        list[Path], typer.Argument(help="Class folders, captions, or labelled boxes.")
    ],
    label: Label = None,
    images: Images = None,
    bands: Bands = None,
    encoder: Encoder = None,
    checkpoint: Checkpoint = None,
    home: Home = None,
    others: Others = None,
) -> None:
    """Add examples, for names that the encoder does not know."""
    from skyloupe.interfaces.terminal import progress_bar

    with open_agent(
        others, bands=bands, encoder=encoder, checkpoint=checkpoint, home=home
    ) as agent:
        for source in sources:
            with progress_bar():
                added = agent.add_examples(source, label, images)
            typer.echo(_ADDED.format(source, added))


@library.command()
def mark(
    image: Image,
    box: Annotated[str, typer.Argument(help="x1,y1,x2,y2 in pixels, as an answer gives it.")],
    label: Annotated[str, typer.Argument(help="The thing's name.")],
    right: Annotated[bool, typer.Option("--right/--wrong", help="Whether the box shows it.")],
    bands: Bands = None,
    home: Home = None,
    others: Others = None,
) -> None:
    """Correct an answer: add an object that it missed, or rule out one that it found."""
    from skyloupe.interfaces.terminal import progress_bar

    with open_agent(others, bands=bands, home=home) as agent, progress_bar():
        agent.mark(image, box, label, right)
    typer.echo(f"Marked {'right' if right else 'wrong'}; the next answer will heed it.")


@library.command("list")
def list_labels(home: Home = None, others: Others = None) -> None:
    """Show the labels, and how many examples each has."""
    with open_agent(others, home=home) as agent:
        counts = agent.toolkit.library.counts
        labels, wrong, captions = counts("label"), counts("wrong"), counts("caption")
    for label in sorted(labels | wrong):
        marked = f" ({wrong[label]} marked wrong)" if label in wrong else ""
        typer.echo(f"{labels.get(label, 0):6}  {label}{marked}")
    typer.echo(f"{len(labels)} labels and {len(captions)} captions.")


@library.command()
def show(
    text: Annotated[str, typer.Argument(help="A label or a caption.")],
    picture: Annotated[
        Path | None, option("Save the first 100 as a sheet.", metavar="FILE")
    ] = None,
    home: Home = None,
    others: Others = None,
) -> None:
    """List the examples of a label: their ids, and the files that they came from."""
    from skyloupe.core.errors import InputError
    from skyloupe.imagery.drawing import draw_examples, save_picture

    with open_agent(others, home=home) as agent:
        if not (text.strip() and (examples := agent.toolkit.library.examples(text))):
            raise InputError(f"The library has no label or caption '{text}'.")
    for name, one in examples.items():
        typer.echo(f"{name}  {one.kind:7}  {one.source}")
    if picture:
        shown = [(name, one.jpeg, one.kind == "wrong") for name, one in examples.items()]
        save_picture(draw_examples(shown[:100]), picture, [])


@library.command()
def remove(
    names: Annotated[list[str], typer.Argument(help="Labels, captions, or the ids of examples.")],
    home: Home = None,
    others: Others = None,
) -> None:
    """Remove examples, and the marks that they came from."""
    with open_agent(others, home=home) as agent:
        for name in names:
            typer.echo(f"{name}: {agent.remove_examples(name)} examples removed.")


@library.command()
def export(file: Path, home: Home = None, others: Others = None) -> None:
    """Write the whole library to one file, to keep or to share."""
    with open_agent(others, home=home) as agent:
        agent.export_library(file)
    typer.echo(f"Wrote {file}.")


@library.command("import")
def import_file(
    file: Path,
    encoder: Encoder = None,
    checkpoint: Checkpoint = None,
    home: Home = None,
    others: Others = None,
) -> None:
    """Add what an exported library holds."""
    from skyloupe.interfaces.terminal import progress_bar

    with (
        open_agent(others, encoder=encoder, checkpoint=checkpoint, home=home) as agent,
        progress_bar(),
    ):
        added = agent.import_library(file)
    typer.echo(_ADDED.format(file, added))
