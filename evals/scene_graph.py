"""AeroRAG's recall and F1 for category, quantity, location and relation, and its top-k ablation.

NWPU has no relation labels, so the true relations are derived from the true boxes, by the same
geometry that the product uses.
"""

import json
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

from skyloupe import Agent, Box, Scene
from skyloupe.core.findings import Census, Finding
from skyloupe.core.plan import Plan
from skyloupe.tools.aerorag import answer_from_chunks, retrieve_chunks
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
    coco = json.loads((folder / "labels.json").read_text(encoding="utf-8-sig"))
    names = class_names(agent, folder)
    boxes: dict[int, dict[str, list[Finding]]] = defaultdict(lambda: defaultdict(list))
    for one in coco["annotations"]:
        x, y, width, height = one["bbox"]
        finding = Finding(box=Box(x, y, x + width, y + height), confidence=1)
        boxes[one["image_id"]][names[one["category_id"]]].append(finding)
    for n in np.random.default_rng(0).permutation(len(coco["images"]))[:count]:
        image = coco["images"][n]
        raster = agent.toolkit.raster(path := folder / image["file_name"])
        censuses = {
            k: Census(findings=v, area=raster.bounds) for k, v in boxes[image["id"]].items()
        }
        yield path, build_scene(raster, censuses)


def class_names(agent: Agent, folder: Path) -> dict[int, str]:
    coco = json.loads((folder / "labels.json").read_text(encoding="utf-8-sig"))
    spoken = {one["id"]: one["name"].lower().replace("_", " ") for one in coco["categories"]}
    return {number: agent.toolkit.vocabulary.entry(name) or name for number, name in spoken.items()}


def main(
    folder: Annotated[Path, typer.Argument(help="Images with a COCO labels.json.")],
    images: int = 30,
    top_k: Annotated[list[int], typer.Option()] = [1, 2, 4, 8, 16],  # noqa: B006
    model: Annotated[bool, typer.Option(help="Also score the text model's replies.")] = False,
) -> None:
    """Score the scene graph of the set's classes, and what its top k chunks keep of it."""
    rows: dict[str, list[tuple[Facts, Facts]]] = defaultdict(list)
    with Agent() as agent:
        kit, names = agent.toolkit, [*class_names(agent, folder).values()]
        for path, truth in track(
            [*true_scenes(agent, folder, images)], console=Console(stderr=True)
        ):
            scene, true = agent.scene(path, names), facts(truth)
            rows["whole graph"].append((facts(scene), true))
            for k in top_k:
                retrieved = retrieve_chunks(kit, scene, _QUESTION, k)
                rows[f"top {k} chunks"].append((facts(scene, {*retrieved}), true))
                if model:
                    reply = answer_from_chunks(
                        kit, _QUESTION, Plan(intent="describe"), scene, retrieved
                    )
                    rows[f"top {k}, reply"].append((facts_in(reply.text, names, scene), true))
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
