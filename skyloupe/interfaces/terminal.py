"""What the command line shows: results on standard output, all else on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager

import rich.progress
import typer
from rich.console import Console

from skyloupe.core.answer import Answer
from skyloupe.core.progress import Listener, Progress, listening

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
    if answer.reasoning:
        lines.append(f"Reasoning: {answer.reasoning}")
    for line in (*lines, *answer.notes):
        typer.secho(f"  {line}", dim=True)
