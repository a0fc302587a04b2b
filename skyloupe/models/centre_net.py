"""A small oriented detector: a heat map of centres for each class, and a rectangle at each."""

import copy
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d
from torch.nn.utils.fusion import fuse_conv_bn_eval

from skyloupe.core.rectangles import Numbers, separate, to_corners
from skyloupe.imagery.rendering import Pixels
from skyloupe.models.backbone import WIDTHS, Backbone

STRIDE = 4
USUAL_LOG_SIZE = 3.0
_COARSE, _FINE = 64, 32  # channels
_RARE = -4.0  # log-odds that a cell is a centre, before training
_LEAST_SCORE = 0.05
_MOST_PEAKS = 20_000  # in one picture


class Detections(NamedTuple):
    corners: Numbers
    classes: NDArray[np.intp]
    scores: Numbers

    def where(self, chosen: NDArray[np.bool_] | NDArray[np.intp]) -> "Detections":
        return Detections(self.corners[chosen], self.classes[chosen], self.scores[chosen])

    @classmethod
    def joined(cls, parts: list["Detections"]) -> "Detections":
        empty = cls(np.zeros((0, 4, 2)), np.zeros(0, np.intp), np.zeros(0))
        return cls(*map(np.concatenate, zip(empty, *parts, strict=True)))


class CentreNet(nn.Module):
    def __init__(self, classes: int, pretrained: bool = False) -> None:
        super().__init__()
        self.classes, self.backbone = classes, Backbone(pretrained)
        self.sideways = nn.ModuleList(map(_layer, WIDTHS, (_FINE, _COARSE, _COARSE)))
        self.middle = nn.Sequential(_layer(_COARSE, _COARSE, 3), _layer(_COARSE, _FINE))
        self.fine = _layer(_FINE, _FINE, 3)
        self.head = nn.Conv2d(_FINE, classes + 5, 1)
        with torch.no_grad():
            self.head.weight *= 0.1
            self.head.get_parameter("bias").copy_(torch.tensor([_RARE] * classes + [0.0] * 5))

    def forward(self, pictures: Tensor) -> Tensor:
        """For each cell: log-odds by class; then `to_numbers`, from the cell and the usual size."""
        fine, middle, coarse = (
            layer(one) for layer, one in zip(self.sideways, self.backbone(pictures), strict=True)
        )
        middle = self.middle(middle + interpolate(coarse, scale_factor=2, mode="bilinear"))
        out: Tensor = self.head(
            self.fine(fine + interpolate(middle, scale_factor=2, mode="bilinear"))
        )
        return out


class ReadyNet:
    """A trained network, made ready to run. Safe to share between threads."""

    def __init__(self, network: CentreNet, oriented: bool, device: str) -> None:
        self._network = copy.deepcopy(network).eval()
        self._oriented = oriented
        self._device = device
        for parent in self._network.modules():
            children = [*parent.named_children()]
            for (name, layer), (following, norm) in pairwise(children):
                if isinstance(layer, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(parent, name, fuse_conv_bn_eval(layer, norm))
                    setattr(parent, following, nn.Identity())
        self._network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def __call__(self, picture: Pixels, turns: int = 1) -> Detections:
        """With several `turns`, the heat is the mean over as many quarter turns of the picture."""
        height, width = picture.shape[:2]
        padded = np.pad(picture, [(0, -height % 16), (0, -width % 16), (0, 0)])
        pixels, count = torch.from_numpy(padded).to(self._device)[None], self._network.classes
        out = self._network(pixels)[0]
        heat = out[:count].sigmoid()
        for turn in (2, 1, 3)[: turns - 1]:
            turned = self._network(pixels.rot90(turn, (1, 2)).contiguous())[0, :count]
            heat += turned.sigmoid().rot90(-turn, (1, 2))
        best, classes = (heat / turns).max(0)
        peaks = (best == max_pool2d(best[None], 3, 1, 1)[0]) & (best > _LEAST_SCORE)
        rows, columns = peaks.nonzero()[
            best[peaks].argsort(descending=True, stable=True)[:_MOST_PEAKS]
        ].T
        numbers = out[count:, rows, columns].T.double().cpu().numpy()
        cells = torch.column_stack([columns, rows]).cpu().numpy()
        numbers[:, :2] = (cells + 0.5 + numbers[:, :2]) * STRIDE
        numbers[:, 2:] = numbers[:, 2:].clip(-4, 4) * (1, 1, self._oriented)
        numbers[:, 2] += USUAL_LOG_SIZE
        found = Detections(
            to_corners(numbers),
            classes[rows, columns].cpu().numpy(),
            best[rows, columns].double().cpu().numpy(),
        )
        found = found.where((numbers[:, :2] < (width, height)).all(1))
        return found.where(separate(found.corners, found.scores))


def _layer(inputs: int, outputs: int, side: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
