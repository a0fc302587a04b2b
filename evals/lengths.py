"""Counts and lengths of packed objects, against DOTA's oriented boxes."""

from pathlib import Path

import numpy as np
import shapely
import typer

from skyloupe import Agent

_ASKED_AS = {"ship": "boats", "small-vehicle": "vehicles", "large-vehicle": "vehicles"}


def main(folder: Path) -> None:
    """`folder` holds `images` and `labelTxt`. A box is right if its centre is in a true one."""
    errors: list[float] = []
    with Agent() as agent:
        for labels in sorted((folder / "labelTxt").glob("*.txt")):
            rows = [row for line in labels.read_text().splitlines() if (row := line.split())[8:]]
            rows = [row for row in rows if row[8] in _ASKED_AS]
            corners = np.array([row[:8] for row in rows], dtype=float).reshape(-1, 4, 2)
            sides = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=-1)
            lengths = np.maximum(sides[:, ::2].mean(1), sides[:, 1::2].mean(1))
            tree, things = shapely.STRtree(shapely.polygons(corners)), _ASKED_AS[rows[0][8]]
            answer = agent.ask(folder / "images" / f"{labels.stem}.png", f"How many {things}?")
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
            f1 = 2 * len(matched) / (len(rows) + len(answer.evidence))
            typer.echo(
                f"{labels.stem}: {answer.value} {things} {answer.range} of {len(rows)}, "
                f"F1 {f1:.2f}, "
                f"median length error {np.median([*matched.values()]):.1%}"
            )
    typer.echo(f"median length error of all {len(errors)}: {np.median(errors):.1%}")


if __name__ == "__main__":
    typer.run(main)
