"""Run methods over a question file, and print their figures side by side."""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import track
from rich.table import Table

from evals.scoring import Case, Trial, calibration_error, figures, read_cases, verdicts
from skyloupe import Agent
from skyloupe.imagery.drawing import draw_answer


def run(agent: Agent, cases: list[Case]) -> Iterator[Trial]:
    method = agent.settings.method
    encoder = agent.toolkit.encoder if method != "direct" else None
    for case in track(cases, method, console=Console(stderr=True), transient=True):
        start, before = time.perf_counter(), encoder.passes if encoder else 0
        answer = agent.ask(case.image, case.question, case.choices)
        seconds, passes = time.perf_counter() - start, encoder.passes - before if encoder else 0
        yield Trial(case=case, method=method, answer=answer, seconds=seconds, passes=passes)


def print_figures(trials: dict[str, list[Trial]]) -> None:
    columns = [
        {name: str(figure) for name, figure in figures(done).items()}
        | {
            "calibration error": f"{calibration_error(done):.2f}",
            "seconds, median": f"{median(t.seconds for t in done):.1f}",
            "seconds, total": f"{sum(t.seconds for t in done):.0f}",
            "encoder passes": str(sum(t.passes for t in done)),
        }
        for done in trials.values()
    ]
    table = Table("figure (95% interval)", *trials)
    for name in columns[0]:
        table.add_row(name, *(column[name] for column in columns))
    Console(width=140).print(table)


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
    questions: Annotated[Path, typer.Argument(help="One JSON object a line.")],
    method: Annotated[list[str] | None, typer.Option(help="Repeat to compare methods.")] = None,
    kind: Annotated[list[str] | None, typer.Option(help="Only these kinds of question.")] = None,
    images: Annotated[Path | None, typer.Option(help="The folder of the images.")] = None,
    first_images: Annotated[int | None, typer.Option(help="Only the first N images.")] = None,
    failures: Annotated[Path | None, typer.Option(help="Draw wrong answers here.")] = None,
    answers: Annotated[Path | None, typer.Option(help="Append every answer to this file.")] = None,
) -> None:
    """Score methods on questions. Other settings come from SKYLOUPE_* variables."""
    cases = [case for case in read_cases(questions, images) if not kind or case.kind in kind]
    kept = list(dict.fromkeys(case.image for case in cases))[:first_images]
    if not (cases := [case for case in cases if case.image in kept]):
        raise typer.BadParameter("no question is left to ask.")
    trials: dict[str, list[Trial]] = {name: [] for name in method or ["skyloupe"]}
    for name, done in trials.items():
        with Agent(method=name) as agent:
            for trial in run(agent, cases):
                done.append(trial)
                if failures:
                    draw_failure(agent, trial, failures)
                if answers:
                    with answers.open("a", encoding="utf-8") as file:
                        print(trial.model_dump_json(), file=file)
    print_figures(trials)


if __name__ == "__main__":
    typer.run(main)
