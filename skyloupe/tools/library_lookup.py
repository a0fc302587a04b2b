"""Looking a phrase up in the library, and boiling its examples down to one vector."""

import re

import numpy as np
from pydantic import BaseModel

from skyloupe.core.plan import Target
from skyloupe.core.settings import Proxy
from skyloupe.formats.examples import Kind
from skyloupe.models.encoder import Vectors, unit
from skyloupe.stores.library import Library
from skyloupe.tools.planning.words import normalise, singular
from skyloupe.tools.toolkit import Toolkit

_LABEL_COSINE = 0.8
_CAPTION_COSINE = 0.75
# A caption that holds the very name need not be close as a whole sentence.
_MENTION_COSINE = 0.15
# ImageRAG, section V-D4.
_DBSCAN_EPS, _DBSCAN_MIN_SAMPLES = 0.3, 5
_RERANK_KEEP = 3


class Match(BaseModel):
    """The labels or captions whose pictures stand for a phrase."""

    kind: Kind
    texts: list[str]


def library_lookup(kit: Toolkit, thing: Target) -> Match | None:
    """Labelled examples if there are any for `thing`, or else captioned ones."""
    library, entry = kit.library, kit.lexicon.vocabulary.entry
    labels = named_labels(library, thing)
    if not labels and (known := entry(thing.name)):
        labels = [label for label in library.counts("label") if entry(singular(label)) == known]
    if labels:
        return Match(kind="label", texts=labels)
    if near := library.nearest("label", thing.name, _LABEL_COSINE):
        return Match(kind="label", texts=[near[0][0]])
    mention = re.compile(rf"\b{re.escape(thing.name)}(?:e?s)?\b")
    captions = [
        caption
        for caption, cosine in library.nearest("caption", thing.name, _MENTION_COSINE)
        if cosine >= _CAPTION_COSINE or mention.search(caption)
    ]
    return Match(kind="caption", texts=captions) if captions else None


def named_labels(library: Library, thing: Target) -> list[str]:
    """The labels that are the thing's very name, as folders spell it: "tenniscourts"."""

    def spelling(name: str) -> str:
        return re.sub(r"[\W_]", "", singular(normalise(name)))

    labels = {label: spelling(label) for label in library.counts("label")}
    for name in map(spelling, (thing.phrase, thing.name)):
        if same := [label for label, spelt in labels.items() if spelt == name]:
            return same
    return []


def proxy_vector(kit: Toolkit, match: Match, phrase: Vectors, method: Proxy) -> Vectors:
    return proxy_of(kit.library.vectors(match.kind, match.texts, kit.encoder), phrase, method)


def proxy_of(examples: Vectors, phrase: Vectors, method: Proxy) -> Vectors:
    """The mean of all examples, of their largest cluster, or of those most like the phrase."""
    if method == "reranking":
        examples = examples[np.argsort(examples @ phrase)[-_RERANK_KEEP:]]
    elif method == "clustering":
        from sklearn.cluster import DBSCAN

        clusters = DBSCAN(_DBSCAN_EPS, min_samples=_DBSCAN_MIN_SAMPLES).fit_predict(examples)
        if (clusters >= 0).any():  # the paper is silent on having none; all examples then count
            examples = examples[clusters == np.bincount(clusters[clusters >= 0]).argmax()]
    return unit(examples.mean(0))
