"""The everyday overhead things that a phrase must beat to count as found."""

import re
import tomllib
from pathlib import Path
from typing import Self

from pydantic import BaseModel, PositiveFloat, TypeAdapter
from rapidfuzz import process
from rapidfuzz.distance import OSA

from skyloupe.core.errors import InputError, one_line

BUILT_IN = Path(__file__).with_name("vocabulary.toml")
_MIN_THINGS = 10


class Thing(BaseModel, extra="forbid"):
    also: list[str] = []
    loosely: list[str] = []
    overlaps: list[str] = []
    metres: tuple[PositiveFloat, PositiveFloat] | None = None
    ground: bool = False
    sprawls: bool = False
    seen_as: list[str] = []


class Vocabulary:
    def __init__(self, things: dict[str, Thing]) -> None:
        self.names, self.things = list(things), things
        self._known_as = {
            alias.casefold(): name
            for name, thing in things.items()
            for alias in (name, *thing.also)
        }
        self._aliases = list(self._known_as)
        self._overlaps = {name: {name, *thing.overlaps} for name, thing in things.items()}
        for name, thing in things.items():
            for other in thing.overlaps:
                if other not in things:
                    raise ValueError(f"'{name}' overlaps '{other}', which has no entry")
                self._overlaps[other].add(name)

    @classmethod
    def load(cls, path: Path | None = None) -> Self:
        path = path or BUILT_IN
        try:
            entries = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            if len(entries) < _MIN_THINGS:
                raise ValueError(f"it needs at least {_MIN_THINGS} things")
            return cls(TypeAdapter(dict[str, Thing]).validate_python(entries))
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read the vocabulary {path}: {one_line(error)}") from None

    def entry(self, name: str) -> str | None:
        """The thing that `name` is a name of, allowing one typing slip in a long name."""
        slips = 1 if len(name) > 6 else 0
        match = process.extractOne(name, self._aliases, scorer=OSA.distance, score_cutoff=slips)
        return self._known_as[match[0]] if match else None

    def aliases(self, name: str) -> list[str]:
        """All that people call the thing."""
        thing = self.things[entry] if (entry := self.entry(name)) else None
        return [entry, *thing.also, *thing.loosely] if entry and thing else []

    def mentioned(self, phrase: str) -> set[str]:
        """The things that `phrase` names. Long names win: a "football field" is no "field"."""
        found = set()
        for alias in sorted(self._known_as, key=len, reverse=True):
            if alias in phrase:
                phrase, count = re.subn(rf"\b{re.escape(alias)}(?:e?s)?\b", "|", phrase)
                if count:
                    found.add(self._known_as[alias])
        return found

    def metres(self, name: str) -> tuple[float, float] | None:
        """How long the shortest and the longest usually are, for a thing that can be counted."""
        lengths = self.things[entry].metres if (entry := self.entry(name)) else None
        return (min(lengths), max(lengths)) if lengths else None

    def sorts(self, name: str) -> list[str]:
        """The things that the entry for `name` lists as overlapping it: car for vehicle."""
        return self.things[name].overlaps if name in self.things else []

    def with_overlaps(self, names: set[str]) -> set[str]:
        return {other for name in names for other in self._overlaps[name]}
