"""`skyloupe train` and `skyloupe models`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skyloupe.interfaces.options import (
    Bands,
    Gsd,
    Home,
    Images,
    Label,
    Others,
    given,
    open_agent,
    option,
)

if TYPE_CHECKING:
    from skyloupe.stores.trained import TrainedModel, TrainedModels

train = typer.Typer(help="Train a model on your own labels.", no_args_is_help=True)
models = typer.Typer(
    help="List, remove or share the models that you trained.", no_args_is_help=True
)

Labels = Annotated[
    Path, typer.Argument(help="A file of labels with its images beside it, or a folder.")
]
Name = Annotated[str | None, option("What to call the model.")]


@train.command()
def detector(
    labels: Labels,
    label: Label = None,
    images: Images = None,
    name: Name = None,
    gsd: Gsd = None,
    bands: Bands = None,
    home: Home = None,
    others: Others = None,
) -> None:
    """Train a detector from boxes, in at most ten minutes. Questions then use it by themselves."""
    from skyloupe.interfaces.terminal import progress_bar

    with (
        open_agent(others, resumes=False, gsd=gsd, bands=bands, home=home) as agent,
        progress_bar(),
    ):
        model = agent.train_detector(labels, label, images, name)
    _describe(model)
    typer.echo("Questions about these things now use it.")


@train.command()
def relations(
    labels: Labels,
    images: Images = None,
    name: Name = None,
    bands: Bands = None,
    home: Home = None,
    others: Others = None,
) -> None:
    """Train a relation network from scene graphs in Visual Genome's format."""
    from skyloupe.interfaces.terminal import progress_bar

    with open_agent(others, resumes=False, bands=bands, home=home) as agent, progress_bar():
        model = agent.train_relations(labels, images, name)
    _describe(model)
    typer.echo("Scene graphs of these things now have its relations too.")


@train.command()
def answerer(
    labels: Labels,
    objects: Annotated[int, typer.Option(min=1, help="How many objects to ask about.")] = 48,
    label: Label = None,
    images: Images = None,
    name: Name = None,
    model: Annotated[str | None, option("The SmolVLM model to start from.", metavar="NAME")] = None,
    bands: Bands = None,
    home: Home = None,
    others: Others = None,
) -> None:
    """Fine-tune the local multimodal model to use close views, on questions made from boxes."""
    from skyloupe.interfaces.terminal import progress_bar

    with (
        open_agent(others, resumes=False, model=model, bands=bands, home=home) as agent,
        progress_bar(),
    ):
        trained = agent.train_answerer(labels, label, images, name, objects)
    _describe(trained)
    typer.echo(f"To use it: skyloupe ask ... --set answerer={trained.name}")


@models.command("list")
def list_models(
    json: Annotated[bool, option("Print each as one line of JSON.", "--json")] = False,
    home: Home = None,
    others: Others = None,
) -> None:
    """Show each model, the newest first. Of two detectors of a thing, the newer is used."""
    found = _store(home, others).all()
    for model in found:
        typer.echo(model.model_dump_json()) if json else _describe(model)
    if not (found or json):
        typer.echo("There are none yet; see skyloupe train --help.")


@models.command()
def remove(name: str, home: Home = None, others: Others = None) -> None:
    """Delete a model."""
    _store(home, others).remove(name)
    typer.echo(f"Removed {name}.")


@models.command()
def export(name: str, file: Path, home: Home = None, others: Others = None) -> None:
    """Write a model to a safetensors file, to keep or to share."""
    _store(home, others).export(name, file)
    typer.echo(f"Wrote {file}.")


@models.command("import")
def import_file(file: Path, home: Home = None, others: Others = None) -> None:
    """Take in a model that was exported."""
    _describe(_store(home, others).add(file))


def _store(home: Path | None, others: list[str] | None) -> "TrainedModels":
    from skyloupe.core.settings import Settings
    from skyloupe.stores.trained import TrainedModels

    return TrainedModels(Settings.load(**given(others, home=home)))


def _describe(model: "TrainedModel") -> None:
    typer.secho(f"{model.name}: {model.kind}, from {model.examples:,} examples", bold=True)
    typer.echo(f"  knows     {', '.join([*model.predicates, *model.classes])}")
    figures = (
        f"{name} {value:.{0 if value > 1.5 else 2}f}" for name, value in model.accuracy.items()
    )
    typer.echo(f"  held out  {'; '.join(figures) or 'too few labels to tell its accuracy'}")
