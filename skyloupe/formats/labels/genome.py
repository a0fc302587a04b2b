"""Scene graphs in Visual Genome's format: scene_graphs.json or relationships.json."""

from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field

from skyloupe.formats.labels.finder import Finder
from skyloupe.formats.labels.records import Label, LabelledImage, blaming, clean_text


class _Object(BaseModel, coerce_numbers_to_str=True):
    id: str | None = Field(None, validation_alias=AliasChoices("object_id", "id"))
    names: str | list[str] = Field(min_length=1, validation_alias=AliasChoices("names", "name"))
    x: float
    y: float
    w: float = Field(validation_alias=AliasChoices("w", "width"))
    h: float = Field(validation_alias=AliasChoices("h", "height"))


class _Relationship(BaseModel, coerce_numbers_to_str=True):
    predicate: str
    subject: _Object | str = Field(validation_alias=AliasChoices("subject", "subject_id"))
    object: _Object | str = Field(validation_alias=AliasChoices("object", "object_id"))


class _Graph(BaseModel, coerce_numbers_to_str=True):
    image: str = Field(validation_alias=AliasChoices("file_name", "image", "image_id", "id"))
    objects: list[_Object] = []
    relationships: list[_Relationship] = []


def read_genome(path: Path, graphs: list[object], finder: Finder) -> list[LabelledImage]:
    images = []
    for number, entry in enumerate(graphs):
        with blaming(f"{path}: graph {number}") as place:
            graph = _Graph.model_validate(entry)
            images.append(_read(graph, LabelledImage(finder.named(graph.image, path)), place))
    return images


def _read(graph: _Graph, image: LabelledImage, place: str) -> LabelledImage:
    positions: dict[str, int] = {}

    def position(one: _Object | str) -> int:
        key = one if isinstance(one, str) else one.id or repr(one)
        if key not in positions:
            if isinstance(one, str):
                raise ValueError(f"no object has the id {one}")
            name = one.names if isinstance(one.names, str) else one.names[0]
            box = one.x, one.y, one.x + one.w, one.y + one.h
            positions[key] = len(image.labels)
            image.labels.append(Label.of_box(name, box, f"{place}, object {one.id or name}"))
        return positions[key]

    for one in graph.objects:
        position(one)
    image.relations = [
        (position(one.subject), clean_text(one.predicate), position(one.object))
        for one in graph.relationships
    ]
    return image
