"""ImageRAG's inferring VQA (its table III and figure 9): the multimodal model, handed a box."""

from random import Random
from typing import Annotated

import typer

from evals.datasets import Case, FirstImages, Images, Kinds, Questions, read_cases, with_images
from evals.run import print_table, tracked
from evals.scoring import Trial, figures
from skyloupe import Agent, Box, Evidence
from skyloupe.tools.answering.multimodal import answer_from_cues
from skyloupe.tools.planning.rules import plan_by_rules


def main(
    questions: Questions,
    images: Images = None,
    kinds: Kinds = None,
    first_images: FirstImages = None,
    enlarged: Annotated[
        list[float] | None, typer.Option(help="Times the sides; 3 if none.")
    ] = None,
) -> None:
    """Score it with no box, the true box, that box enlarged, and a random one of its size."""
    cases = with_images(read_cases(questions, images, kinds, first_images, boxed=True))
    cases = [case for case in cases if case.kind not in ("locate", "absent")]
    trials, random = dict[str, list[Trial]](), Random(0)
    with Agent() as agent:
        for case in tracked(cases, "Asking"):
            bounds, true = agent.toolkit.open(case.image).viewed.bounds, Box.hull(case.boxes)
            true = true.clipped(bounds)
            x, y = (random.uniform(0, bounds[2 + n] - true[2 + n] + true[n]) for n in (0, 1))
            boxes = {
                "no box": None,
                "true box": true,
                **{f"true box x{n:g}": _enlarged(true, n).clipped(bounds) for n in enlarged or [3]},
                "random box": Box(x, y, x + true.width, y + true.height),
            }
            for name, box in boxes.items():
                trials.setdefault(name, []).append(_trial(agent, case, box))
    print_table({name: figures(done, boxes=False) for name, done in trials.items()})


def _trial(agent: Agent, case: Case, box: Box | None) -> Trial:
    plan, raster = plan_by_rules(case.question, case.choices), agent.toolkit.raster(case.image)
    label = plan.targets[0].phrase if plan.targets else "part asked about"
    cues = [Evidence(label=label, score=1, box=raster.from_viewed(box).rounded())] if box else []
    answer = answer_from_cues(agent.toolkit, raster, case.question, plan, cues)
    return Trial(case=case, method="", answer=answer, seconds=0, passes=0)


def _enlarged(box: Box, times: float) -> Box:
    reach = (times - 1) / 2
    return box.part(Box(-reach, -reach, 1 + reach, 1 + reach))


if __name__ == "__main__":
    typer.run(main)
