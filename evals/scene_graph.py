"""AeroRAG's recall and F1 for category, quantity, location and relation, and its top-k ablation.

Where the labels have no relations, as in NWPU, the true ones are derived from the true boxes, by
the same geometry that the product uses.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from rich.console import Console
from rich.progress import track
from rich.table import Table

from skyloupe import Agent, Scene
from skyloupe.core.findings import Census, Finding
from skyloupe.core.plan import Plan
from skyloupe.core.scene import Triple
from skyloupe.formats.labels.reader import read_labels
from skyloupe.tools.aerorag import answer_from_chunks, retrieve_chunks
from skyloupe.tools.answering.multimodal import ask_model
from skyloupe.tools.planning.words import plural
from skyloupe.tools.scene.graph import build_scene

ATTRIBUTES = "category", "quantity", "location", "relation"
_QUESTION = "What objects are there, how many of each, where are they, and how are they related?"
Facts = dict[str, set[tuple[object, ...]]]


def facts(scene: Scene, categories: set[str] | None = None) -> Facts:
    """What a scene says of each attribute; with `categories`, what their chunks say."""
    labels = {one.id: one.label for one in scene.objects}
    stated: Facts = {
        "category": {(label,) for label in scene.totals},
        "quantity": set(scene.totals.items()),
        "location": {(one.label, one.cell) for one in scene.objects},
        "relation": {(labels[a], predicate, labels[b]) for a, predicate, b in scene.relations},
    }
    return {
        name: {fact for fact in found if categories is None or fact[0] in categories}
        for name, found in stated.items()
    }


def recall_and_f1(pairs: list[tuple[Facts, Facts]], attribute: str) -> tuple[float, float]:
    """Of (said, true) pairs, pooled over the images."""
    right, said, true = np.sum(
        [
            (len(s[attribute] & t[attribute]), len(s[attribute]), len(t[attribute]))
            for s, t in pairs
        ],
        axis=0,
    )
    return right / max(true, 1), 2 * right / max(said + true, 1)


def true_scenes(agent: Agent, folder: Path, count: int) -> Iterator[tuple[Path, Scene]]:
    images = read_labels(folder)
    for n in np.random.default_rng(0).permutation(len(images))[:count]:
        raster, censuses = agent.toolkit.raster(images[n].image), dict[str, Census]()
        for one in images[n].boxed:
            name = agent.toolkit.vocabulary.entry(one.text) or one.text
            census = censuses.setdefault(name, Census(area=raster.bounds))
            census.findings.append(Finding(box=one.box, confidence=1))
        scene = build_scene(raster, censuses)
        if images[n].relations:  # as AUG and VG-150 have, in Visual Genome's format
            ids = {one.box: one.id for one in scene.objects}
            at = [ids[one.box] for one in images[n].labels]
            scene.relations = [Triple(at[a], words, at[b]) for a, words, b in images[n].relations]
        yield images[n].image, scene


def class_names(agent: Agent, folder: Path) -> list[str]:
    names = {one.text for image in read_labels(folder) for one in image.boxed}
    return sorted(agent.toolkit.vocabulary.entry(name) or name for name in names)


def main(
    folder: Annotated[Path, typer.Argument(help="Images with their labels.")],
    images: int = 30,
    top_k: Annotated[list[int], typer.Option()] = [1, 2, 4, 8, 16],  # noqa: B006
    model: Annotated[bool, typer.Option(help="Also score the text model's replies.")] = False,
) -> None:
    """Score the scene graph of the set's classes, and what its top k chunks keep of it."""
    rows: dict[str, list[tuple[Facts, Facts]]] = defaultdict(list)
    with Agent() as agent:
        kit, names = agent.toolkit, class_names(agent, folder)
        for path, truth in track(
            [*true_scenes(agent, folder, images)], console=Console(stderr=True)
        ):
            scene, true = agent.scene(path, names), facts(truth)
            rows["whole graph"].append((facts(scene), true))
            if model:
                alone = ask_model(kit, kit.raster(path), _QUESTION, Plan(intent="describe"), [])
                rows["the picture alone, reply"].append((facts_in(alone.text, names, truth), true))
            for k in top_k:
                retrieved = retrieve_chunks(kit, scene, _QUESTION, k)
                rows[f"top {k} chunks"].append((facts(scene, {*retrieved}), true))
                if model:
                    reply = answer_from_chunks(
                        kit, _QUESTION, Plan(intent="describe"), scene, retrieved
                    )
                    rows[f"top {k}, reply"].append((facts_in(reply.text, names, truth), true))
    table = Table("recall / F1", *ATTRIBUTES)
    for name, pairs in rows.items():
        table.add_row(
            name, *("{:.2f} / {:.2f}".format(*recall_and_f1(pairs, a)) for a in ATTRIBUTES)
        )
    Console(width=120).print(table)


def facts_in(reply: str, names: list[str], scene: Scene) -> Facts:
    """The facts that a reply states in the graph's own words, sentence by sentence."""
    stated: Facts = {attribute: set() for attribute in ATTRIBUTES}
    cells = "(?:upper|lower|middle) (?:left|right)|(?:top |bottom )?centre"
    predicates = {predicate for _, predicate, _ in scene.relations}
    for sentence in re.split(r"[.;\n]", reply.lower().replace("center", "centre")):
        for name in names:
            word = f"(?:{plural(name)}|{name})"
            if re.search(rf"\b{word}\b", sentence):
                stated["category"].add((name,))
                stated["quantity"] |= {
                    (name, int(n)) for n in re.findall(rf"(\d+) {word}", sentence)
                }
                stated["location"] |= {(name, cell) for cell in re.findall(cells, sentence)}
                stated["relation"] |= {
                    (name, predicate, other)
                    for predicate in predicates
                    for other in names
                    if re.search(rf"{word} (?:\w+ )?{predicate} (?:\w+ )?{other}", sentence)
                }
    return stated


if __name__ == "__main__":
    typer.run(main)
