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


def same_thing(labels: Iterable[str], thing: Target, vocabulary: Vocabulary) -> list[str]:
    """The labels that are its name, or else another of the vocabulary's names for it."""
    labels, entry = [*labels], vocabulary.entry(thing.name)
    same = spelt_alike(labels, thing)
    return same or [one for one in labels if entry and vocabulary.entry(plain(one)) == entry]


def covering(labels: Iterable[str], thing: Target, vocabulary: Vocabulary) -> list[str]:
    """Those, or else the labels that are its sorts: "small vehicle" and "large vehicle".

    One sort alone does not make up a thing: a detector of buses cannot count vehicles.
    """
    labels, name = [*labels], vocabulary.entry(thing.name) or thing.name
    wanted = {name, *(sort for sort in vocabulary.sorts(name) if vocabulary.metres(sort))}

    def is_sort(words: str) -> bool:
        endings = (words.split(" ", n)[-1] for n in range(words.count(" ") + 1))
        return bool(wanted & {vocabulary.entry(words), *(e for e in endings if e == name)})

    sorts = [label for label in labels if is_sort(plain(label))]
    return same_thing(labels, thing, vocabulary) or (sorts if sorts[1:] else [])


@lru_cache(2**16)
def plain(label: str) -> str:
    return singular(normalise(re.sub(r"[-_]", " ", label)))


@lru_cache(2**16)
def _spelling(name: str) -> str:
    return re.sub(r"[\W_]", "", plain(name))
