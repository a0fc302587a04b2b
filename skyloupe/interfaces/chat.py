"""`skyloupe chat`."""

import sys
import uuid
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skyloupe.core.errors import InputError, SkyloupeError
from skyloupe.interfaces.options import Bands, Gsd, Home, Others, Thread, open_agent, option

if TYPE_CHECKING:
    from skyloupe.agent.agent import Agent

_HELP = """Ask a question, then follow it up: "only the white ones", "what is next to it?".
/why explains the answer, /save FILE writes it (.png, .geojson, .gpkg, .csv), and /quit ends."""
_LISTED = 30


def chat(
    image: Annotated[
        str | None, typer.Argument(help="A raster or URL; by default, that of --thread.")
    ] = None,
    thread: Thread = None,
    listing: Annotated[bool, option("List the latest conversations.", "--list")] = False,
    forget: Annotated[str | None, option("Delete a conversation.", metavar="NAME")] = None,
    gsd: Gsd = None,
    bands: Bands = None,
    home: Home = None,
    others: Others = None,
) -> None:
    """Talk about an image, with follow-up questions. The conversation is kept."""
    from skyloupe.interfaces.terminal import progress_bar

    with open_agent(others, gsd=gsd, bands=bands, home=home) as agent:
        if forget:
            if not agent.history(forget):
                raise InputError(f"There is no conversation called '{forget}'.")
            return agent.forget(forget)
        if listing:
            for name, turn in agent.run.threads.latest(_LISTED).items():
                when = f"{turn.time.astimezone():%Y-%m-%d %H:%M}"
                typer.echo(f"{name}  {when}  {Path(turn.image).name}  {turn.question}")
            return
        earlier = agent.history(thread) if thread else []
        if not (image := image or (earlier[-1].image if earlier else None)):
            raise typer.BadParameter("give an image, or the --thread of a conversation in --list.")
        with progress_bar():
            agent.toolkit.open(image)
        for turn in earlier:
            typer.secho(f"> {turn.question}\n{turn.answer.text}", dim=True)
        thread = thread or uuid.uuid4().hex[:6]
        typer.secho(f"{_HELP}\nTo come back: skyloupe chat --thread {thread}", dim=True, err=True)
        _converse(agent, image, thread)


def _converse(agent: "Agent", image: str, thread: str) -> None:
    with suppress(ImportError):
        import readline  # noqa: F401, as it gives `input` editing and history

    while True:
        try:
            line = input("\n> " if sys.stdin.isatty() else "").strip()
        except (EOFError, KeyboardInterrupt):
            return
        if line.lower().lstrip("/") in ("quit", "exit"):
            return
        try:
            _obey(agent, image, thread, line)
        except SkyloupeError as error:
            typer.echo(f"skyloupe: {error}", err=True)
        except KeyboardInterrupt:
            typer.echo("Stopped. The same question will go on from here.", err=True)


def _obey(agent: "Agent", image: str, thread: str, line: str) -> None:
    from skyloupe.imagery.drawing import PICTURE_SUFFIXES
    from skyloupe.interfaces.terminal import print_answer, progress_bar
    from skyloupe.interfaces.tracing import print_trace

    command, _, argument = line.partition(" ")
    if not line.startswith("/"):
        if line:
            with progress_bar():
                answer = agent.ask(image, line, thread=thread)
            print_answer(answer, None if sys.stdin.isatty() else line)
    elif command != "/why" and not (command == "/save" and argument):
        typer.echo(_HELP, err=True)
    elif not (turns := agent.run.threads.turns(thread, last=1)):
        raise InputError("Ask a question first.")
    elif command == "/why":
        print_trace(agent.trace(turns[0].run))
    else:
        path = Path(argument.strip(" '\""))
        if path.suffix.lower() in PICTURE_SUFFIXES:
            agent.draw(image, turns[0].question, turns[0].answer, path)
        else:
            agent.export(image, turns[0].answer, path)
        typer.echo(f"Wrote {path}.", err=True)
