"""AeroRAG's prototype-based relation network: its equations 2 to 6, after PE-Net."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from scipy.spatial import KDTree
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, normalize, relu

from skyloupe.core.geometry import Box
from skyloupe.core.progress import report
from skyloupe.imagery.raster import Raster
from skyloupe.models.backbone import WIDTHS, Backbone, load_weights

Pair = tuple[int, int]

_STRIP = 128, 64  # pixels: along a pair, and across it
_CELLS = 1, 4
_OBJECT_WIDTH, _GEOMETRY = sum(WIDTHS), 6
_WIDTH, _TEMPERATURE, _DROPOUT = 128, 0.1, 0.2
_NEIGHBOURS, _BATCH = 8, 32


class RelationNet(nn.Module):
    things: Tensor
    predicates: Tensor
    mean: Tensor
    spread: Tensor

    def __init__(self, things: Tensor, predicates: Tensor) -> None:
        """The prototypes, t: the sentence vectors of the names. Predicate 0 is "no relation"."""
        super().__init__()
        self.register_buffer("things", things)
        self.register_buffer("predicates", predicates)
        width = 2 * _OBJECT_WIDTH + _OBJECT_WIDTH * _CELLS[1] + _GEOMETRY
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.w_subject, self.w_object, self.w_predicate = (
            nn.Linear(things.shape[1], _WIDTH, bias=False) for _ in range(3)
        )
        self.m_object = _to_semantic(_OBJECT_WIDTH)
        self.m_pair = _to_semantic(width - 2 * _OBJECT_WIDTH)
        self.gate_subject, self.gate_object, self.gate_pair = (
            nn.Linear(2 * _WIDTH, _WIDTH) for _ in range(3)
        )

    def forward(self, classes: Tensor, features: Tensor) -> Tensor:
        """The log-odds of each predicate, given each pair's two classes and its `pair_features`."""
        scaled = (features - self.mean) / self.spread
        e_i, e_j, e_p = scaled.tensor_split([_OBJECT_WIDTH, 2 * _OBJECT_WIDTH], dim=1)
        t_i = self.w_subject(self.things[classes[:, 0]])
        t_j = self.w_object(self.things[classes[:, 1]])
        o_i = t_i + _gated(self.gate_subject, t_i, self.m_object(e_i))  # equations 2 and 5
        o_j = t_j + _gated(self.gate_object, t_j, self.m_object(e_j))  # 3
        fused = relu(o_i + o_j) - (o_i - o_j) ** 2
        u_p = _gated(self.gate_pair, fused, self.m_pair(e_p))  # 6
        # By equation 4 a predicate is W t + u, and it should be what its two ends fuse to.
        prototypes = normalize(self.w_predicate(self.predicates), dim=1)
        return normalize(fused - u_p, dim=1) @ prototypes.T / _TEMPERATURE


def neighbours(boxes: Sequence[Box], reach: float) -> list[Pair]:
    """The pairs worth judging, both ways round."""
    if len(boxes) < 2:
        return []
    centres = np.array([box.centre for box in boxes])
    nearest = KDTree(centres).query(centres, min(_NEIGHBOURS + 1, len(boxes)))[1].tolist()
    near = {
        (a, b)
        for a, row in enumerate(nearest)
        for b in row
        if a != b and span(boxes[a], boxes[b]) <= reach
    }
    return sorted(near | {(b, a) for a, b in near})


def span(one: Box, other: Box) -> float:
    """From centre to centre, in lengths of the larger."""
    return float(np.hypot(*np.subtract(one.centre, other.centre))) / max(
        one.longer_side, other.longer_side
    )


@torch.no_grad()
def pair_features(
    backbone: Backbone, raster: Raster, boxes: Sequence[Box], pairs: Sequence[Pair]
) -> Tensor:
    """e_i, e_j and e_p. A pair is turned to lie with its subject on the left, so that what lies
    between the two always looks alike; its true direction is given as numbers."""
    side, involved = _STRIP[1], sorted({n for pair in pairs for n in pair})
    crops = [
        raster.read(boxes[n].square(1.2 * boxes[n].longer_side, raster.bounds), (side, side))
        for n in involved
    ]
    own = dict(zip(involved, _pooled(backbone, crops, (1, 1)), strict=True))
    rows = []
    for start in range(0, len(pairs), _BATCH):
        report("Looking at pairs", start, len(pairs))
        batch = pairs[start : start + _BATCH]
        strips = _pooled(backbone, [_strip(raster, boxes[a], boxes[b]) for a, b in batch], _CELLS)
        rows += [
            torch.cat([own[a], own[b], strip, torch.tensor(_geometry(boxes[a], boxes[b]))]).float()
            for (a, b), strip in zip(batch, strips, strict=True)
        ]
    return torch.stack(rows)


def _pooled(backbone: Backbone, pictures: Sequence[NDArray[np.uint8]], cells: Pair) -> Tensor:
    batches = torch.split(torch.from_numpy(np.stack(pictures)), _BATCH)
    return torch.cat(
        [
            torch.cat([adaptive_avg_pool2d(m, cells).flatten(1) for m in backbone(b)], 1)
            for b in batches
        ]
    )


def _strip(raster: Raster, subject: Box, other: Box) -> NDArray[np.uint8]:
    way = np.subtract(other.centre, subject.centre)
    length = max(subject.longer_side, other.longer_side)
    apart, middle = float(np.hypot(*way)), np.add(subject.centre, way / 2)
    along = way / apart if apart else np.array([1.0, 0])
    step = max(apart + length, 2 * length) / _STRIP[0]  # image pixels for each of the strip's
    window = Box(*middle, *middle).grown(0.6 * step * _STRIP[0]).clipped(raster.bounds).rounded()
    picture = Image.fromarray(raster.view(window, max(round(window.longer_side / step), 1)))
    turn = np.array([along, (-along[1], along[0])]).T
    origin = (middle - window[:2]) / step - turn @ np.divide(_STRIP, 2)
    matrix = np.column_stack([turn, origin]).ravel().tolist()
    return np.asarray(
        picture.transform(_STRIP, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
    )


def _geometry(subject: Box, other: Box) -> list[float]:
    way = np.subtract(other.centre, subject.centre)
    shared = subject.overlap(other)
    return [
        *(way / (np.hypot(*way) + 1e-6)).tolist(),
        float(np.log1p(span(subject, other))),
        float(np.log(subject.area / other.area)),
        shared / subject.area,
        shared / other.area,
    ]


def _to_semantic(width: int) -> nn.Module:
    return nn.Sequential(
        nn.Dropout(_DROPOUT), nn.Linear(width, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH)
    )


def _gated(gate: nn.Module, meaning: Tensor, looks: Tensor) -> Tensor:
    """The paper's sigma is ReLU."""
    return relu(gate(torch.cat([meaning, looks], dim=1))) * looks


class RelationJudge:
    """A trained network, made ready to run."""

    def __init__(self, weights: Mapping[str, NDArray[Any]], name: str) -> None:
        prototypes = (torch.tensor(weights.get(key, [[0.0]])) for key in ("things", "predicates"))
        self._network, self._backbone = RelationNet(*prototypes).eval(), Backbone(True).eval()
        load_weights(self._network, weights, name)

    @torch.no_grad()
    def __call__(
        self, raster: Raster, boxes: Sequence[Box], classes: Sequence[int], pairs: Sequence[Pair]
    ) -> list[int]:
        """Each pair's predicate; 0 for none."""
        features = pair_features(self._backbone, raster, boxes, pairs)
        return list(
            self._network(torch.tensor(classes)[torch.tensor(pairs)], features).argmax(1).tolist()
        )
