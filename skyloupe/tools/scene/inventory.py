"""What is in an image, when no question says what to look for."""

import numpy as np
from pydantic import BaseModel
from scipy.ndimage import gaussian_filter

from skyloupe.core.findings import CONFIDENT, Census
from skyloupe.core.geometry import Box
from skyloupe.core.plan import Target
from skyloupe.core.trace import brief, current_span
from skyloupe.tools.detection.sliding import distinct
from skyloupe.tools.names import plain
from skyloupe.tools.query import SMOOTHING
from skyloupe.tools.scene.census import CensusTaker, is_too_coarse
from skyloupe.tools.search import Scope, search
from skyloupe.tools.toolkit import Toolkit

_CANDIDATES, _MAX_KINDS = 12, 8
_MAX_TILES = 24  # for each kind; a town's houses would otherwise take minutes
_LEAST_PROMISE = -1.5  # log-odds
_LEAST_COVER = 0.04  # of the image


class Inventory(BaseModel):
    censuses: dict[str, Census]
    cover: list[str]


def take_inventory(kit: Toolkit, image: str, taker: CensusTaker) -> Inventory:
    """The countable things that are surely there, and what covers the ground."""
    store, models = kit.objects(image), kit.trained.all("detector")
    asked = Inventory.__name__, taker.area, [model.weights for model in models]
    if stored := store.get(*asked):
        inventory = Inventory.model_validate_json(stored)
    else:
        taught = [
            taker.kind(Target(name=plain(name))) for model in models for name in model.classes
        ]
        inventory = _fresh(kit, image, taker, taught)
        store.put(inventory.model_dump_json(), *asked)
    corrected = {
        name: taker.corrected(Target(name=name), one) for name, one in inventory.censuses.items()
    }
    return inventory.model_copy(update={"censuses": corrected})


def _fresh(kit: Toolkit, image: str, taker: CensusTaker, taught: list[Target]) -> Inventory:
    index = kit.index(image)
    levels = range(len(index.levels))
    tiles = [tile for level in levels[1:3] or levels for tile in index.tiles_on(taker.area, level)]
    candidates, cover = survey(kit, image, tiles)
    candidates = [*dict.fromkeys([*taught, *candidates])]
    taker.slide(candidates)
    censuses: dict[str, Census] = {}
    for kind in candidates:
        if len(censuses) < _MAX_KINDS and (census := _census(kit, image, taker, kind)):
            listed = [one for earlier in censuses.values() for one in earlier.matches]
            new = len(distinct([*listed, *census.matches])) - len(distinct(listed))
            # The same objects under a second name, as "vehicle" after "car", are left out.
            if new > len(census.matches) / 2:
                censuses[kind.name] = census
    return Inventory(censuses=censuses, cover=cover)


def _census(kit: Toolkit, image: str, taker: CensusTaker, kind: Target) -> Census | None:
    if taker.is_slid(kind):
        return taker.stored(kind)
    found = search(kit.index(image), kit.lexicon.text_query(kind), Scope(taker.area))
    if found.confidence < CONFIDENT:
        return None
    census = taker.detected(kind, found, max_tiles=_MAX_TILES)
    if census.complete:  # just what a question about this kind would have found
        taker.keep(kind, census)
    return census


def survey(kit: Toolkit, image: str, tiles: list[Box]) -> tuple[list[Target], list[str]]:
    """The likeliest countable things and the commonest ground, from one look at every tile."""
    index, lexicon, vocabulary = kit.index(image), kit.lexicon, kit.vocabulary
    names = vocabulary.names
    rivals = np.array(
        [[n not in vocabulary.with_overlaps({name}) for n in names] for name in names]
    )
    promise, cover = np.full(len(names), -np.inf), np.zeros(len(names))

    def log_odds(cosines: np.ndarray) -> np.ndarray:
        logits = (cosines - cosines.max(-1, keepdims=True)) * index.encoder.info.logit_scale
        return np.asarray(logits - np.log(np.exp(logits) @ rivals.T + 1e-12))

    for tile, grid in zip(tiles, index.grids(tiles, "Surveying"), strict=True):
        cosines = grid.similarity(lexicon.things)
        seen = index.raster.coverage.patches(tile, len(cosines))
        heat = gaussian_filter(log_odds(cosines), (SMOOTHING, SMOOTHING, 0))[seen]
        promise = np.maximum(promise, heat.max(0) + 0.6 * log_odds(lexicon.things @ grid.pooled))
        cover += np.bincount(cosines[seen].argmax(-1), minlength=len(names))

    likeliest = (
        Target(name=names[n]) for n in np.argsort(-promise) if promise[n] >= _LEAST_PROMISE
    )
    kinds = [k for k in likeliest if vocabulary.metres(k.name) and not is_too_coarse(kit, image, k)]
    widespread = (names[n] for n in np.argsort(-cover) if cover[n] > _LEAST_COVER * cover.sum())
    current_span().outputs["promise"] = {k.name: brief(promise[names.index(k.name)]) for k in kinds}
    return kinds[:_CANDIDATES], [name for name in widespread if vocabulary.things[name].ground]
