"""What the command line shows: results on standard output, all else on standard error."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import rich.progress
import typer
from rich.console import Console
from rich.table import Table

from skyloupe.core.answer import Answer
from skyloupe.core.progress import Listener, Progress, listening
from skyloupe.core.scene import Scene
from skyloupe.tools.scene.graph import lengths, tally

_EVIDENCE_SHOWN = 5


@contextmanager
def progress_bar() -> Iterator[Listener]:
    """Show the block's progress, on a terminal only."""
    console = Console(stderr=True)
    bar = rich.progress.Progress(
        rich.progress.SpinnerColumn(),
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    task, shown = bar.add_task("Starting", total=None), None

    def show(event: Progress) -> None:
        nonlocal task, shown
        if shown != (event.message, event.total):
            bar.remove_task(task)
            task, shown = (
                bar.add_task(event.message, total=event.total),
                (event.message, event.total),
            )
        bar.update(task, completed=event.done or 0)

    with bar, listening(show):
        yield show


def print_answer(answer: Answer, question: str | None = None) -> None:
    if question:
        typer.secho(question, fg="cyan")
    typer.secho(answer.text, bold=True)
    lines = [f"{answer.status.replace('_', ' ')}, confidence {answer.confidence:.2f}"]
    for number, evidence in enumerate(answer.evidence[:_EVIDENCE_SHOWN], 1):
        box = ", ".join(f"{edge:.0f}" for edge in evidence.box)
        lines.append(f"{number}. {evidence.label} ({evidence.score:.2f}) at [{box}]")
    if (more := len(answer.evidence) - _EVIDENCE_SHOWN) > 0:
        lines.append(f"and {more} more; --json lists them all")
    if answer.rows is not None:
        rows = [
            (str(r.id), "" if r.value is None else f"{r.value} {r.unit or ''}", r.status)
            for r in answer.rows
        ]
        _print_table(("id", "value", "status"), rows)
    if answer.reasoning:
        lines.append(f"Reasoning: {answer.reasoning}")
    for line in (*lines, *answer.notes):
        typer.secho(f"  {line}", dim=True)


def print_scene(scene: Scene) -> None:
    rows = []
    for label, total in scene.totals.items():
        members = [one for one in scene.objects if one.label == label]
        colours, cells = (
            Counter(str(one.colour) for one in members),
            Counter(o.cell for o in members),
        )
        count = f"{total}{'+' * (label in scene.partial)}"
        rows.append((label, count, lengths(members), tally(colours, 2), tally(cells, 2)))
    if rows:
        _print_table(("thing", "count", "length", "mostly", "mostly in"), rows)
    else:
        typer.echo("Found no objects.")
    if scene.cover:
        typer.echo(f"Ground: {', '.join(scene.cover)}.")
    partial = ["+ marks a count that was cut short; name that thing to have them all."]
    for line in (*scene.notes, *(partial if scene.partial else [])):
        typer.secho(line, dim=True)


def _print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = console.width if console.is_terminal else 200
    console.print(table)
