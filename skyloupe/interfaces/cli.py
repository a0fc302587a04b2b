"""The `skyloupe` command. Heavy imports wait until a command runs, so that help is instant."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from skyloupe.core.errors import SkyloupeError, one_line
from skyloupe.interfaces.cache import cache
from skyloupe.interfaces.chat import chat
from skyloupe.interfaces.collections import batch, index, search
from skyloupe.interfaces.library import library
from skyloupe.interfaces.options import (
    Bands,
    Checkpoint,
    Detector,
    Encoder,
    Exports,
    Gsd,
    Home,
    Image,
    Method,
    Others,
    Thread,
    Within,
    open_agent,
    option,
)
from skyloupe.interfaces.servers import mcp, serve
from skyloupe.interfaces.tracing import trace
from skyloupe.interfaces.training import models, train

if TYPE_CHECKING:
    from skyloupe.agent.agent import Agent

_FIRST_WORDS = "where what which how is are do does can find show count describe".split()

app = typer.Typer(
    help="Ask a question of a huge aerial, satellite or drone image; get an answer with evidence.",
    epilog='Try: skyloupe demo, or: skyloupe ask port.tif "Where is the ferry?"',
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(library, name="library")
app.add_typer(train, name="train")
app.add_typer(models, name="models")
app.add_typer(cache, name="cache")


@app.command()
def ask(
    image: Image,
    questions: Annotated[
        list[str] | None, typer.Argument(help="One or more questions, each in quotes.")
    ] = None,
    like: Annotated[
        str | None, option("Find more like this picture, or x1,y1,x2,y2.", metavar="CROP_OR_BOX")
    ] = None,
    choice: Annotated[
        list[str] | None, option("An answer to choose from. Repeatable.", "--choice", "-c")
    ] = None,
    json: Annotated[bool, option("Print each answer as one line of JSON.", "--json")] = False,
    picture: Annotated[
        Path | None, option("Save the overview and crops; numbered if several.", metavar="FILE")
    ] = None,
    exports: Exports = None,
    within: Within = None,
    each: Annotated[bool, option("Answer for each polygon of --within.", "--each")] = False,
    thread: Thread = None,
    gsd: Gsd = None,
    bands: Bands = None,
    detector: Detector = None,
    method: Method = None,
    reasoning: Annotated[bool, option("Have the model think in steps.", "--reasoning")] = False,
    base_url: Annotated[str | None, option("An OpenAI-compatible server.", metavar="URL")] = None,
    model: Annotated[str | None, option("The multimodal model.", metavar="NAME")] = None,
    text_model: Annotated[str | None, option("Plans and words answers.", metavar="NAME")] = None,
    encoder: Encoder = None,
    checkpoint: Checkpoint = None,
    home: Home = None,
    others: Others = None,
) -> None:
    """Answer questions about an image, with boxes and coordinates as evidence."""
    from skyloupe.interfaces.terminal import print_answer, progress_bar

    if not (questions or like):
        raise typer.BadParameter("give a question, or --like.")
    questions = questions or [""]
    several = len(questions) > 1
    if several and questions[0].lower() in _FIRST_WORDS:
        raise typer.BadParameter("put each question in quotes.")
    numbers = range(1, len(questions) + 1) if several else [0]
    pictures = [picture and _numbered(picture, number) for number in numbers]
    files = [[_numbered(path, number) for path in exports or []] for number in numbers]
    chosen: dict[str, Any] = {"base_url": base_url, "model": model, "text_model": text_model}
    with open_agent(
        others,
        method=method,
        reasoning=reasoning or None,
        encoder=encoder,
        checkpoint=checkpoint,
        home=home,
        gsd=gsd,
        bands=bands,
        detector=detector,
        **chosen,
    ) as agent:
        _check_outputs(agent, image, pictures, [path for paths in files for path in paths], within)
        for question, saved, paths in zip(questions, pictures, files, strict=True):
            with progress_bar():
                answer = agent.ask(
                    image, question, choice, within=within, each=each, like=like, thread=thread
                )
            if json:
                typer.echo(answer.model_dump_json())
            else:
                print_answer(answer, question if several else None)
            if saved:
                agent.draw(image, question, answer, saved)
            for path in paths:
                agent.export(image, answer, path)


@app.command()
def scene(
    image: Image,
    things: Annotated[
        list[str] | None,
        typer.Argument(help="What to detect; by default, what is most clearly there."),
    ] = None,
    json: Annotated[bool, option("Print the scene graph as JSON.", "--json")] = False,
    picture: Annotated[Path | None, option("Save the overview and crops.", metavar="FILE")] = None,
    exports: Exports = None,
    within: Within = None,
    gsd: Gsd = None,
    bands: Bands = None,
    detector: Detector = None,
    encoder: Encoder = None,
    checkpoint: Checkpoint = None,
    home: Home = None,
    others: Others = None,
) -> None:
    """List the objects in an image: how many, how large, what colour and where."""
    from skyloupe.interfaces.terminal import print_scene, progress_bar
    from skyloupe.tools.answering.inventory import list_contents

    chosen: dict[str, Any] = {"detector": detector, "encoder": encoder, "checkpoint": checkpoint}
    with open_agent(others, method="skyloupe", gsd=gsd, bands=bands, home=home, **chosen) as agent:
        _check_outputs(agent, image, [picture], exports or [], within)
        with progress_bar():
            found = agent.scene(image, things or [], within=within)
        if json:
            typer.echo(found.model_dump_json())
        else:
            print_scene(found)
        if picture:
            agent.draw(
                image, Path(agent.toolkit.raster(image).name).name, list_contents(found), picture
            )
        for path in exports or []:
            agent.export(image, found, path)


@app.command()
def info(
    image: Image,
    json: Annotated[bool, option("Print it as JSON.", "--json")] = False,
    picture: Annotated[Path | None, option("Save it as the models see it.", metavar="FILE")] = None,
    gsd: Gsd = None,
    bands: Bands = None,
    home: Home = None,
    others: Others = None,
) -> None:
    """Check that an image is whole, and show how it is read: bands, stretch, nodata and place."""
    from skyloupe.interfaces.terminal import print_info, progress_bar

    with open_agent(others, gsd=gsd, bands=bands, home=home) as agent, progress_bar():
        found = agent.info(image, picture)
    if json:
        typer.echo(found.model_dump_json())
    else:
        print_info(found)


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(help="Where to put the scene and pictures.")] = Path(
        "skyloupe-demo"
    ),
    home: Home = None,
    others: Others = None,
) -> None:
    """Draw a sample scene, and answer questions about it."""
    from skyloupe.interfaces.demo import run_demo

    with open_agent(others, home=home, library=folder / "library") as agent:
        run_demo(agent, folder)


for command in (chat, serve, mcp, trace, batch, index, search):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _version(version: Annotated[bool, option("Show the version.", "--version")] = False) -> None:
    if version:
        from importlib.metadata import version as installed

        typer.echo(f"skyloupe {installed('skyloupe')}")
        raise typer.Exit


def _numbered(path: Path, number: int) -> Path:
    stem, dot, ending = (
        path.name.partition(".") if path.suffix == ".json" else path.name.rpartition(".")
    )
    return path.with_name(f"{stem}-{number}{dot}{ending}") if number else path


def _check_outputs(
    agent: "Agent", image: str, pictures: list[Path | None], exports: list[Path], within: str | None
) -> None:
    from skyloupe.formats.exports import check_export_path
    from skyloupe.formats.features import split_layer
    from skyloupe.imagery.drawing import check_picture_path
    from skyloupe.interfaces.terminal import progress_bar

    if not (any(pictures) or exports):
        return
    with progress_bar():
        raster = agent.toolkit.open(image).viewed
    inputs = [*raster.inputs, *([split_layer(within)[0]] if within else [])]
    for picture in filter(None, pictures):
        check_picture_path(picture, inputs)
    for path in exports:
        check_export_path(path, raster, inputs)


def main() -> None:
    # The model libraries' own bars and remarks would break up ours.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("CPL_LOG", os.devnull)  # GDAL's decoding threads print errors too
    try:
        app()
    except (SkyloupeError, OSError) as error:
        sys.exit(f"skyloupe: {one_line(error, limit=1000)}")
