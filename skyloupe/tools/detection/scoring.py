"""Which proposals are the thing asked for.

A first opinion comes from the heat and the masks. Its surest objects then serve as examples, so
that the image itself says what the thing looks like here. Both opinions are logistic models,
the same for every kind of thing; `evals.fit_detector` fits their weights.
"""

from dataclasses import dataclass

import numpy as np
import shapely
from scipy.spatial import KDTree
from scipy.special import expit

from skyloupe.models.encoder import Vectors, unit
from skyloupe.tools.detection.pool import Indices, Numbers, Pool

Features = dict[str, Numbers]

FIRST = {"bias": -4.0, "quality": 2.92, "resolved": 0.99, "heat": 0.05, "level": 0.33, "probe": 2.1, "darkness": -4.17, "crop": 0.35, "crop level": 0.22}
SECOND = {"bias": -6.24, "quality": 1.29, "resolved": 0.16, "heat": 0.13, "level": 0.26, "contrast": 0.01, "darkness": -2.74, "crop": 0.02, "crop level": 0.28, "likeness": 7.31, "relative": 0.78, "kin3": 2.11, "company": 1.28, "crowd": 0.44, "size": 1.79, "slenderness": 1.4, "fill": 0.68, "brightness": 0.94, "part": -1.16}

_MAX_EXAMPLES = 200
_SELF_WEIGHT = 0.15  # how much a proposal may vouch for itself
_RIDGE, _WHITENING_FLOOR = 1, 2  # in units of the patch vectors' mean variance
_PART_PENALTY = 1.7  # log-odds, for lying inside a sure object
_CHECK_NOISE = 0.1


@dataclass(frozen=True)
class Verdict:
    scores: Numbers
    """The log-odds that each proposal is one whole instance."""
    first: Numbers
    """The same, before any examples were chosen."""
    ranked: Indices
    """The proposals that no better one overlaps, best first."""
    likeness: Vectors
    """Unit vectors whose products say how alike two proposals look."""


def judge(pool: Pool, prior: Numbers) -> Verdict:
    """`prior` is added to each proposal's log-odds."""
    own, looks = own_features(pool)
    first = first_opinion(pool, own) + prior
    scores = weigh(own | compared_features(pool, first, looks), SECOND) + prior
    return Verdict(scores, first, pool.separate(scores), looks)


def first_opinion(pool: Pool, own: Features, weights: dict[str, float] | None = None) -> Numbers:
    alone = weigh(own, weights or FIRST)
    return alone - _PART_PENALTY * _best_whole(pool, expit(alone - min(alone.max() - 1, 0)))


def weigh(features: Features, weights: dict[str, float]) -> Numbers:
    return np.array([*weights.values()]) @ np.stack([features[name] for name in weights])


def own_features(pool: Pool) -> tuple[Features, Vectors]:
    """What can be said of each proposal without choosing examples, and its whitened look."""
    patches, patch_heat = np.concatenate(pool.patches), np.concatenate(pool.patch_heat)
    mean = patches.mean(0)
    patches = patches - mean
    variances, axes = np.linalg.eigh(patches.T @ patches)
    looks = (pool.column("look") - mean) @ axes
    usual = variances.mean() + 1e-6
    variances = variances.clip(0)

    # Heat is blurred and noisy. What the segmenter's patches can predict of it is neither.
    hottest = np.maximum(patch_heat - np.percentile(patch_heat, 85), 0)
    probe = looks @ (hottest @ patches @ axes / (variances + _RIDGE * usual)) + hottest.mean()
    probe = probe / max(_top(probe), 1e-3)
    heat = pool.column("heat")
    whitened = unit(looks / np.sqrt(variances / usual + _WHITENING_FLOOR))
    features = {
        "bias": np.ones(len(heat)),
        "quality": pool.column("quality"),
        "votes": pool.column("votes"),
        "resolved": np.log(pool.column("tile_px").clip(max=64)),
        "heat": heat - _top(heat),
        "level": heat.clip(-8, 0),
        "contrast": (heat - pool.column("tile_heat")).clip(max=5),
        "probe": probe,
        "darkness": pool.column("darkness"),
    }
    return features | _crop_features(pool, whitened), whitened


def compared_features(pool: Pool, first: Numbers, looks: Vectors) -> Features:
    """How each proposal compares with the surest objects, and with those that it overlaps."""
    first = first - min(first.max() - 1, 0)
    separate = pool.separate(first)
    separate = separate[first[separate] > -3]
    examples = separate[:: len(separate) // _MAX_EXAMPLES + 1]
    trust = expit(2 * first[examples]) ** 2
    itself = pool.clashes[:, examples].toarray()
    itself[examples, np.arange(len(examples))] = True
    vouching = trust * np.where(itself, _SELF_WEIGHT, 1)
    weights = vouching / vouching.sum(1, keepdims=True)

    def like(values: Numbers, tolerance: float) -> Numbers:
        return np.asarray((_closeness(values, values[examples], tolerance) * weights).sum(1))

    area, chance = pool.column("shape.area"), expit(first)
    length, width = pool.column("shape.length_px"), pool.column("shape.width_px")
    (inner, outer), members = pool.nested, np.zeros(len(area))
    members[pool.separate(first - 2 * np.log(area))] = 1
    filled = (members * chance * area)[inner] / area[outer]
    cosines = looks @ looks[examples].T
    likeness = (cosines * weights).sum(1)
    size = np.log(area) / 2
    kin = (
        cosines.clip(0)
        * _closeness(size, size[examples], 0.5)
        * np.where(itself, 0, chance[examples])
    )
    centres = shapely.get_coordinates(shapely.centroid(pool.column("hull")))
    gaps, nearby = KDTree(centres[separate]).query(centres, k=[*range(1, 8)])
    nearby = separate[nearby.clip(max=len(separate) - 1)]
    beside = (gaps > width[:, None] / 2) & (gaps < 3 * length[:, None])
    company = beside * chance[nearby] * np.exp(-(((size[:, None] - size[nearby]) / 0.3) ** 2))
    return {
        "likeness": likeness,
        "relative": (likeness / max(np.average(likeness[examples], weights=trust), 0.1)).clip(
            0, 1.2
        ),
        "kin": kin.max(1),
        "kin3": np.log1p((kin**2).sum(1)),
        "company": np.log1p(company.sum(1)),
        "crowd": np.full(len(area), np.log(chance[separate].sum())),
        "size": like(np.log(area) / 2, 0.5),
        "slenderness": like(np.log(length / width), 0.3),
        "fill": like(area / (length * width), 0.1),
        "brightness": like(pool.column("brightness"), 50),
        "part": _best_whole(pool, chance),
        "group": np.bincount(outer, filled, len(area)),
    }


def _crop_features(pool: Pool, looks: Vectors) -> Features:
    """The crops' scores, spread by a Gaussian process to the proposals that look like them."""
    checked, scores = [*pool.checks], np.array([*pool.checks.values()])
    size = np.log(pool.column("shape.area")) / 2
    kernel = (looks @ looks[checked].T) * _closeness(size, size[checked], 0.7)
    best = np.sort(scores)[-3:].mean() if checked else 0
    unseen = min(np.percentile(scores, 25), best - 2) if checked else -2
    fit = np.linalg.solve(kernel[checked] + _CHECK_NOISE * np.eye(len(checked)), scores - unseen)
    crop = unseen + kernel @ fit
    return {"crop": (crop - best).clip(-8, 0), "crop level": crop.clip(-3, 3)}


def _best_whole(pool: Pool, chance: Numbers) -> Numbers:
    """For each proposal, the chance of the likeliest one that it is a part of."""
    inner, outer = pool.nested
    best = np.zeros(len(chance))
    np.maximum.at(best, inner, chance[outer])
    return best


def _closeness(values: Numbers, others: Numbers, tolerance: float) -> Numbers:
    return np.exp(-(((values[:, None] - others) / tolerance) ** 2))


def _top(values: Numbers) -> float:
    """A high value that neither one stray proposal nor a mass of cold ones can move."""
    return float(np.sort(values)[-max(len(values) // 50, 8) :].mean())
