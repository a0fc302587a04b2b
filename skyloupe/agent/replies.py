"""Results as an assistant gets them: a page at a time, in few words, with a small picture."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from skyloupe.core.answer import Answer, Evidence, Status
from skyloupe.core.geometry import Box
from skyloupe.core.scene import Scene, SceneObject, Triple
from skyloupe.imagery.folder import ImageFile

PAGE = 20
_MOST_RELATIONS = 60


class Reply(BaseModel):
    text: str = ""
    status: Status | Literal["working"] = Field(
        "answered", description="`working`: not done yet; make the same call again."
    )
    picture: SkipJsonSchema[bytes | None] = Field(None, exclude=True, repr=False)
    """A JPEG."""

    def words(self) -> str:
        return self.text


class Page(Reply):
    total: int = Field(0, description="How many there are, over all pages.")
    offset: int = 0
    next_offset: int | None = Field(None, description="Give it as `offset` for the next page.")

    def at(self, offset: int, total: int, size: int = PAGE) -> Self:
        self.offset, self.total = offset, total
        self.next_offset = offset + size if offset + size < total else None
        return self

    def _listed(self, lines: Sequence[str]) -> list[str]:
        shown = f"{self.offset + 1} to {self.offset + len(lines)}" if lines else "none"
        more = f"; offset={self.next_offset} gives more" if self.next_offset else ""
        return [*lines, *[f"Listed {shown} of {self.total}{more}."] * (len(lines) < self.total)]


class AnswerPage(Page, Answer):
    """An `Answer` with a page of its evidence. `total` is the number of all its evidence."""

    confidence: float = Field(0, ge=0, le=1)

    @classmethod
    def of(cls, answer: Answer, offset: int) -> Self:
        page = cls(**dict(answer) | {"evidence": answer.evidence[offset : offset + PAGE]})
        return page.at(offset, len(answer.evidence))

    def words(self) -> str:
        lines = [_line(n, one) for n, one in enumerate(self.evidence, self.offset + 1)]
        verdict = f"Status {self.status}, confidence {self.confidence:.2f}."
        return "\n".join([self.text, verdict, *self._listed(lines), *self.notes])


class ScenePage(Page):
    """A page of a scene graph's objects, and their relations."""

    totals: dict[str, int] = Field({}, description="For each kind of thing, over all pages.")
    objects: list[SceneObject] = []
    relations: list[Triple] = Field([], description="The first that have these as subject, by id.")
    notes: list[str] = []

    @classmethod
    def of(cls, scene: Scene, text: str, offset: int) -> Self:
        objects = scene.objects[offset : offset + PAGE]
        ids = {one.id for one in objects}
        related = [one for one in scene.relations if one.subject in ids]
        cut = [f"{len(related)} relations were cut to {_MOST_RELATIONS}."]
        return cls(
            text=text,
            totals=scene.totals,
            objects=objects,
            relations=related[:_MOST_RELATIONS],
            notes=scene.notes + cut * (len(related) > _MOST_RELATIONS),
        ).at(offset, len(scene.objects))

    def words(self) -> str:
        lines = self._listed([_line(one.id, one) for one in self.objects])
        related = "; ".join(" ".join(map(str, one)) for one in self.relations)
        return "\n".join(
            [self.text, *lines, *[f"Relations: {related}"] * bool(related), *self.notes]
        )


class ImagePage(Page):
    images: list[ImageFile] = []

    def words(self) -> str:
        lines = [f"{one.name} ({one.bytes / 1e6:.3g} MB)" for one in self.images]
        return "\n".join([self.text, *self._listed(lines)])


class Sight(Reply):
    """What a picture shows."""

    box: Box | None = Field(None, description="[x1, y1, x2, y2], in pixels of the full image.")
    lonlat: tuple[float, float] | None = Field(None, description="Of its centre, in WGS 84.")
    image_size: tuple[int, int] | None = Field(None, description="The full image's, in pixels.")


def _line(number: int, one: Evidence) -> str:
    parts = [f"{number}. {one.label} ({one.score:.2f}), box {[*one.box.rounded()]}"]
    parts += ["lat {1:.5f} lon {0:.5f}".format(*one.lonlat)] if one.lonlat else []
    parts += [f"{one.length:g} x {one.width:g} {one.unit}"] if one.length else []
    return ", ".join(filter(None, [*parts, one.colour]))
