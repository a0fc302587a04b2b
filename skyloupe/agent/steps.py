"""The graph's steps, one at a time, for an agent that wants to do its own routing."""

from typing import Annotated

from pydantic import Field

from skyloupe.agent.abilities import ImageName, PixelBox
from skyloupe.core.errors import InputError
from skyloupe.core.findings import Search
from skyloupe.core.geometry import Box
from skyloupe.core.plan import Plan, Target
from skyloupe.tools import retrieval
from skyloupe.tools.library_lookup import Match, library_lookup
from skyloupe.tools.planning.model import plan_by_model
from skyloupe.tools.planning.phrases import read_target
from skyloupe.tools.planning.question import checked_question
from skyloupe.tools.planning.rules import plan_by_rules
from skyloupe.tools.planning.words import normalise
from skyloupe.tools.pointing import read_box
from skyloupe.tools.toolkit import Toolkit

Question = Annotated[str, Field(description="A question about an overhead image.")]
Thing = Annotated[str, Field(description="A noun with any adjectives, such as 'red ship'.")]
Area = Annotated[PixelBox | None, Field(description="[x1, y1, x2, y2] in pixels; else everywhere.")]
Places = list[dict[str, object]]

_MOST_PLACES = 10


class Steps:
    def __init__(self, kit: Toolkit) -> None:
        self._kit = kit

    def plan(self, question: Question) -> Plan:
        """Read a question into its intent, the things to find and their conditions. No image is
        looked at."""
        chat, (question, _) = self._kit.chats.text(), checked_question(question, None)
        return (chat and plan_by_model(chat, question, [])) or plan_by_rules(question)

    def patchify(self, image: ImageName, question: Question) -> dict[str, Box]:
        """For each thing that a question names, give the area of the image to search first."""
        raster, plan = self._kit.open(image).raster, self.plan(question)
        areas = zip(plan.sought, retrieval.search_areas(raster, plan), strict=True)
        return {thing.phrase: raster.to_viewed(area).rounded() for thing, area in areas}

    def text_image_retrieval(self, image: ImageName, thing: Thing, area: Area = None) -> Places:
        """Search for a thing by its name. Scores from 0.8 are sure, and those under 0.5 are no
        match; in doubt, try library_lookup and image_image_retrieval."""
        plan, boxes = _plan(thing), [self._area(image, area)]
        return self._places(image, *retrieval.text_image_retrieval(self._kit, image, plan, boxes))

    def library_lookup(self, thing: Thing) -> Match | None:
        """Give the labels or captions under which the user has example pictures of a thing, or
        null if there are none."""
        return library_lookup(self._kit, _plan(thing).targets[0])

    def image_image_retrieval(self, image: ImageName, thing: Thing, area: Area = None) -> Places:
        """Search for what looks like the user's example pictures of a thing. It needs a match from
        library_lookup."""
        so_far = _plan(thing), [Search(area=self._area(image, area))]
        if not (match := self.library_lookup(thing)):
            raise InputError(f"The library has no examples of '{thing}'.")
        return self._places(
            image, *retrieval.image_image_retrieval(self._kit, image, *so_far, [match])
        )

    def _area(self, image: str, area: list[float] | None) -> Box:
        raster = self._kit.open(image).raster
        return raster.from_viewed(read_box(area or raster.viewed, raster))

    def _places(self, image: str, search: Search) -> Places:
        raster = self._kit.raster(image)
        return [
            {
                "box": raster.to_viewed(one.box).rounded(),
                "score": round(one.confidence, 3),
                "lonlat": raster.lonlat(one.box.centre),
            }
            for one in search.findings[:_MOST_PLACES]
        ]


def _plan(thing: str) -> Plan:
    target: Target | None = read_target(normalise(checked_question(thing, None)[0]))
    if not target:
        raise InputError(f"'{thing}' names nothing to look for.")
    return Plan(intent="locate", targets=[target])
