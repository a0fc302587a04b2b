"""Fitting a result to the image as its user has it: its pixels, and what it cannot show."""

from typing import TypeVar

from skyloupe.core.answer import Answer, Evidence
from skyloupe.core.geometry import Box
from skyloupe.core.plan import Plan
from skyloupe.core.scene import Scene
from skyloupe.imagery.colour import colours_named
from skyloupe.imagery.raster import Raster

Shown = TypeVar("Shown", bound=Evidence)


def fit_answer(answer: Answer, raster: Raster, plan: Plan) -> None:
    answer.evidence = [as_viewed(one, raster) for one in answer.evidence]
    for row in answer.rows or []:
        row.evidence = [as_viewed(one, raster) for one in row.evidence]
    answer.notes += raster.caveats
    named = colours_named(" ".join(word for thing in plan.sought for word in thing.attributes))
    about_colour = plan.intent == "colour" or {*named} - {"black", "gray", "white"}
    if about_colour and raster.rendering.is_grey:
        answer.text += " This image has no colour, so colours cannot be told."
        answer.doubt()
    elif about_colour and raster.rendering.bands.guessed:
        answer.doubt("If the order of the bands was guessed wrongly, so are the colours.")


def fit_scene(scene: Scene, raster: Raster) -> None:
    scene.objects = [as_viewed(one, raster) for one in scene.objects]
    scene.width, scene.height = int(raster.viewed.width), int(raster.viewed.height)
    scene.notes += raster.caveats


def as_viewed(one: Shown, raster: Raster) -> Shown:
    update: dict[str, object] = {"colour": None} if raster.rendering.is_grey else {}
    if raster.viewed != raster.bounds:
        update["box"] = raster.to_viewed(one.box).rounded()
        corners = (raster.to_viewed(Box(*point, *point)) for point in one.corners or [])
        update["corners"] = [(round(at.x1, 1), round(at.y1, 1)) for at in corners] or None
    return one.model_copy(update=update) if update else one
