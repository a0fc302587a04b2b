"""ImageRAG's retrieval (its sections IV and V), with the paper's constants."""

from collections import Counter

import numpy as np
from scipy.special import softmax

from skyloupe.core.answer import Evidence
from skyloupe.core.geometry import Box
from skyloupe.core.trace import current_span
from skyloupe.models.encoder import Vectors, unit
from skyloupe.stores.index import ImageIndex
from skyloupe.tools.library_lookup import Match, proxy_vector
from skyloupe.tools.toolkit import Toolkit

_FAST_CUES, _SLOW_CUES, _FREQUENT = 5, 3, 2
_CLIP_TEMPLATES = ("a photo of a {}.", "a photo of the small {}.", "a photo of the large {}.")


def fast_cues(kit: Toolkit, image: str, phrases: list[str], patches: list[Box]) -> list[Evidence]:
    """Section V-C: each key phrase, and a sentence of them all, against every patch."""
    rows = list(dict.fromkeys([*phrases, " and ".join(phrases)]))
    vectors = np.stack([_phrase_vector(kit, row) for row in rows])
    cues = _select(kit.index(image), rows, vectors, patches)[:_FAST_CUES]
    epsilon = kit.settings.epsilon
    for cue in cues:
        why = "" if cue.score > epsilon else f"scored under {epsilon}"
        current_span().weigh(cue.label, [(cue.box, cue.score, why)])
    return [cue for cue in cues if cue.score > epsilon]


def lookup(kit: Toolkit, phrase: str) -> Match | None:
    """Section V-D3: labels within the first distance, or else captions within the second."""
    # Its distances are Chroma's squared L2, which is 2 - 2 cos.
    library, settings = kit.library, kit.settings
    if labels := library.nearest("label", phrase, 1 - settings.label_delta / 2):
        return Match(kind="label", texts=[text for text, _ in labels])
    captions = library.nearest("caption", phrase, 1 - settings.caption_delta / 2)
    return Match(kind="caption", texts=[text for text, _ in captions]) if captions else None


def slow_cues(
    kit: Toolkit, image: str, matches: dict[str, Match], patches: list[Box]
) -> list[Evidence]:
    """Section V-E: each phrase's proxy against every patch."""
    method = kit.settings.proxy or "clustering"
    proxies = [proxy_vector(kit, m, _phrase_vector(kit, p), method) for p, m in matches.items()]
    index = kit.index(image)
    scores = _scores(index, np.stack(proxies), patches)
    best = np.argsort(-scores.max(0))[:_SLOW_CUES]
    return _cues(index, list(matches), scores, patches, best.tolist())


def select_patches(scores: Vectors) -> list[int]:
    """Section V-C3: the two patches most often among the phrases' best, and each phrase's first."""
    ranked = np.argsort(-scores, axis=1)[:, :_FAST_CUES]
    frequent = [patch for patch, _ in Counter(ranked.T.ravel().tolist()).most_common(_FREQUENT)]
    return sorted({*frequent, *ranked[:, 0].tolist()}, key=lambda patch: -scores[:, patch].max())


def _select(
    index: ImageIndex, labels: list[str], vectors: Vectors, patches: list[Box]
) -> list[Evidence]:
    scores = _scores(index, vectors, patches)
    return _cues(index, labels, scores, patches, select_patches(scores))


def _scores(index: ImageIndex, queries: Vectors, patches: list[Box]) -> Vectors:
    """Equations 11 and 16: for each query, a softmax over the patches."""
    pooled = np.array([grid.pooled for grid in index.grids(patches, "Encoding patches")])
    return np.asarray(softmax(index.encoder.info.logit_scale * queries @ pooled.T, axis=1))


def _cues(
    index: ImageIndex, labels: list[str], scores: Vectors, patches: list[Box], chosen: list[int]
) -> list[Evidence]:
    return [
        Evidence(
            label=labels[scores[:, n].argmax()],
            score=float(scores[:, n].max()),
            box=patches[n],
            lonlat=index.raster.lonlat(patches[n].centre),
        )
        for n in chosen
    ]


def _phrase_vector(kit: Toolkit, phrase: str) -> Vectors:
    return unit(kit.texts([template.format(phrase) for template in _CLIP_TEMPLATES]).mean(0))
