"""Run methods over a question file, and print their figures side by side."""

import json
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Annotated, TypeVar

import typer
from rich.console import Console
from rich.progress import track
from rich.table import Table

from evals.datasets import (
    Case,
    FirstImages,
    Images,
    Kinds,
    Questions,
    official_results,
    read_cases,
    with_images,
)
from evals.scoring import Trial, calibration_error, figures, verdicts
from skyloupe import Agent
from skyloupe.imagery.drawing import draw_answer
from skyloupe.interfaces.options import given

T = TypeVar("T")


def run(agent: Agent, cases: list[Case]) -> Iterator[Trial]:
    method = agent.settings.method
    encoder = agent.toolkit.encoder if method != "direct" else None
    for case in tracked(cases, method):
        start, before = time.perf_counter(), encoder.passes if encoder else 0
        answer = agent.ask(case.image, case.question, case.choices)
        seconds, passes = time.perf_counter() - start, encoder.passes - before if encoder else 0
        yield Trial(case=case, method=method, answer=answer, seconds=seconds, passes=passes)


def tracked(items: Sequence[T], title: str) -> Iterable[T]:
    return track(items, title, console=Console(stderr=True), transient=True)


def print_table(
    parts: Mapping[str, Mapping[str, object]], across: bool = True, corner: str = ""
) -> None:
    """Each part is a column or, if not `across`, a row."""
    names = [*dict.fromkeys(name for part in parts.values() for name in part)]
    rows = [
        [corner, *names],
        *([title, *(str(p.get(n, "")) for n in names)] for title, p in parts.items()),
    ]
    heading, *body = zip(*rows, strict=True) if across else rows
    table = Table(*heading)
    for row in body:
        table.add_row(*row)
    Console(width=180, markup=False).print(table)


def print_figures(trials: dict[str, list[Trial]]) -> None:
    columns = {
        method: {
            **figures(done),
            "calibration error": f"{calibration_error(done):.2f}",
            "seconds, median": f"{median(t.seconds for t in done):.1f}",
            "seconds, total": f"{sum(t.seconds for t in done):.0f}",
            "encoder passes": sum(t.passes for t in done),
        }
        for method, done in trials.items()
    }
    print_table(columns, corner="figure (95% interval)")


def draw_failure(agent: Agent, trial: Trial, folder: Path) -> None:
    """Draw a wrong answer, with the true boxes in green."""
    case = trial.case
    if not all(verdicts(case, trial.answer).values()):
        folder.mkdir(parents=True, exist_ok=True)
        title = f"{case.question} [{case.kind}; expected {case.answer}]"
        picture = draw_answer(
            agent.toolkit.open(case.image).viewed, title, trial.answer, case.boxes
        )
        picture.save(folder / f"{trial.method}-{Path(case.id).name}.jpg")


def main(
    questions: Questions,
    method: Annotated[
        list[str] | None, typer.Option(help="Repeat to compare. Settings may follow: direct,a=1.")
    ] = None,
    kinds: Kinds = None,
    images: Images = None,
    first_images: FirstImages = None,
    failures: Annotated[Path | None, typer.Option(help="Draw wrong answers here.")] = None,
    answers: Annotated[Path | None, typer.Option(help="Append every answer to this file.")] = None,
    official: Annotated[
        Path | None, typer.Option(help="Write the last method's results for a benchmark's scorer.")
    ] = None,
) -> None:
    """Score methods on questions. Other settings come from SKYLOUPE_* variables."""
    if official and questions.suffix == ".jsonl":
        raise typer.BadParameter("--official is for MME-RealWorld's and VQAv2's files.")
    cases = with_images(read_cases(questions, images, kinds, first_images))
    cases.sort(key=lambda case: case.image)
    trials: dict[str, list[Trial]] = {name: [] for name in method or ["skyloupe"]}
    for name, done in trials.items():
        chosen, *others = name.split(",")
        with Agent(**given(others, method=chosen)) as agent:
            for trial in run(agent, cases):
                done.append(trial)
                if failures:
                    draw_failure(agent, trial, failures)
                if answers:
                    with answers.open("a", encoding="utf-8") as file:
                        print(trial.model_dump_json(), file=file)
    print_figures(trials)
    if official:
        results = official_results(questions, {trial.case.id: trial.answer for trial in done})
        official.write_text(json.dumps(results))


if __name__ == "__main__":
    typer.run(main)
