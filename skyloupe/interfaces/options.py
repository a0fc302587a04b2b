"""The options that commands share, and the agent that they describe."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from skyloupe.agent.agent import Agent


def option(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


Home = Annotated[Path | None, option("Where indexes and the library are kept.", metavar="FOLDER")]
Encoder = Annotated[str | None, option("A transformers or open_clip model.", metavar="NAME")]
Checkpoint = Annotated[str | None, option("Weights for an open_clip encoder.", metavar="FILE")]
Method = Annotated[
    str | None, option("skyloupe (default), imagerag, aerorag or direct.", metavar="NAME")
]
Within = Annotated[
    str | None,
    option("Only in these polygons: GeoJSON, GeoPackage or Shapefile.", metavar="AREAS"),
]
Exports = Annotated[
    list[Path] | None,
    option(
        "Write .geojson, .gpkg, .csv, .coco.json or .json. Repeatable.",
        "--export",
        "-o",
        metavar="FILE",
    ),
]
Gsd = Annotated[float | None, option("Metres a pixel, if not georeferenced.", metavar="METRES")]
Detector = Annotated[str | None, option("A transformers detector to count with.", metavar="NAME")]
Others = Annotated[
    list[str] | None,
    option("Any other setting, such as timeout=300. Repeatable.", "--set", metavar="NAME=VALUE"),
]
Thread = Annotated[str | None, option("Begin or go on with this conversation.", metavar="NAME")]
Label = Annotated[str | None, option("Call everything that is labelled by this name.")]
Images = Annotated[
    Path | None, option("Their folder or raster, if not beside the labels.", metavar="PATH")
]
Image = Annotated[str, typer.Argument(help="A GeoTIFF, JPEG 2000, JPEG or other raster, or a URL.")]
Bands = Annotated[
    str | None, option("Red, green and blue, as 3,2,1; or one band.", metavar="N,N,N")
]


@contextmanager
def open_agent(others: list[str] | None, resumes: bool = True, **flags: Any) -> Iterator["Agent"]:
    from skyloupe.agent.agent import Agent

    with Agent(**given(others, **flags)) as agent:
        try:
            yield agent
        except KeyboardInterrupt:
            then = "The same command will go on from here" if resumes else "Nothing was saved"
            typer.echo(f"skyloupe: stopped. {then}.", err=True)
            raise


def given(others: list[str] | None, **flags: Any) -> dict[str, Any]:
    """The settings that `--set` and the flags give."""
    pairs = [other.partition("=") for other in others or []]
    if not all(equals for _, equals, _ in pairs):
        raise typer.BadParameter("--set takes NAME=VALUE.")
    settings = {name.strip().replace("-", "_"): value for name, _, value in pairs}
    return settings | {name: value for name, value in flags.items() if value is not None}
