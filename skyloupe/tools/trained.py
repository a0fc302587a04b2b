"""Which of the user's trained detectors a question's words call for."""

import re

from skyloupe.core.plan import Plan, Target
from skyloupe.stores.trained import TrainedModel
from skyloupe.tools.names import covering, plain, spelt_alike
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


def with_names_joined(kit: Toolkit, question: str) -> str:
    """So that a class such as "oil and gas well" is read as one word, and not as two things."""
    for name in _classes(kit):
        if (words := name.split())[2:]:
            pattern = r"(?:e?s)?\s+".join(map(re.escape, words))
            question = re.sub(
                rf"\b{pattern}(?:e?s)?\b", "-".join(words).replace("\\", ""), question, flags=re.I
            )
    return question


def with_trained_names(kit: Toolkit, plan: Plan) -> Plan:
    """Where "large vehicle" is a class, "large" is part of its name and no condition. Where only
    "airplane" is one, the "passenger" of "passenger plane" becomes a condition."""
    classes = _classes(kit)

    def renamed(thing: Target) -> Target:
        words = thing.name.split()
        for cut in range(len(thing.attributes)):
            name = " ".join([*thing.attributes[cut:], thing.name])
            if spelt_alike(classes, Target(name=name)):
                return thing.model_copy(update={"name": name, "attributes": thing.attributes[:cut]})
        for name in classes:  # "buildings that are damaged"
            if _word_set(name) == _word_set(thing.phrase):
                return thing.model_copy(
                    update={"name": plain(name), "attributes": (), "detail": ""}
                )
        is_known = kit.vocabulary.entry(thing.name) or spelt_alike(
            [*classes, *kit.library.counts("label")], thing
        )
        for cut in range(1, 0 if is_known else len(words)):
            if trained_for(kit, Target(name=(head := " ".join(words[cut:])))):
                return thing.model_copy(
                    update={"name": head, "attributes": (*thing.attributes, *words[:cut])}
                )
        return thing

    if not classes:
        return plan
    anchors = [one.model_copy(update={"target": renamed(one.target)}) for one in plan.anchors]
    return plan.model_copy(update={"targets": [*map(renamed, plan.targets)], "anchors": anchors})


def _classes(kit: Toolkit) -> list[str]:
    return [name for model in kit.trained.all("detector") for name in model.classes]


def _word_set(text: str) -> set[str]:
    return {*map(plain, text.split())} - {"that", "which", "is", "are"}
