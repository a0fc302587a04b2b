"""Training the relation network from scene graphs."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from skyloupe.core.errors import InputError
from skyloupe.core.progress import report
from skyloupe.formats.labels.records import LabelledImage
from skyloupe.models.backbone import BACKBONE, Backbone, weights_of
from skyloupe.models.encoder import Vectors
from skyloupe.models.relation_net import RelationNet, neighbours, pair_features, span
from skyloupe.stores.trained import TrainedModel, Weights
from skyloupe.training.sheets import Opener, held_out

MIN_RELATIONS = 10
_NONE = "no relation"
_MOST_PAIRS = 20_000  # five minutes on two cores
_UNRELATED = 4  # pairs learnt from, for each related one
_STEPS, _BATCH, _RATE = 500, 128, 2e-3


def train_relations(
    images: Sequence[LabelledImage], open_image: Opener, sentences: Callable[[list[str]], Vectors]
) -> tuple[TrainedModel, Weights]:
    """Neighbours between which a graph names no relation are taken to have none."""
    spans = [span(i.labels[a].box, i.labels[b].box) for i in images for a, _, b in i.relations]
    if len(spans) < MIN_RELATIONS:
        raise InputError(
            f"Give scene graphs in Visual Genome's format with at least {MIN_RELATIONS}"
            f" relationships; these labels have {len(spans)}."
        )
    things = sorted({label.text for image in images for label in image.boxed})
    predicates = [_NONE, *sorted({words for image in images for _, words, _ in image.relations})]
    reach = 1.2 * float(np.percentile(spans, 98)) + 0.1
    groups = held_out(
        range(len(images)), [[predicates.index(r[1]) for r in i.relations] for i in images]
    )
    classes, features, truths, unseen = _pairs(
        images, open_image, things, predicates, reach, groups
    )
    prototypes = torch.from_numpy(sentences(things)), torch.from_numpy(sentences(predicates))

    accuracy = {}
    if (related := truths[unseen] > 0).any():
        network = _fit(prototypes, classes[~unseen], features[~unseen], truths[~unseen])
        guesses = network(classes[unseen], features[unseen]).argmax(1)
        right, claimed = int((guesses == truths[unseen])[related].sum()), int((guesses > 0).sum())
        total = int(related.sum())
        accuracy = {
            "F1": 2 * right / (claimed + total),
            "recall": right / total,
            "relations": total,
        }
    model = TrainedModel(
        kind="relations",
        name="-".join(predicates[1:4]),
        base=BACKBONE,
        classes=things,
        predicates=predicates[1:],
        examples=int((truths > 0).sum()),
        accuracy=accuracy,
        reach=reach,
    )
    return model, weights_of(_fit(prototypes, classes, features, truths))


def _pairs(
    images: Sequence[LabelledImage],
    open_image: Opener,
    things: list[str],
    predicates: list[str],
    reach: float,
    groups: set[int],
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each pair's classes, features and predicate, and whether it is held out."""
    backbone, random = Backbone(pretrained=True).eval(), np.random.default_rng(0)
    rows, features = list[tuple[int, int, int, bool]](), []
    for done, n in enumerate(random.permutation(len(images)).tolist()):
        report("Reading the scene graphs", done, len(images))
        image, raster = images[n], open_image(images[n].image)
        boxes = [raster.from_viewed(label.box) for label in image.labels]
        named = [((a, b), predicates.index(words)) for a, words, b in image.relations if a != b]
        others = sorted({*neighbours(boxes, reach)} - {pair for pair, _ in named})
        # All of a held-out image's count, as they will when it is asked about.
        kept = len(others) if n in groups else _UNRELATED * (len(named) + 1)
        named += [(others[at], 0) for at in random.permutation(len(others))[:kept]]
        if named:
            features.append(pair_features(backbone, raster, boxes, [pair for pair, _ in named]))
        kinds = [things.index(label.text) for label in image.labels]
        rows += [(kinds[a], kinds[b], truth, n in groups) for (a, b), truth in named]
        if len(rows) > _MOST_PAIRS:
            break
    table = torch.tensor(rows)
    return table[:, :2], torch.cat(features), table[:, 2], table[:, 3].bool()


def _fit(
    prototypes: tuple[Tensor, Tensor], classes: Tensor, features: Tensor, truths: Tensor
) -> RelationNet:
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        network = RelationNet(*prototypes)
        network.mean, network.spread = features.mean(0), features.std(0) + 0.1 * features.std()
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
        steps = max(_STEPS, 15 * len(truths) // _BATCH)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, total_steps=steps)
        for step in range(steps):
            report("Training the relation network", step, steps)
            batch = torch.randint(len(truths), (_BATCH,))
            optimiser.zero_grad()
            loss = cross_entropy(network(classes[batch], features[batch]), truths[batch])
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            schedule.step()
    return network.eval().requires_grad_(False)
