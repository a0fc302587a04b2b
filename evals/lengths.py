"""Counts and lengths of packed objects, against DOTA's oriented boxes."""

from pathlib import Path

import numpy as np
import shapely
import typer

from skyloupe import Agent
from skyloupe.formats.labels.reader import read_labels

_ASKED_AS = {"ship": "boats", "small-vehicle": "vehicles", "large-vehicle": "vehicles"}


def main(folder: Path) -> None:
    """`folder` holds `images` and `labelTxt`. A box is right if its centre is in a true one."""
    errors: list[float] = []
    with Agent() as agent:
        for image in read_labels(folder):
            boxes = [one for one in image.boxed if one.text in _ASKED_AS]
            corners, things = np.array([one.corners for one in boxes]), _ASKED_AS[boxes[0].text]
            lengths = np.linalg.norm(np.diff(corners, axis=1), axis=-1).max(1)
            tree = shapely.STRtree(shapely.polygons(corners))
            answer = agent.ask(image.image, f"How many {things}?")
            matched: dict[int, float] = {}
            for one in answer.evidence:
                free = [
                    n
                    for n in tree.query(shapely.Point(one.box.centre), "within")
                    if n not in matched
                ]
                if free and one.length:
                    matched[free[0]] = abs(one.length / lengths[free[0]] - 1)
            errors += matched.values()
            f1 = 2 * len(matched) / (len(boxes) + len(answer.evidence))
            typer.echo(
                f"{image.image.stem}: {answer.value} {things} {answer.range} of {len(boxes)}, "
                f"F1 {f1:.2f}, "
                f"median length error {np.median([*matched.values()]):.1%}"
            )
    typer.echo(f"median length error of all {len(errors)}: {np.median(errors):.1%}")


if __name__ == "__main__":
    typer.run(main)
