"""`skyloupe demo`: one question down each path of the graph."""

from pathlib import Path

import typer

from skyloupe.agent.agent import Agent
from skyloupe.imagery import sample
from skyloupe.interfaces.terminal import print_answer, progress_bar

_TAUGHT_NAME = "KX-7 marker"
_QUESTIONS = {
    "Fast path: the words find it.": "Where is the airplane?",
    "Slow path: a made-up name, known only from five examples.": f"Where is the {_TAUGHT_NAME}?",
    "Multimodal model: it sees the overview and the crop.": "What colour is the ship?",
    "Not there: it looks everywhere, and says so.": "Is there a stadium in the upper right?",
}


def run_demo(agent: Agent, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    scene, examples = folder / "scene.tif", folder / "examples"
    with progress_bar():
        sample.write_scene(scene)
        sample.write_examples(examples)
        agent.add_examples(examples, _TAUGHT_NAME)
    typer.echo(f"{scene} is a drawn scene, not a photograph: {sample.WIDTH} x {sample.HEIGHT} px.")
    for number, (title, question) in enumerate(_QUESTIONS.items(), 1):
        typer.echo(f"\n{title}")
        with progress_bar():
            answer = agent.ask(scene, question)
        print_answer(answer, question)
        picture = folder / f"answer-{number}.png"
        agent.draw(scene, question, answer, picture)
        typer.secho(f"  Route: {' > '.join(answer.route)}. Picture: {picture}", dim=True)
