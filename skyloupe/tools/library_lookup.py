"""Looking a phrase up in the library, and boiling its examples down to one vector."""

import re

import numpy as np
from pydantic import BaseModel

from skyloupe.core.plan import Target
from skyloupe.core.settings import Proxy
from skyloupe.core.trace import brief, current_span
from skyloupe.formats.labels.records import Kind
from skyloupe.models.encoder import Vectors, unit
from skyloupe.tools.names import same_thing
from skyloupe.tools.toolkit import Toolkit

_LABEL_COSINE = 0.8
_CAPTION_COSINE = 0.75
# A caption that holds the very name need not be close as a whole sentence.
_MENTION_COSINE = 0.15
# ImageRAG, section V-D4.
_DBSCAN_EPS, _DBSCAN_MIN_SAMPLES = 0.3, 5
_RERANK_KEEP = 3
_RECORDED = 5


class Match(BaseModel):
    """The labels or captions whose pictures stand for a phrase."""

    kind: Kind
    texts: list[str]


def library_lookup(kit: Toolkit, thing: Target) -> Match | None:
    """Labelled examples if there are any for `thing`, or else captioned ones."""
    library = kit.library
    if thing.like:
        return Match(kind="label", texts=[])
    if labels := same_thing(library.counts("label"), thing, kit.vocabulary):
        return Match(kind="label", texts=labels)
    thresholds = {"label": _LABEL_COSINE, "caption": _CAPTION_COSINE, "mention": _MENTION_COSINE}
    near = library.nearest("label", thing.name, _LABEL_COSINE)
    recorded = current_span().outputs[thing.name] = {"least cosines": thresholds}
    if near:
        recorded["labels"] = brief(dict(near[:_RECORDED]))
        return Match(kind="label", texts=[near[0][0]])
    mention = re.compile(rf"\b{re.escape(thing.name)}(?:e?s)?\b")
    near = library.nearest("caption", thing.name, _MENTION_COSINE)
    recorded["captions"] = brief(dict(near[:_RECORDED]))
    captions = [
        caption for caption, cosine in near if cosine >= _CAPTION_COSINE or mention.search(caption)
    ]
    return Match(kind="caption", texts=captions) if captions else None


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
