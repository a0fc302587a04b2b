"""Matching the name in a question with the labels that a user or a model has."""

import re
from collections.abc import Iterable
from functools import lru_cache

from skyloupe.core.plan import Target
from skyloupe.tools.planning.words import normalise, singular
from skyloupe.tools.vocabulary import Vocabulary


def spelt_alike(labels: Iterable[str], thing: Target) -> list[str]:
    """The labels that are the thing's very name, as folders spell it: "tenniscourts"."""
    spellings = {label: _spelling(label) for label in labels}
    for name in map(_spelling, (thing.phrase, thing.name)):
        if same := [label for label, spelt in spellings.items() if spelt == name]:
            return same
    return []


def synonyms(labels: Iterable[str], thing: Target, vocabulary: Vocabulary) -> list[str]:
    """The labels that are its name, or another of the vocabulary's names for it."""
    labels, entry = [*labels], vocabulary.entry(thing.name)
    others = (one for one in labels if entry and vocabulary.entry(plain(one)) == entry)
    return [*dict.fromkeys([*spelt_alike(labels, thing), *others])]


def same_thing(labels: Iterable[str], thing: Target, vocabulary: Vocabulary) -> list[str]:
    """Its very name if that is there, as its user may tell a jet from an airliner."""
    return spelt_alike(labels := [*labels], thing) or synonyms(labels, thing, vocabulary)


def covering(labels: Iterable[str], thing: Target, vocabulary: Vocabulary) -> list[str]:
    """A detector's classes that make up a thing: the same thing; or its sorts, such as "small
    vehicle" and "large vehicle"; or what is loosely called by its name, as a ship is a boat.

    One sort alone does not make up a thing: a detector of buses cannot count vehicles.
    """
    labels, name = [*labels], vocabulary.entry(thing.name) or thing.name
    wanted = {name, *(sort for sort in vocabulary.sorts(name) if vocabulary.metres(sort))}
    entries = {label: vocabulary.entry(plain(label)) for label in labels}
    sorts = [one for one in labels if entries[one] in wanted or plain(one).endswith(f" {name}")]
    loose = [
        one for one, entry in entries.items() if entry and name in vocabulary.things[entry].loosely
    ]
    return same_thing(labels, thing, vocabulary) or (sorts if sorts[1:] else loose)


@lru_cache(2**16)
def plain(label: str) -> str:
    return singular(normalise(re.sub(r"[-_]", " ", label)))


@lru_cache(2**16)
def _spelling(name: str) -> str:
    return re.sub(r"[\W_]", "", plain(name))
