"""Words as the encoder sees them: turns a phrase, or example pictures, into a query."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from skyloupe.core.lazy import loaded_once
from skyloupe.core.plan import Target
from skyloupe.models.encoder import Vectors, unit
from skyloupe.stores.texts import TextVectors
from skyloupe.tools.query import Query
from skyloupe.tools.vocabulary import Vocabulary

# Of the wordings tried, this one made scores the most alike from one kind of thing to the next.
_TEMPLATE = "a satellite image of a {}."
# For a name outside the vocabulary, things whose words are this close are taken as its synonyms
# ("sedan" and "car"). A cosine, after the part that all the texts share is removed.
_SYNONYM_COSINE = 0.55
_LOOKS_ALIKE = 0.05  # the share of the examples' likeness from which a thing is no rival
_EXAMPLE_WEIGHT = 0.5
_BREAK_EVEN = 0.7  # of the way from the background to the proxy; look-alikes get about half way


class Lexicon:
    def __init__(self, vocabulary: Vocabulary, texts: TextVectors, logit_scale: float) -> None:
        self.vocabulary, self._texts, self._logit_scale = vocabulary, texts, logit_scale

    def vectors(self, phrases: Sequence[str]) -> Vectors:
        return self._texts([_TEMPLATE.format(phrase) for phrase in phrases])

    def text_query(self, target: Target, surroundings: Sequence[Target] = ()) -> Query:
        """`surroundings` are expected beside the target, so they do not compete with it."""
        vocabulary = self.vocabulary
        entry = vocabulary.entry(target.name)
        same = {entry} if entry else self._synonyms(target.name)
        same |= vocabulary.mentioned(target.detail if entry else target.phrase)
        allies = vocabulary.with_overlaps(same)
        allies |= {name for other in surroundings for name in vocabulary.mentioned(other.name)}
        phrases = [target.phrase, entry or target.phrase]
        if entry and (seen_as := vocabulary.things[entry].seen_as):
            phrases = [target.model_copy(update={"name": name}).phrase for name in seen_as]
        vector = unit(self.vectors(phrases).mean(0))
        return Query(target.phrase, vector, self._rivals(allies), self._logit_scale)

    def example_query(
        self, label: str, proxy: Vectors, background: Vectors, words: Query | None = None
    ) -> Query:
        """A query for what looks like `proxy`, in an image whose typical tile is `background`.

        All overhead pictures have high cosines with each other, so only the way in which the
        proxy differs from the background tells places apart. Pictures and texts lie apart in the
        encoder's space; adding the things that the proxy resembles lets it meet the same rivals,
        and the same calibration, as a phrase. `words`, if given, takes the place of those things.
        """
        likeness = softmax(self.things @ proxy * self._logit_scale)
        alike = {
            n for n, x in zip(self.vocabulary.names, likeness, strict=True) if x > _LOOKS_ALIKE
        }
        difference = _EXAMPLE_WEIGHT * (proxy - background)
        return Query(
            label,
            difference + (words.target if words else likeness @ self.things),
            words.rivals if words else self._rivals(alike),
            self._logit_scale,
            offset=float(difference @ (background + _BREAK_EVEN * (proxy - background))),
        )

    @loaded_once
    def things(self) -> Vectors:
        return self.vectors(self.vocabulary.names)

    def _synonyms(self, name: str) -> set[str]:
        shared = self.things.mean(0)
        cosines = unit(self.things - shared) @ unit(self.vectors([name])[0] - shared)
        return {self.vocabulary.names[n] for n in np.flatnonzero(cosines > _SYNONYM_COSINE)}

    def _rivals(self, allies: set[str]) -> Vectors:
        competing = np.array([name not in allies for name in self.vocabulary.names])
        return self.things[competing] if competing.any() else self.things
