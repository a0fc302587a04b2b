"""Which of the user's trained detectors a question's words call for."""

from skyloupe.core.plan import Plan, Target
from skyloupe.stores.trained import TrainedModel
from skyloupe.tools.names import covering, spelt_alike
from skyloupe.tools.toolkit import Toolkit


def trained_for(kit: Toolkit, thing: Target) -> tuple[TrainedModel, list[str]] | None:
    """The newest detector that knows a thing, and its classes that make it up.

    A detector that the user names, and an example that is pointed at, come before it.
    """
    if thing.like or kit.settings.detector or kit.settings.method == "imagerag":
        return None
    models = kit.trained.all("detector")
    return next(
        ((m, own) for m in models if (own := covering(m.classes, thing, kit.vocabulary))), None
    )


def with_trained_names(kit: Toolkit, plan: Plan) -> Plan:
    """Where "large vehicle" is a class, "large" is part of its name and no condition."""
    classes = [name for model in kit.trained.all("detector") for name in model.classes]

    def renamed(thing: Target) -> Target:
        for cut in range(len(thing.attributes)):
            name = " ".join([*thing.attributes[cut:], thing.name])
            if spelt_alike(classes, Target(name=name)):
                return thing.model_copy(update={"name": name, "attributes": thing.attributes[:cut]})
        return thing

    anchors = [one.model_copy(update={"target": renamed(one.target)}) for one in plan.anchors]
    return plan.model_copy(update={"targets": [*map(renamed, plan.targets)], "anchors": anchors})
