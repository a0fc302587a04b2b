"""What Skyloupe learns from labels: trained detectors and relations, examples, and the library."""

import sqlite3
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import typer
from PIL import Image

from evals import pipes
from evals.datasets import Case
from evals.scoring import Trial, figures
from skyloupe import Agent, Answer
from skyloupe.core.findings import Census, Finding
from skyloupe.core.plan import Target
from skyloupe.formats.labels.reader import read_labels
from skyloupe.formats.labels.records import LabelledImage
from skyloupe.imagery.examples import example_jpeg
from skyloupe.imagery.raster import Raster
from skyloupe.tools.library_lookup import library_lookup, proxy_vector
from skyloupe.tools.scene.graph import build_scene
from skyloupe.tools.scene.learned import add_learned_relations
from skyloupe.training.detector import train_detector

app = typer.Typer(add_completion=False)


@app.command()
def detector(
    train: Path,
    test: Annotated[Path | None, typer.Argument(help="By default, every fourth image.")] = None,
    boxes: Annotated[list[int] | None, typer.Option(help="Train on only so many.")] = None,
    resized: Annotated[list[float] | None, typer.Option(help="Also test at this scale.")] = None,
    keep: Annotated[Path | None, typer.Option(help="A home to keep the model in.")] = None,
) -> None:
    """Train a detector, and count each of its classes in each test image."""
    labelled = read_labels(train)
    unseen = read_labels(test) if test else labelled[3::4]
    labelled = [image for image in labelled if image not in unseen]
    for count in boxes or [0]:
        with TemporaryDirectory() as scratch, Agent(home=keep or scratch) as agent:
            chosen = _first_boxes(labelled, count, Path(scratch)) if count else labelled
            start = time.perf_counter()
            model = agent.toolkit.trained.save(*train_detector(chosen, Raster, "cpu"))
            seconds = time.perf_counter() - start
            typer.echo(f"{model.examples} boxes, {seconds:.0f} s; held out: {model.accuracy}")
            for scale in (1, *(resized or [])):
                _score(
                    agent,
                    [_resized(one, scale, Path(scratch)) for one in unseen],
                    model.classes,
                    f"x{scale:g}",
                )


@app.command()
def like(folder: Path, images: int = 6) -> None:
    """Point at the first box of each image, and score what is found of its class."""
    trials = []
    with Agent() as agent:
        labelled = [image for image in read_labels(folder) if len(image.boxed) > 3]
        for n in np.random.default_rng(0).permutation(len(labelled))[:images]:
            first, start = labelled[n].boxed[0], time.perf_counter()
            answer = agent.ask(labelled[n].image, like=first.box)
            trials.append(trial := _trial(labelled[n], first.text, answer, start))
            typer.echo(f"{trial.case.id}: {answer.value} of {trial.case.answer}")
    _report("all", trials)


@app.command()
def relations(scenes: int = 30) -> None:
    """Train on drawn scenes, and judge as many others, given their true boxes."""
    with TemporaryDirectory() as scratch, Agent(home=scratch) as agent:
        agent.train_relations(pipes.write_scenes(Path(scratch, "train"), scenes, seed=0))
        totals = Counter[str]()
        for image in read_labels(pipes.write_scenes(Path(scratch, "test"), scenes, seed=1)):
            raster = Raster(image.image)
            findings = [Finding(box=one.box, confidence=1) for one in image.labels]
            scene = build_scene(
                raster, {"storage tank": Census(findings=findings, area=raster.bounds)}
            )
            add_learned_relations(agent.toolkit, raster, scene)
            true = {frozenset((a + 1, b + 1)) for a, _, b in image.relations}
            for name, wanted in (("learnt", {pipes.PREDICATE}), ("geometry", {"next to", "near"})):
                said = {frozenset((a, b)) for a, words, b in scene.relations if words in wanted}
                totals.update({f"{name} right": 2 * len(said & true), name: len(said) + len(true)})
            totals["pipes"] += len(true)
    scores = (f"{n} F1 {totals[f'{n} right'] / totals[n]:.2f}" for n in ("learnt", "geometry"))
    typer.echo(f"{totals['pipes']} pipes: {', '.join(scores)}")


@app.command()
def library(examples: int = 100_000, labels: int = 1000) -> None:
    """Time a large library. Its vectors are random, as encoding so many would take hours."""
    random = np.random.default_rng(0)
    words = [*Agent().toolkit.vocabulary.names]
    names = [f"{words[n % len(words)]} type {n // len(words)}" for n in range(labels)]
    with TemporaryDirectory() as folder:
        with Agent(library=folder) as agent:
            _, key = agent.toolkit.library, agent.toolkit.encoder.info.key
        jpeg = example_jpeg(random.integers(0, 256, (64, 64, 3), np.uint8))
        with closing(sqlite3.connect(Path(folder, "library.sqlite"))) as file, file:
            for n in range(examples):
                picture, vector = random.bytes(8).hex(), random.normal(size=768).astype(np.float32)
                file.execute("INSERT INTO pictures VALUES (?, '', ?)", (picture, jpeg))
                file.execute(
                    "INSERT INTO texts VALUES ('label', ?, ?)", (names[n % labels], picture)
                )
                file.execute(
                    "INSERT INTO vectors VALUES (?, ?, ?)", (key, picture, vector.tobytes())
                )

        def look_up(name: str) -> float:
            start = time.perf_counter()
            if match := library_lookup(agent.toolkit, Target(name=name)):
                proxy_vector(agent.toolkit, match, np.zeros(0, np.float32), "prototype")
            return 1000 * (time.perf_counter() - start)

        with Agent(library=folder) as agent:
            typer.echo(f"opening, with a first lookup: {look_up(names[0]):.0f} ms")
            typer.echo(f"by name: {median(map(look_up, names[1:50])):.0f} ms")
            typer.echo(
                f"first by meaning, with the model's loading: {look_up('some thing'):.0f} ms"
            )
            reworded = (f"a {name} {time.time_ns() % 97}" for name in names[:50])
            typer.echo(f"by meaning: {median(map(look_up, reworded)):.0f} ms")


def _score(agent: Agent, images: Sequence[LabelledImage], classes: list[str], title: str) -> None:
    trials: dict[str, list[Trial]] = {name: [] for name in classes}
    for image in images:
        for name in classes:
            start = time.perf_counter()
            trials[name].append(
                _trial(image, name, agent.ask(image.image, f"Count each {name}."), start)
            )
    for name, done in trials.items():
        _report(f"{title} {name}", done)
    if classes[1:]:
        _report(f"{title} all", [trial for done in trials.values() for trial in done])


def _trial(image: LabelledImage, name: str, answer: Answer, start: float) -> Trial:
    boxes = [one.box for one in image.boxed if one.text == name]
    case = Case(
        id=f"{image.image.name} {name}",
        image=image.image,
        kind="count",
        question="",
        answer=len(boxes),
        boxes=boxes,
    )
    return Trial(case=case, method="", answer=answer, seconds=time.perf_counter() - start, passes=0)


def _report(title: str, trials: list[Trial]) -> None:
    found = figures(trials)
    typer.echo(
        f"{title}: F1 {found['count F1']}, count error {found['count error']},"
        f" in range {found['count in range'].value:.2f}, "
        f"median {median(t.seconds for t in trials):.1f} s"
    )


def _first_boxes(images: list[LabelledImage], count: int, folder: Path) -> list[LabelledImage]:
    """What a user who stopped at `count` boxes would have: whole images, then the top of one."""
    chosen: list[LabelledImage] = []
    for image in images:
        labels = sorted(image.boxed, key=lambda one: one.box.centre[1])
        if len(labels) > count:
            picture = Image.open(image.image)
            edge = int(labels[count].box.centre[1])
            picture.crop((0, 0, picture.width, edge)).save(path := folder / "top.png")
            return [*chosen, LabelledImage(path, labels[:count])] if count else chosen
        chosen.append(image)
        count -= len(labels)
    return chosen


def _resized(image: LabelledImage, scale: float, folder: Path) -> LabelledImage:
    if scale == 1:
        return image
    picture, path = Image.open(image.image), folder / f"{scale}-{image.image.stem}.jpg"
    picture.resize((round(picture.width * scale), round(picture.height * scale))).save(
        path, quality=95
    )
    return LabelledImage(
        path, [replace(one, corners=np.array(one.corners) * scale) for one in image.boxed]
    )


if __name__ == "__main__":
    app()
