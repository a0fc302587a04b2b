"""Training a detector from boxes, with no setting to tune.

It first learns at every zoom worth trying, and the held-out part picks one. It then learns at that
zoom, above all from its own mistakes, and the held-out part sets the threshold and gives the
accuracy. A short last stage takes in the held-out part too.
"""

import time
from collections.abc import Sequence
from math import cos, pi, sqrt

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid
from torch.optim.swa_utils import AveragedModel

from skyloupe.core.errors import InputError
from skyloupe.core.progress import report
from skyloupe.core.rectangles import Numbers, matched, sizes
from skyloupe.formats.labels.records import LabelledImage
from skyloupe.imagery.raster import ground_scale
from skyloupe.models.backbone import BACKBONE, weights_of
from skyloupe.models.centre_net import CentreNet, ReadyNet
from skyloupe.stores.trained import TrainedModel, Weights
from skyloupe.training.batches import Batch, Cropper, Place
from skyloupe.training.sheets import Opener, Sheet, cut_sheets, held_out

MIN_BOXES, MAX_CLASSES = 3, 200
MOST_STEPS = 4000
_MOST_SECONDS = 520  # a slow or busy machine takes fewer steps
_READING_SECONDS = 40  # of those; reading that takes longer is not made up for
_LARGEST_PX, _SMALLEST_PX = 40, 14  # a usual object is shown at most so large, and at least so
_ZOOMS, _JITTER = (1, 0.75, 0.55), 1.3
_ZOOM_AT, _MISTAKES_AT, _THRESHOLD_AT = 0.3, 0.55, 0.8  # shares of the training
_RATE, _AVERAGED_STEPS = 1.5e-3, 60
_LEAST_HELD_OUT = 8  # objects
_USUAL_THRESHOLD, _ITS_WEIGHT = 0.43, 4  # as much as so many held-out images
_JUDGED_PIXELS = 25e6  # at a time
_THRESHOLDS = np.arange(0.1, 0.8, 0.01)


def train_detector(
    images: Sequence[LabelledImage],
    open_image: Opener,
    device: str,
    gsd: float | None = None,
    steps: int | None = None,
) -> tuple[TrainedModel, Weights]:
    started = time.monotonic()
    boxed = [one for image in images for one in image.boxed]
    classes = sorted({one.text for one in boxed})
    if len(boxed) < MIN_BOXES or len(classes) > MAX_CLASSES:
        raise InputError(
            f"A detector needs at least {MIN_BOXES} boxes, of at most {MAX_CLASSES} classes;"
            f" these labels have {len(boxed)}, of {len(classes)}."
        )
    images = [image for image in images if image.boxed or not image.labels]
    relative, usual_gsd = _relative_scales(images, gsd)
    usual = float(
        np.median(np.concatenate([_sizes(i) * r for i, r in zip(images, relative, strict=True)]))
    )
    # Enlarging makes every later question slower, so only tiny objects get it.
    top = min(_LARGEST_PX / usual, max(1, _SMALLEST_PX / usual), 4)
    sheets = cut_sheets(images, classes, (top * relative).tolist(), open_image)
    if not any(sheet.own.any() for sheet in sheets):
        raise InputError("None of the boxes lies on a part of its image that has data.")
    groups = held_out([s.group for s in sheets], [s.classes[s.own].tolist() for s in sheets])
    if sum(sheet.own.sum() for sheet in sheets if sheet.group in groups) < _LEAST_HELD_OUT:
        groups = set()
    oriented = np.mean([one.oriented for one in boxed]) > 0.3
    steps = steps or min(round(250 + 200 * sqrt(len(boxed))), MOST_STEPS)
    started = max(started, time.monotonic() - _READING_SECONDS)
    trainer = _Trainer(len(classes), bool(oriented), device, steps, started)

    def split() -> tuple[list[Sheet], list[Sheet]]:
        learnt = [sheet for sheet in sheets if sheet.group not in groups]
        return learnt, [sheet for sheet in sheets if sheet.group in groups]

    learnt, unseen = split()
    zooms = [z for z in _ZOOMS if unseen and z * top * usual >= _SMALLEST_PX] or [1.0]
    trainer.learn(learnt, _ZOOM_AT, (zooms[-1] / _JITTER, _JITTER))
    # So early, coarse views are ahead for having seen more objects; they must be well ahead.
    zoom = max(
        zooms,
        key=lambda z: (
            trainer.f1s([s.zoomed(z) for s in unseen])[0].max() + 0.04 * z if zooms[1:] else 0
        ),
    )
    sheets = [sheet.zoomed(zoom) for sheet in sheets]
    learnt, unseen = split()
    for until in (_MISTAKES_AT, _THRESHOLD_AT):
        trainer.find_mistakes(learnt)
        trainer.learn(learnt, until)
    threshold, accuracy = _calibrate(trainer, unseen) if unseen else (_USUAL_THRESHOLD, {})
    trainer.find_mistakes(unseen)
    trainer.learn(sheets, 1)
    model = TrainedModel(
        kind="detector",
        base=BACKBONE,
        classes=classes,
        examples=sum(sheet.own.sum() for sheet in sheets),
        accuracy=accuracy,
        zoom=top * zoom,
        gsd=usual_gsd,
        size=usual * top * zoom,
        threshold=threshold,
        oriented=bool(oriented),
    )
    return model, weights_of(trainer.averaged.module)


class _Trainer:
    def __init__(
        self, classes: int, oriented: bool, device: str, steps: int, started: float
    ) -> None:
        self._classes, self._oriented, self._device = classes, oriented, device
        self._steps, self._step, self._started = steps, 0, started
        self._mistakes: list[Place] = []
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self._network = CentreNet(classes, pretrained=True)
        self._network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._network.backbone.stem.requires_grad_(False)
        self._optimiser = torch.optim.AdamW(
            self._network.parameters(), weight_decay=0.05, fused=True
        )
        self.averaged = AveragedModel(
            self._network,
            avg_fn=lambda mean, new, n: mean + (new - mean) / min(int(n) / 8 + 1, _AVERAGED_STEPS),
            use_buffers=True,
        )

    def learn(
        self, sheets: list[Sheet], until: float, zooms: tuple[float, float] = (1 / _JITTER, _JITTER)
    ) -> None:
        large = np.percentile(np.concatenate([sizes(s.corners[s.own]) for s in sheets]), 97)
        cropper = Cropper(
            sheets, self._classes, int(np.clip(large * 1.6 // 32 * 32, 128, 256)), self._step
        )
        cropper.mistakes = self._mistakes
        while (
            share := max(
                self._step / self._steps, (time.monotonic() - self._started) / _MOST_SECONDS
            )
        ) < until:
            report("Training the detector", round(1000 * share), 1000)
            for group in self._optimiser.param_groups:
                group["lr"] = _RATE * min((self._step + 1) / 30, 0.51 + 0.49 * cos(pi * share))
            batch = cropper.batch(zooms)
            self._optimiser.zero_grad()
            self._loss(batch).backward()  # type: ignore[no-untyped-call]
            torch.nn.utils.clip_grad_norm_(self._network.parameters(), 5)
            self._optimiser.step()
            self.averaged.update_parameters(self._network)
            self._step += 1

    def find_mistakes(self, sheets: list[Sheet]) -> None:
        ready = self._ready()
        for sheet in _some(sheets, self._step):
            found = ready(np.asarray(sheet.picture))
            centres, truths = found.corners.mean(1), sheet.corners[sheet.own]
            wrong = ~matched(centres, sheet.corners) & (found.scores > 0.2)
            sure = found.corners[found.scores > 0.4]
            missed = truths.mean(1)[~matched(truths.mean(1), sure)]
            self._mistakes += [(sheet, point) for point in (*centres[wrong], *missed)]

    def f1s(self, sheets: list[Sheet]) -> tuple[Numbers, Numbers, int]:
        """At each of the thresholds: F1 and the count error; and how many objects there are."""
        ready, counts = self._ready(), dict[tuple[int, int], Numbers]()
        right, truths = np.zeros(len(_THRESHOLDS)), dict[tuple[int, int], int]()
        for sheet in _some(sheets, 0):
            found = ready(np.asarray(sheet.picture))
            for kind in range(self._classes):
                own, key = found.where(found.classes == kind), (sheet.group, kind)
                true = sheet.corners[sheet.own & (sheet.classes == kind)]
                centres, above = own.corners.mean(1), own.scores >= _THRESHOLDS[:, None]
                hits = matched(centres, true)
                # One in a crowd, or on an object of the next sheet, is neither right nor wrong.
                above &= hits | ~matched(centres, sheet.corners[~sheet.own].repeat(20, 0))
                right += (above & hits).sum(1)
                counts[key] = counts.get(key, np.zeros(len(_THRESHOLDS))) + above.sum(1)
                truths[key] = truths.get(key, 0) + len(true)
        total = max(sum(truths.values()), 1)
        error = np.sum([np.abs(counts[key] - truths[key]) for key in counts], axis=0) / total
        return 2 * right / (np.sum([*counts.values()], axis=0) + total), error, total

    def _ready(self) -> ReadyNet:
        assert isinstance(self.averaged.module, CentreNet)
        return ReadyNet(self.averaged.module, self._oriented, self._device)

    def _loss(self, batch: Batch) -> Tensor:
        """CenterNet's focal loss on the heat, and the rectangles' absolute error."""
        pictures, heat, judged, numbers, trust = (
            torch.from_numpy(a).to(self._device) for a in batch
        )
        logits, guessed = self._network(pictures).split([self._classes, 5], dim=1)
        chance, centres = logits.sigmoid(), heat == 1
        missed = (1 - chance) ** 2 * logsigmoid(logits) * centres
        imagined = chance**2 * (1 - heat) ** 4 * logsigmoid(-logits) * judged
        misplaced = (guessed - numbers).abs() * trust
        loss: Tensor = (0.5 * misplaced.sum() - (missed + imagined).sum()) / centres.sum().clamp(
            min=8
        )
        return loss


def _calibrate(trainer: _Trainer, unseen: list[Sheet]) -> tuple[float, dict[str, float]]:
    f1s, errors, total = trainer.f1s(unseen)
    # The middle of the good thresholds, drawn to the usual one as far as the images are few.
    good = float(_THRESHOLDS[f1s >= f1s.max() - 0.01].mean())
    weights = len({sheet.group for sheet in unseen if sheet.own.any()}), _ITS_WEIGHT
    at = np.abs(_THRESHOLDS - np.average([good, _USUAL_THRESHOLD], weights=weights)).argmin()
    return float(_THRESHOLDS[at]), {"F1": f1s[at], "count error": errors[at], "boxes": total}


def _relative_scales(
    images: Sequence[LabelledImage], gsd: float | None
) -> tuple[Numbers, float | None]:
    """The zoom that brings each image to their usual resolution, and that resolution."""
    known = [ground_scale(image.image) or image.gsd or gsd for image in images]
    if 2 * sum(map(bool, known)) <= len(known):
        return np.ones(len(images)), None
    usual = float(np.median([*filter(None, known)]))
    return (np.array([scale or usual for scale in known]) / usual).clip(0.25, 4), usual


def _sizes(image: LabelledImage) -> Numbers:
    return sizes(np.reshape([one.corners for one in image.boxed], (-1, 4, 2)))


def _some(sheets: list[Sheet], seed: int) -> list[Sheet]:
    shuffled = [sheets[n] for n in np.random.default_rng(seed).permutation(len(sheets))]
    before = np.cumsum([0, *(sheet.picture.width * sheet.picture.height for sheet in shuffled)])
    return shuffled[: int((before < _JUDGED_PIXELS).sum())]
