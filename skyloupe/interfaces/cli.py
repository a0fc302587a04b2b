"""The `skyloupe` command. Heavy imports wait until a command runs, so that help is instant."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from skyloupe.core.errors import SkyloupeError, one_line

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
library = typer.Typer(help="Teach Skyloupe things from example pictures.", no_args_is_help=True)
app.add_typer(library, name="library")


def _option(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


Home = Annotated[Path | None, _option("Where indexes and the library are kept.", metavar="FOLDER")]
Encoder = Annotated[str | None, _option("A transformers or open_clip model.", metavar="NAME")]
Checkpoint = Annotated[str | None, _option("Weights for an open_clip encoder.", metavar="FILE")]
Method = Annotated[
    str | None, _option("skyloupe (default), imagerag, aerorag or direct.", metavar="NAME")
]
Within = Annotated[
    str | None,
    _option("Only in these polygons: GeoJSON, GeoPackage or Shapefile.", metavar="AREAS"),
]
Exports = Annotated[
    list[Path] | None,
    _option(
        "Write .geojson, .gpkg, .csv, .coco.json or .json. Repeatable.",
        "--export",
        "-o",
        metavar="FILE",
    ),
]
Gsd = Annotated[float | None, _option("Metres a pixel, if not georeferenced.", metavar="METRES")]
Detector = Annotated[str | None, _option("A transformers detector to count with.", metavar="NAME")]
Others = Annotated[
    list[str] | None,
    _option("Any other setting, such as timeout=300. Repeatable.", "--set", metavar="NAME=VALUE"),
]


@app.command()
def ask(
    image: Annotated[Path, typer.Argument(help="A GeoTIFF, JPEG, PNG or other raster.")],
    questions: Annotated[list[str], typer.Argument(help="One or more questions, each in quotes.")],
    choice: Annotated[
        list[str] | None, _option("An answer to choose from. Repeatable.", "--choice", "-c")
    ] = None,
    json: Annotated[bool, _option("Print each answer as one line of JSON.", "--json")] = False,
    picture: Annotated[
        Path | None, _option("Save the overview and crops; numbered if several.", metavar="FILE")
    ] = None,
    exports: Exports = None,
    within: Within = None,
    each: Annotated[bool, _option("Answer for each polygon of --within.", "--each")] = False,
    gsd: Gsd = None,
    detector: Detector = None,
    method: Method = None,
    reasoning: Annotated[bool, _option("Have the model think in steps.", "--reasoning")] = False,
    base_url: Annotated[str | None, _option("An OpenAI-compatible server.", metavar="URL")] = None,
    model: Annotated[str | None, _option("The multimodal model.", metavar="NAME")] = None,
    text_model: Annotated[str | None, _option("Plans and words answers.", metavar="NAME")] = None,
    encoder: Encoder = None,
    checkpoint: Checkpoint = None,
    home: Home = None,
    others: Others = None,
) -> None:
    """Answer questions about an image, with boxes and coordinates as evidence."""
    from skyloupe.imagery.drawing import check_picture_path
    from skyloupe.interfaces.terminal import print_answer, progress_bar

    several = len(questions) > 1
    if several and questions[0].lower() in _FIRST_WORDS:
        raise typer.BadParameter("put each question in quotes.")
    if picture:
        check_picture_path(picture, image)
    numbers = range(1, len(questions) + 1) if several else [0]
    pictures = [picture and _numbered(picture, number) for number in numbers]
    files = [[_numbered(path, number) for path in exports or []] for number in numbers]
    for path in filter(None, pictures):
        check_picture_path(path, image)
    models = {"base_url": base_url, "model": model, "text_model": text_model}
    with _agent(
        others,
        method=method,
        reasoning=reasoning or None,
        encoder=encoder,
        checkpoint=checkpoint,
        home=home,
        gsd=gsd,
        detector=detector,
        **models,
    ) as agent:
        _check_exports(agent, image, [path for paths in files for path in paths], within)
        for question, saved, paths in zip(questions, pictures, files, strict=True):
            with progress_bar() as show:
                answer = agent.ask(
                    image, question, choice, within=within, each=each, on_progress=show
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
    image: Annotated[Path, typer.Argument(help="A GeoTIFF, JPEG, PNG or other raster.")],
    things: Annotated[
        list[str] | None,
        typer.Argument(help="What to detect; by default, what is most clearly there."),
    ] = None,
    json: Annotated[bool, _option("Print the scene graph as JSON.", "--json")] = False,
    picture: Annotated[Path | None, _option("Save the overview and crops.", metavar="FILE")] = None,
    exports: Exports = None,
    within: Within = None,
    gsd: Gsd = None,
    detector: Detector = None,
    encoder: Encoder = None,
    checkpoint: Checkpoint = None,
    home: Home = None,
    others: Others = None,
) -> None:
    """List the objects in an image: how many, how large, what colour and where."""
    from skyloupe.imagery.drawing import check_picture_path
    from skyloupe.interfaces.terminal import print_scene, progress_bar
    from skyloupe.tools.answering.inventory import list_contents

    if picture:
        check_picture_path(picture, image)
    models = {"detector": detector, "encoder": encoder, "checkpoint": checkpoint}
    with _agent(others, method="skyloupe", gsd=gsd, home=home, **models) as agent:
        _check_exports(agent, image, exports or [], within)
        with progress_bar() as show:
            found = agent.scene(image, things or [], within=within, on_progress=show)
        if json:
            typer.echo(found.model_dump_json())
        else:
            print_scene(found)
        if picture:
            agent.draw(image, image.name, list_contents(found), picture)
        for path in exports or []:
            agent.export(image, found, path)


@app.command()
def index(
    images: Annotated[list[Path], typer.Argument(help="The images to encode.")],
    full: Annotated[
        bool, _option("Also encode at full resolution: 4x the work.", "--full")
    ] = False,
    method: Method = None,
    encoder: Encoder = None,
    checkpoint: Checkpoint = None,
    home: Home = None,
    others: Others = None,
) -> None:
    """Encode images ahead of time, so that questions about them are quick."""
    from skyloupe.interfaces.terminal import progress_bar

    with _agent(others, method=method, encoder=encoder, checkpoint=checkpoint, home=home) as agent:
        for image in images:
            with progress_bar():
                path = agent.index(image, full)
            typer.echo(f"Indexed {image} ({path.stat().st_size / 1e6:.1f} MB).")


@library.command("add")
def library_add(
    sources: Annotated[
        list[Path],
        typer.Argument(help="A folder of class folders, or a CSV of image and caption columns."),
    ],
    label: Annotated[str | None, _option("File all the images under this name.")] = None,
    encoder: Encoder = None,
    checkpoint: Checkpoint = None,
    home: Home = None,
    others: Others = None,
) -> None:
    """Add labelled or captioned examples, for names that the encoder does not know."""
    from skyloupe.interfaces.terminal import progress_bar

    with _agent(others, encoder=encoder, checkpoint=checkpoint, home=home) as agent:
        for source in sources:
            with progress_bar():
                added = agent.add_examples(source, label)
            typer.echo(
                f"{source}: {added.new} examples added, {added.already_there} already there."
            )


@library.command("list")
def library_list(home: Home = None, others: Others = None) -> None:
    """Show the labels, and how many examples each has."""
    with _agent(others, home=home) as agent:
        labels, captions = (agent.toolkit.library.counts(kind) for kind in ("label", "caption"))
    for label, count in labels.items():
        typer.echo(f"{count:6}  {label}")
    typer.echo(f"{len(labels)} labels and {len(captions)} captions.")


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

    with _agent(others, home=home, library=folder / "library") as agent:
        run_demo(agent, folder)


@app.callback(invoke_without_command=True)
def _version(version: Annotated[bool, _option("Show the version.", "--version")] = False) -> None:
    if version:
        from importlib.metadata import version as installed

        typer.echo(f"skyloupe {installed('skyloupe')}")
        raise typer.Exit


def _numbered(path: Path, number: int) -> Path:
    stem, dot, ending = (
        path.name.partition(".") if path.suffix == ".json" else path.name.rpartition(".")
    )
    return path.with_name(f"{stem}-{number}{dot}{ending}") if number else path


def _check_exports(agent: "Agent", image: Path, paths: list[Path], within: str | None) -> None:
    from skyloupe.formats.areas import areas_file
    from skyloupe.formats.exports import check_export_path

    for path in paths:
        check_export_path(
            path, agent.toolkit.raster(image), [areas_file(within)[0]] if within else []
        )


@contextmanager
def _agent(others: list[str] | None, **flags: Any) -> Iterator["Agent"]:
    from skyloupe.agent.agent import Agent

    pairs = [other.partition("=") for other in others or []]
    if not all(equals for _, equals, _ in pairs):
        raise typer.BadParameter("--set takes NAME=VALUE.")
    settings = {name.strip().replace("-", "_"): value for name, _, value in pairs}
    with Agent(**settings | {k: v for k, v in flags.items() if v is not None}) as agent:
        yield agent


def main() -> None:
    # The model libraries' own bars and remarks would break up ours.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    try:
        app()
    except (SkyloupeError, OSError) as error:
        sys.exit(f"skyloupe: {one_line(error, limit=1000)}")
