"""How often the planned region holds the target, in MME-RealWorld's colour and count questions."""

import json
from pathlib import Path
from statistics import mean

import typer

from evals.scoring import share
from skyloupe.core.geometry import UNIT, Box
from skyloupe.tools.planning.rules import plan_by_rules


def main(questions: Path) -> None:
    """QUESTIONS is MME-RealWorld's JSON, with the ImageRAG authors' gt_toi and img_size."""
    hits, areas = [], []
    for entry in json.loads(questions.read_text(encoding="utf-8")):
        if entry["Category"] in ("color", "count"):
            region = plan_by_rules(entry["Text"]).region
            planned = region.search_box if region else UNIT
            x, y = Box(0, 0, *entry["img_size"]).fraction_at(Box(*entry["gt_toi"]).centre)
            hits.append(planned.holds((x, y)))
            areas.append(planned.area)
            if not hits[-1]:
                typer.echo(f"missed ({x:.2f}, {y:.2f}): {entry['Text']}")
    typer.echo(f"region holds the centre: {share(hits)}, at a mean area of {mean(areas):.1%}")


if __name__ == "__main__":
    typer.run(main)
