"""The relations that trained networks see between a scene's objects."""

from skyloupe.core.plan import Target
from skyloupe.core.scene import Scene, Triple
from skyloupe.imagery.raster import Raster
from skyloupe.tools.names import same_thing
from skyloupe.tools.toolkit import Toolkit

_MOST_PAIRS = 5000  # about a minute on two cores


def add_learned_relations(kit: Toolkit, raster: Raster, scene: Scene) -> None:
    """A network judges only the kinds of thing that it was trained on."""
    for model in kit.trained.all("relations"):
        classes = {
            label: model.classes.index(same[0])
            for label in scene.totals
            if (same := same_thing(model.classes, Target(name=label), kit.vocabulary))
        }
        if len(objects := [one for one in scene.objects if one.label in classes]) < 2:
            continue
        from skyloupe.models.relation_net import neighbours

        boxes = [one.box for one in objects]
        if len(pairs := neighbours(boxes, model.reach)) > _MOST_PAIRS:
            scene.notes.append(f"'{model.name}' judged only the first {_MOST_PAIRS:,} pairs.")
        if pairs := pairs[:_MOST_PAIRS]:
            kinds = [classes[one.label] for one in objects]
            guesses = kit.relation_judge(model)(raster, boxes, kinds, pairs)
            triples = (
                Triple(objects[a].id, model.predicates[guess - 1], objects[b].id)
                for (a, b), guess in zip(pairs, guesses, strict=True)
                if guess
            )
            scene.relations = [*dict.fromkeys([*scene.relations, *triples])]
