"""Which proposals are the thing asked for.

A first opinion comes from the heat, the masks and the crops. Its surest objects then serve as
examples, so that the image itself says what the thing looks like here. Both opinions are logistic
models, the same for every kind of thing. docs/accuracy.md says how they were fitted.
"""

from dataclasses import dataclass

import numpy as np
import shapely
from scipy import sparse
from scipy.spatial import KDTree
from scipy.special import expit

from skyloupe.core.rectangles import Numbers
from skyloupe.tools.detection.pool import Indices, Pool

Features = dict[str, Numbers]

FIRST = {
    "bias": -4.47,
    "quality": 3.11,
    "resolved": 0.95,
    "level": 0.24,
    "probe": 2.58,
    "darkness": -3.85,
    "crop": 0.32,
    "crop level": 0.4,
}
SECOND = {
    "bias": -4.1,
    "crop shortfall": 0.5,
    "quality": 0.86,
    "heat": 0.1,
    "level": 0.24,
    "darkness": -2.39,
    "crop level": 0.35,
    "likeness": 6.76,
    "relative": 2.02,
    "kin": 1.15,
    "company": 1.63,
    "size": 1.92,
    "slenderness": 2.03,
    "brightness": 0.58,
    "part": -1.57,
    "askew": -4,
}

_PART_PENALTY = 1.7  # log-odds, for lying inside a sure object
_MAX_EXAMPLES = 200
_LEAST_EXAMPLE = -3  # log-odds
_SELF_WEIGHT = 0.15  # how much a proposal may vouch for itself
_NEIGHBOURS = 7
_TOUCHING = 0.04  # of an object's size
_CHECK_NOISE = 0.1


@dataclass(frozen=True)
class Verdict:
    scores: Numbers
    """The log-odds that each proposal is one whole instance."""
    first: Numbers
    """The same, before any examples were chosen."""
    ranked: Indices
    """The proposals that no better one overlaps, best first."""


def judge(pool: Pool, prior: Numbers) -> Verdict:
    """`prior` is added to each proposal's log-odds."""
    crop, best_crop = _crop_scores(pool)
    own = own_features(pool, crop, best_crop)
    first = first_opinion(pool, weigh(own, FIRST) + prior)
    scores = weigh(own | compared_features(pool, first, crop), SECOND) + prior
    return Verdict(scores, first, pool.separate(scores))


def weigh(features: Features, weights: dict[str, float]) -> Numbers:
    return np.asarray(sum(weight * features[name] for name, weight in weights.items()))


def first_opinion(pool: Pool, alone: Numbers) -> Numbers:
    return alone - _PART_PENALTY * _best_whole(pool, expit(_with_a_sure_one(alone)))


def own_features(pool: Pool, crop: Numbers, best_crop: float) -> Features:
    """What can be said of each proposal without choosing examples."""
    heat = pool.column("heat")
    return {
        "bias": np.ones(len(heat)),
        "quality": pool.column("quality"),
        "resolved": np.log(pool.column("tile_px").clip(max=64)),
        "heat": heat - _top(heat),
        "level": heat.clip(-8, 0),
        "probe": pool.probe / max(_top(pool.probe), 1e-3),
        "darkness": pool.column("darkness"),  # a shadow has the shape, and the heat, of its caster
        "crop": (crop - best_crop).clip(-8, 0),
        "crop level": crop.clip(-3, 3),
    }


def compared_features(pool: Pool, first: Numbers, crop: Numbers) -> Features:
    """How each proposal compares with the surest objects, and with those about it."""
    first = _with_a_sure_one(first)
    chance, objects = expit(first), pool.separate(first)
    objects = objects[first[objects] > _LEAST_EXAMPLE]
    examples = objects[:_MAX_EXAMPLES]
    trust = expit(2 * first[examples]) ** 2
    itself = pool.clashes[:, examples].toarray()
    itself[examples, np.arange(len(examples))] = True
    weights = trust * np.where(itself, _SELF_WEIGHT, 1)
    weights /= weights.sum(1, keepdims=True)

    def like(values: Numbers, tolerance: float) -> Numbers:
        return np.asarray((_closeness(values, values[examples], tolerance) * weights).sum(1))

    size, cosines = _log_size(pool), pool.looks @ pool.looks[examples].T
    likeness = (cosines * weights).sum(1)
    kin = cosines.clip(0) * _closeness(size, size[examples], 0.5) * chance[examples] * ~itself
    return {
        "crop shortfall": (crop - np.average(crop[examples], weights=trust)).clip(-6, 0),
        "likeness": likeness,
        "relative": (likeness / max(np.average(likeness[examples], weights=trust), 0.1)).clip(
            0, 1.2
        ),
        "kin": np.log1p((kin**2).sum(1)),
        "company": _company(pool, objects, chance),
        "size": like(size, 0.5),
        "slenderness": like(
            np.log(pool.column("shape.length_px") / pool.column("shape.width_px")), 0.3
        ),
        "brightness": like(pool.column("brightness"), 50),
        "part": _best_whole(pool, chance),
        "askew": _askew(pool, objects, first),
    }


def _crop_scores(pool: Pool) -> tuple[Numbers, float]:
    """The crops' scores, spread by a Gaussian process to like proposals; and the best of them."""
    checked, scores = [*pool.checks], np.array([*pool.checks.values()])
    size = _log_size(pool)
    kernel = (pool.looks @ pool.looks[checked].T) * _closeness(size, size[checked], 0.7)
    best = np.sort(scores)[-3:].mean() if checked else 0
    unseen = min(np.percentile(scores, 25), best - 2) if checked else -2
    fit = np.linalg.solve(kernel[checked] + _CHECK_NOISE * np.eye(len(checked)), scores - unseen)
    return unseen + kernel @ fit, best


def _company(pool: Pool, objects: Indices, chance: Numbers) -> Numbers:
    """How many likely objects of its own size stand beside each proposal."""
    centres, size = pool.column("box.centre"), _log_size(pool)
    gaps, nearby = KDTree(centres[objects]).query(centres, _NEIGHBOURS)
    nearby = objects[nearby.clip(max=len(objects) - 1)]  # a missing one is infinitely far
    length, width = (pool.column(f"shape.{side}_px")[:, None] for side in ("length", "width"))
    beside = (gaps > width / 2) & (gaps < 3 * length)
    alike = np.exp(-(((size[:, None] - size[nearby]) / 0.3) ** 2))
    return np.asarray(np.log1p((beside * alike * chance[nearby]).sum(1)))


def _askew(pool: Pool, objects: Indices, first: Numbers) -> Numbers:
    """How surely each proposal juts from a better one, as a wing does. Neighbours are parallel."""
    hulls, lengths = pool.column("hull"), pool.column("shape.length_px")
    reach = _TOUCHING * pool.column("size")
    one, other = shapely.STRtree(hulls[objects]).query(hulls, "dwithin", reach)
    other = objects[other]
    axes = np.diff(pool.column("shape.length"), axis=1)[:, 0] / lengths[:, None]
    sine = np.abs(axes[one, 0] * axes[other, 1] - axes[one, 1] * axes[other, 0])
    slim = 1 - pool.column("shape.width_px") / lengths
    better = expit(first[other]) * expit(2 * (first[other] - first[one]) + 1)
    pairs = sparse.csr_array(
        (better * sine * np.maximum(slim[one], slim[other]), (one, other)), shape=pool.inside.shape
    )
    return np.asarray((pairs - pairs * pool.clashes).max(axis=1).toarray())


def _best_whole(pool: Pool, chance: Numbers) -> Numbers:
    """For each proposal, the chance of the likeliest one that it is a part of."""
    inner, outer = pool.nested
    best = np.zeros(len(chance))
    np.maximum.at(best, inner, chance[outer])
    return best


def _with_a_sure_one(scores: Numbers) -> Numbers:
    """The search has found that the thing is there, so the best proposal is probably one."""
    return scores + max(1 - float(scores.max()), 0)


def _log_size(pool: Pool) -> Numbers:
    return np.log(pool.column("shape.area")) / 2


def _closeness(values: Numbers, others: Numbers, tolerance: float) -> Numbers:
    return np.exp(-(((values[:, None] - others) / tolerance) ** 2))


def _top(values: Numbers) -> float:
    """A high value that neither one stray proposal nor a mass of cold ones can move."""
    return float(np.sort(values)[-min(max(len(values) // 50, 8), 25) :].mean())
