"""A batch's rows, as JSON Lines, CSV or a GeoPackage."""

import csv
import io
import json
from collections.abc import Iterable
from pathlib import Path

import shapely
from pydantic import BaseModel, Field

from skyloupe.core.answer import Answer
from skyloupe.core.errors import InputError
from skyloupe.core.output import check_output, replacing
from skyloupe.formats.exports import (
    OBJECT_FIELDS,
    Record,
    check_not_open,
    inert,
    object_record,
    write_geopackage,
)

_NAMING = ["image", "question_id", "question"]
_FIELDS = _NAMING + "status value unit low high confidence objects lon lat text notes error".split()


class BatchRow(BaseModel):
    """One question of one image: its answer, or else its error."""

    image: str
    question_id: str
    question: str
    answer: Answer | None = None
    error: str | None = None
    outlines: list[str | None] = Field([], description="WKT: the image's, then each object's.")

    @property
    def record(self) -> Record:
        told = self.answer.model_dump(mode="json") if self.answer else {"status": "error"}
        return self.model_dump(include={*_NAMING}) | told | {"error": self.error}

    @property
    def flat(self) -> Record:
        record = dict.fromkeys(_FIELDS) | self.record
        if answer := self.answer:
            first = answer.evidence[0].lonlat if answer.evidence else None
            record["low"], record["high"] = answer.range or (None, None)
            record["lon"], record["lat"] = first or (None, None)
            record["objects"], record["notes"] = len(answer.evidence), " ".join(answer.notes)
        return record


def check_results_path(path: Path, inputs: Iterable[Path]) -> None:
    if path.suffix.lower() not in (".jsonl", ".csv", ".gpkg"):
        raise InputError(f"Cannot write {path}: end its name in .jsonl, .csv or .gpkg.")
    check_not_open(path)
    check_output(path, inputs)


def as_line(row: BatchRow, path: Path) -> str:
    if path.suffix.lower() == ".jsonl":
        return json.dumps(row.record, ensure_ascii=False) + "\n"
    flat = row.flat
    csv.writer(line := io.StringIO()).writerow(inert(flat[field]) for field in _FIELDS)
    return line.getvalue()


def write_results(rows: Iterable[BatchRow], path: Path) -> None:
    """Whole or not at all. A GeoPackage keeps its other layers."""
    with replacing(path) as draft:
        if path.suffix.lower() == ".gpkg":
            answers, objects = list[Record](), list[Record]()
            for row in rows:
                footprint, *outlines = shapely.from_wkt(row.outlines or [None])
                answers.append(flat := row.flat | {"geometry": footprint})
                # A column has one type, and the values of different questions do not.
                value = flat["value"]
                flat["number"] = float(value) if isinstance(value, int | float) else None
                flat["value"] = None if value is None else str(value)
                evidence = zip(row.answer.evidence if row.answer else [], outlines, strict=True)
                objects += (
                    object_record(number, one, outline) | {name: flat[name] for name in _NAMING}
                    for number, (one, outline) in enumerate(evidence, 1)
                )
            layers = {
                "batch_answers": ([*_FIELDS, "number"], answers),
                "batch_objects": (_NAMING + OBJECT_FIELDS, objects),
            }
            return write_geopackage(layers, draft, path)
        with draft.open("w", encoding="utf-8", newline="") as file:
            file.write(f"{','.join(_FIELDS)}\r\n" * (path.suffix.lower() == ".csv"))
            file.writelines(as_line(row, path) for row in rows)
