"""Finding a thing across many indexed images.

Qdrant narrows all their tiles to a few hundred, the stored heat of those to a few, and only those
few are opened and searched as a question would search them.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from scipy.ndimage import gaussian_filter

from skyloupe.core.answer import Hit, Hits
from skyloupe.core.errors import ImageError, InputError
from skyloupe.core.geometry import Box
from skyloupe.core.plan import Plan
from skyloupe.core.progress import report
from skyloupe.imagery.files import public_name
from skyloupe.models.encoder import Vectors
from skyloupe.stores.index import StoredTiles
from skyloupe.stores.places import open_places
from skyloupe.stores.token_grid import TokenGrid
from skyloupe.tools import retrieval
from skyloupe.tools.answering.viewed import as_viewed
from skyloupe.tools.library_lookup import library_lookup
from skyloupe.tools.planning.question import checked_question
from skyloupe.tools.planning.rules import plan_by_rules
from skyloupe.tools.query import SMOOTHING, Query
from skyloupe.tools.scene.layout import Layout
from skyloupe.tools.spots import hot_spots
from skyloupe.tools.toolkit import Toolkit

MAX_HITS = 100
_PARTS = 5  # vectors for each tile, beside that of the whole
_SHORTLIST = 600  # points, and so many more for each 10 hits
_SPARE_TILES = 3  # beyond the hits asked for


def search_images(kit: Toolkit, text: str, images: Sequence[str], top: int) -> Hits:
    plan = plan_by_rules(checked_question(text, None)[0])
    if not (plan.targets and 0 < top <= MAX_HITS):
        raise InputError(f"Name a thing to search for, and ask for 1 to {MAX_HITS} places.")
    thing, names, indexes = plan.targets[0], dict[str, str](), dict[str, StoredTiles]()
    unindexed = []
    for done, image in enumerate(images):
        report("Looking for the images' indexes", done, len(images))
        with suppress(ImageError):
            fingerprint = kit.images.fingerprint(image)
            if stored := StoredTiles.of(kit.cache.images / fingerprint, kit.encoder.info):
                names.setdefault(fingerprint, image)
                indexes[fingerprint] = stored
                continue
        unindexed.append(public_name(image))
    if not indexes:
        raise InputError("None of these images is indexed. Run `skyloupe index` on them first.")

    query = kit.lexicon.text_query(thing, plan.surroundings)
    tiles = _shortlist(kit, query, indexes, _SHORTLIST * (1 + top // 10))
    grids = ((f, box, indexes[f].grid(box)) for f, box in tiles)
    spots = [(f, hot_spots(query.view(box, grid))[0]) for f, box, grid in grids if grid]
    hits, checked = list[Hit](), list[tuple[str, Box]]()
    for fingerprint, hot in sorted(spots, key=lambda one: -one[1].promise):
        spot = hot.box
        if len(checked) == top + _SPARE_TILES:
            break
        if not any(f == fingerprint and area.holds(spot.centre) for f, area in checked):
            report("Checking the best places", len(checked), top + _SPARE_TILES)
            raster = kit.open(names[fingerprint]).raster
            area = spot.square(max(2 * spot.longer_side, 2 * kit.encoder.info.side), raster.bounds)
            checked.append((fingerprint, area))
            new = _check(kit, names[fingerprint], plan, area)
            if new and not any(_is_same(new, old) for old in hits):
                hits.append(new)
    notes = [f"The search did not check '{words}'." for words in _unchecked(plan)]
    if not kit.vocabulary.entry(thing.name) and library_lookup(kit, thing):
        notes.append(f"'{thing.name}' was sought by its words, not by the library's examples.")
    hits.sort(key=lambda one: (not one.fits, -one.score))
    return Hits(
        hits=hits[:top], searched=len(images) - len(unindexed), unindexed=unindexed, notes=notes
    )


def _shortlist(
    kit: Toolkit, query: Query, indexes: dict[str, StoredTiles], limit: int
) -> list[tuple[str, Box]]:
    key, width = kit.encoder.info.key, len(query.target)
    with open_places(kit.settings, kit.cache.places, key, width) as places:
        filed = places.filed(indexes)
        behind = {f: index for f, index in indexes.items() if filed.get(f) != index.count}
        for done, (fingerprint, index) in enumerate(behind.items()):
            report("Filing the images in Qdrant", done, len(behind))
            tiles = ((box, _distinct_parts(grid)) for box, grid in index.grids())
            places.file(fingerprint, index.count, tiles)
        # As near to the odds against all the rivals as one dot product comes.
        return places.nearest(query.target - query.rivals.mean(0), indexes, limit)


def _distinct_parts(grid: TokenGrid) -> Vectors:
    """A small object is lost in its tile's own vector, so the oddest patches join it."""
    tokens = gaussian_filter(grid.tokens(), (SMOOTHING, SMOOTHING, 0)).reshape(-1, len(grid.mean))
    gaps, chosen = np.linalg.norm(tokens - grid.mean, axis=1), []
    for _ in range(_PARTS):
        chosen.append(tokens[gaps.argmax()])
        gaps = np.minimum(gaps, np.linalg.norm(tokens - chosen[-1], axis=1))
    return np.vstack([grid.pooled, *chosen]).astype(np.float32)


def _check(kit: Toolkit, image: str, plan: Plan, area: Box) -> Hit | None:
    """Only the best, so that one crowd does not take up the whole list."""
    raster, thing = kit.raster(image), plan.targets[0]
    near = plan.model_copy(
        update={"intent": "locate", "targets": [thing], "anchors": plan.conditions}
    )
    found = retrieval.text_image_retrieval(kit, image, near, [area] * len(near.sought))[0].found
    if not (best := max(found, key=lambda one: (one.fits, one.confidence), default=None)):
        return None
    (evidence,) = Layout(raster, [best]).evidence([thing.phrase])
    return Hit(image=public_name(image), fits=best.fits, **dict(as_viewed(evidence, raster)))


def _is_same(one: Hit, other: Hit) -> bool:
    return one.image == other.image and one.box.is_mostly_shared(other.box)


def _unchecked(plan: Plan) -> list[str]:
    thing = plan.targets[0]
    exact = [
        *thing.sizes,
        thing.rank,
        thing.region,
        *(a for a in plan.anchors if a.gap or a.negated),
    ]
    others = (f"and the {other.phrase}" for other in plan.targets[1:])
    return [*plan.unchecked, *(one.words for one in exact if one), *others]
