"""What the command line shows: results on standard output, all else on standard error."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import rich.progress
import typer
from rich.console import Console
from rich.table import Table

from skyloupe.core.answer import Answer, Hits
from skyloupe.core.progress import Progress, listening
from skyloupe.core.scene import Scene
from skyloupe.imagery.info import ImageInfo
from skyloupe.tools.scene.graph import lengths, tally

_EVIDENCE_SHOWN = 5
_LONG_SECONDS = 30


@contextmanager
def progress_bar() -> Iterator[None]:
    """Show the block's progress: a bar on a terminal, and else a line now and then."""
    console = Console(stderr=True)
    bar = rich.progress.Progress(
        rich.progress.SpinnerColumn(),
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TextColumn("{task.fields[left]}"),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    steps: list[tuple[tuple[str, int | None], rich.progress.TaskID]] = []
    logged = time.monotonic()

    def show(event: Progress) -> None:
        nonlocal logged
        step, done, seconds = (event.message, event.total), event.done or 0, event.seconds_left or 0
        left = f"about {timedelta(seconds=round(seconds))} left" if seconds else ""
        tasks = {task.id: task for task in bar.tasks}
        # A long step stays in sight while shorter ones run within it.
        while steps and steps[-1][0] != step:
            within = tasks[steps[-1][1]]
            if within.fields["outer"] and not within.finished and step not in dict(steps):
                break
            bar.remove_task(steps.pop()[1])
        if step not in dict(steps):
            steps.append((step, bar.add_task(event.message, total=event.total, left="", outer=0)))
        is_long = seconds > _LONG_SECONDS
        bar.update(steps[-1][1], completed=done, left=left, outer=is_long)
        if is_long and not console.is_terminal and time.monotonic() - logged > _LONG_SECONDS:
            typer.echo(f"{event.message}: {done / (event.total or 1):.0%}, {left}", err=True)
            logged = time.monotonic()

    with bar, listening(show):
        yield


def print_info(info: ImageInfo) -> None:
    shown = "grey" if len(info.bands) == 1 else "red, green, blue"
    turned = f", after EXIF orientation {info.orientation}" * (info.orientation != 1)
    stretch = ", ".join(
        dict.fromkeys(f"{low:.5g} to {high:.5g}" for low, high in info.stretch or [])
    )
    rows = {
        "format": f"{info.format}, {info.band_count} x {info.dtype}",
        "size": f"{info.width:,} x {info.height:,} px{turned}",
        "bands": f"{','.join(map(str, info.bands))} as {shown}, {info.bands_reason}",
        "stretch": stretch + f", gamma {info.gamma:.2g}" * (info.gamma != 1) or "none",
        "nodata": ", ".join([f"{info.nodata_share:.1%}", *info.nodata_marks]),
        "placed by": info.georeference or "nothing",
        "centre": info.centre and "latitude {1:.5f}, longitude {0:.5f}".format(*info.centre),
        "pixel": info.pixel_size and "{:.3g} x {:.3g} m".format(*info.pixel_size),
        "sidecars": ", ".join(info.sidecars),
    }
    typer.secho(info.name, bold=True)
    for heading, text in rows.items():
        if text:
            typer.echo(f"  {heading:10} {text}")
    for note in info.notes:
        typer.secho(f"  {note}", dim=True)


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
    for line in (*lines, *answer.notes, f"Why: skyloupe trace {answer.trace}"):
        typer.secho(f"  {line}", dim=True)


def print_hits(found: Hits) -> None:
    rows = [
        (
            f"{one.score:.2f}{'' if one.fits else '?'}",
            one.image,
            str([*one.box.rounded()]),
            "{1:.5f}, {0:.5f}".format(*one.lonlat) if one.lonlat else "",
        )
        for one in found.hits
    ]
    if rows:
        _print_table(("score", "image", "box", "latitude, longitude"), rows)
    lines = [f"{'Searched' if rows else 'Found no match in'} {found.searched:,} indexed images."]
    if not all(one.fits for one in found.hits):
        lines.append("? marks one whose colour or surroundings were not confirmed.")
    if left := found.unindexed:
        lines.append(f"{len(left):,} more, such as {left[0]}, need `skyloupe index` first.")
    for line in (*lines, *found.notes):
        typer.secho(line, dim=True)


def print_scene(scene: Scene) -> None:
    rows = []
    for label, total in scene.totals.items():
        members = [one for one in scene.objects if one.label == label]
        colours = Counter(str(one.colour) for one in members)
        cells = Counter(o.cell for o in members)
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
