"""Drawn scenes of tanks, some joined by pipes: a relation that their places do not give away."""

import json
from itertools import combinations
from math import dist
from pathlib import Path
from random import Random

from PIL import ImageDraw

from skyloupe.imagery.sample import ground

PREDICATE = "piped to"
_SIDE, _STEP = 450, 150


def write_scenes(folder: Path, count: int, seed: int) -> Path:
    """Write the pictures, and their graphs in Visual Genome's format; return that file."""
    folder.mkdir(parents=True, exist_ok=True)
    graphs = [_scene(folder, number, Random(f"{seed} {number}")) for number in range(count)]
    (path := folder / "scene_graphs.json").write_text(json.dumps(graphs))
    return path


def _scene(folder: Path, number: int, random: Random) -> dict[str, object]:
    picture = ground((_SIDE, _SIDE), random.randrange(10**6))
    pen, cells = ImageDraw.Draw(picture), range(_STEP // 2, _SIDE, _STEP)
    places = [
        (x + random.uniform(-22, 22), y + random.uniform(-22, 22)) for x in cells for y in cells
    ]
    tanks = [(place, random.uniform(17, 28)) for place in random.sample(places, 7)]
    near = [
        (a, b)
        for a, b in combinations(range(len(tanks)), 2)
        if dist(tanks[a][0], tanks[b][0]) < 1.25 * _STEP
    ]
    piped = [pair for pair in near if random.random() < 0.5]
    for _ in range(3):  # tracks, which are lines too
        ends = [random.uniform(0, _SIDE) for _ in range(4)]
        pen.line(ends, random.choice(["#8d8468", "#66686b"]), random.randint(4, 9))
    for a, b in piped:
        pen.line(
            [tanks[a][0], tanks[b][0]], random.choice(["#d5d8dc", "#b9bcc0"]), random.randint(3, 5)
        )
    for (x, y), radius in tanks:
        pen.circle((x + 4, y + 4), radius, "#2c3326")
        pen.circle((x, y), radius, random.choice(["#f0f0ec", "#d9d6cc"]), "#9a9a96", 2)
    picture.save(folder / f"{number}.png")
    return {
        "image_id": number,
        "objects": [
            {
                "object_id": n,
                "names": ["storage tank"],
                "x": x - r,
                "y": y - r,
                "w": 2 * r,
                "h": 2 * r,
            }
            for n, ((x, y), r) in enumerate(tanks)
        ],
        "relationships": [
            {"predicate": PREDICATE, "subject_id": a, "object_id": b}
            for pair in piped
            for a, b in (pair, pair[::-1])
        ],
    }
