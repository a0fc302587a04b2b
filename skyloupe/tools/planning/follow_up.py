"""Reading a follow-up as a whole plan, and noting what the next one may refer to."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from skyloupe.core.answer import Answer
from skyloupe.core.conversation import Focus
from skyloupe.core.findings import Census, Search
from skyloupe.core.plan import Anchor, Pin, Plan, Target
from skyloupe.core.regions import Region
from skyloupe.imagery.colour import COLOUR_TERMS
from skyloupe.tools.planning.references import GROUP, ONE, Reference, find_reference
from skyloupe.tools.planning.rules import plan_by_rules
from skyloupe.tools.planning.words import plural
from skyloupe.tools.scene.selection import SIZE_WORDS
from skyloupe.tools.vocabulary import Vocabulary

_MOST_COUNTED = 8
# With no single object picked out, the "it" of these is the image.
_OF_THE_IMAGE = re.compile(rf"\b[io]n the {ONE}|^does the {ONE} (?:contain|show|include|have)")


class Unclear(Exception):
    """Nothing, or more than one thing, fits a reference. The message asks for what is missing."""


@dataclass(frozen=True)
class FollowUp:
    plan: Plan
    question: str
    """For a language model, which has not seen the conversation."""
    is_fragment: bool


def read_follow_up(
    question: str, choices: list[str], focus: Focus, vocabulary: Vocabulary
) -> FollowUp | None:
    """None if the question stands alone."""
    group = focus.group.targets if focus.group else []
    names = {
        alias
        for thing in filter(None, [focus.one, *group])
        for alias in (thing.name, thing.name.split()[-1], *vocabulary.aliases(thing.name))
    }
    if not (reference := find_reference(question, names)):
        return None
    if reference.is_fragment:
        plan = _changed(focus, reference).model_copy(update={"choices": choices})
        about = " and ".join(thing.title for thing in plan.targets) or "part shown"
        return FollowUp(plan, f"{focus.question} Answer that for the {about}.", True)
    if not focus.one and _OF_THE_IMAGE.search(reference.text):
        return None
    plan = _filled(plan_by_rules(reference.text, choices), focus, reference)
    about = " and ".join(thing.title for thing in plan.essential)
    return FollowUp(plan, f"{question} (This is about the {about}.)" if about else question, False)


def next_focus(
    earlier: Focus | None, now: Focus, answer: Answer, searches: Iterable[Search]
) -> Focus:
    """`now` has the question and its plan. `answer` is still in the pixels of `searches`."""
    plan = now.asked
    pinned = next((thing for thing in plan.sought if thing.pin), None)
    is_many = plan.intent == "count" or plan.aggregate or plan.quantity
    one = pinned and Target(name=pinned.name, pin=pinned.pin)
    if answer.evidence and plan.targets and plan.intent not in ("compare", "inventory"):
        shown = answer.evidence[-1 if plan.intent == "neighbours" else 0]
        pins = (
            Pin(**dict(finding), is_outlined=isinstance(search, Census))
            for search in searches
            for finding in search.findings
            if finding.box == shown.box
        )
        if not (plan.targets[0].pin or (is_many and answer.evidence[1:])):
            named = next((t for t in plan.targets if t.phrase == shown.label), plan.targets[0])
            one = Target(name=named.name, pin=pin) if (pin := next(pins, None)) else None
    group: Plan | None = plan.model_copy(
        update={
            "targets": [thing.model_copy(update={"rank": None}) for thing in plan.targets],
            "anchors": plan.conditions,
        }
    )
    if earlier and (not plan.targets or plan.targets[0].pin):
        group = earlier.group if plan.intent != "inventory" else None
    counted = [thing.name for thing in plan.sought if plan.needs_objects and not thing.pin]
    if earlier and earlier.image == now.image:
        counted += earlier.counted
    return now.model_copy(
        update={
            "one": one,
            "group": group if group and group.targets else None,
            "counted": [*dict.fromkeys(counted)][:_MOST_COUNTED],
        }
    )


def without_pins(focus: Focus) -> Focus:
    """For another image, in which the same may be asked but the objects are not the same."""

    def is_pinned(plan: Plan | None) -> bool:
        return bool(plan and any(t.pin or (t.like and t.like.box) for t in plan.sought))

    group = None if is_pinned(focus.group) else focus.group
    asked = (group or Plan(intent="describe")) if is_pinned(focus.asked) else focus.asked
    return Focus(image="", question=focus.question, wording=focus.wording, asked=asked, group=group)


def _filled(plan: Plan, focus: Focus, reference: Reference) -> Plan:
    """With what the stand-ins stand for."""
    unchecked, inherited = [*plan.unchecked], list[Anchor]()

    def meant(thing: Target, is_target: bool) -> list[Target]:
        words = thing.name.split()
        if not (marks := [word for word in words if word.startswith((GROUP, ONE))]):
            return [thing]
        if plan.intent != "describe":  # a model sees the whole question
            unchecked.extend(filter(None, [" ".join(word for word in words if word not in marks)]))
        if marks[0].startswith(ONE) and focus.one:
            return [thing.model_copy(update={"name": focus.one.name, "pin": focus.one.pin})]
        if not focus.group:
            raise Unclear("It is not clear what that refers to. Name the thing.")
        if marks[0].startswith(ONE):
            names = plural(focus.group.targets[0].phrase)
            raise Unclear(
                f"No single one of the {names} was picked out, so it is not clear which is meant."
                ' Ask for one, such as "the largest".'
            )
        unchecked.extend(focus.group.unchecked)
        if is_target:
            inherited.extend(focus.group.anchors)
        else:
            unchecked.extend(anchor.words for anchor in focus.group.anchors)
            unchecked.extend(f"or the {other.phrase}" for other in focus.group.targets[1:])
        return [_narrowed(old, thing, reference) for old in focus.group.targets]

    targets = [one for thing in plan.targets for one in meant(thing, True)]
    anchors = [a.model_copy(update={"target": meant(a.target, False)[0]}) for a in plan.anchors]
    if plan.comparison and len(targets) != 2:
        raise Unclear("It is not clear which two things to compare. Name them.")
    name = (focus.one or (focus.group and focus.group.targets[0]) or Target(name="thing")).name
    for thing in targets:
        if GROUP in thing.detail or ONE in thing.detail:
            raise Unclear(f"That could not be read. Ask it in full, naming the {name}.")
    return plan.model_copy(
        update={
            "targets": targets,
            "anchors": _joined(inherited, anchors, reference),
            "unchecked": [w.replace(GROUP, name).replace(ONE, name) for w in unchecked],
        }
    )


def _changed(focus: Focus, reference: Reference) -> Plan:
    """The last plan, with the subject or the conditions that a fragment gives."""
    asked, new = focus.asked, plan_by_rules(f"count {reference.text}")
    if not new.targets or {"other", "rest"} & {*new.targets[0].name.split()}:
        raise Unclear("That could not be read. Ask it as a whole question.")
    first = new.targets[0]
    is_same_kind = first.name.startswith(GROUP)
    if not asked.targets and is_same_kind and not focus.group:
        return asked.model_copy(update={"region": new.region})
    if is_same_kind and not first.rank and focus.group and any(t.pin for t in asked.targets):
        asked = focus.group
    filled = _filled(new, focus, reference)
    targets, anchors = filled.targets, filled.anchors
    if is_same_kind and asked.targets and not first.rank:
        targets = [thing.model_copy(update={"rank": asked.targets[0].rank}) for thing in targets]
    elif not (is_same_kind or first.pin or filled.targets[0].pin):
        # "And the boats?" keeps the place that was asked about, but not the looks.
        region = asked.targets[0].region if asked.targets else asked.region
        targets = [thing.within(thing.region or region) for thing in targets]
        anchors = anchors or asked.conditions
    update: dict[str, object] = {"targets": targets, "unchecked": filled.unchecked}
    intent, is_one = asked.intent, targets[0].rank or targets[0].pin
    if intent == "inventory" or (is_one and intent in ("count", "presence", "compare")):
        intent, update["comparison"], update["quantity"] = "locate", None, None
    elif asked.comparison and len(targets) != 2:
        intent, update["comparison"] = "count", None
    by_distance = "distance" in (asked.measure, targets[0].rank and targets[0].rank.by)
    if not filled.reference and (by_distance or intent in ("relation", "compare")):
        anchors = [*anchors, *(one for one in asked.anchors if one.relation == "from")]
    update |= {"intent": intent, "anchors": anchors, "region": targets[0].region}
    return asked.model_copy(update=update | ({"aggregate": None} if is_one else {}))


def _narrowed(old: Target, new: Target, reference: Reference) -> Target:
    kept = old.attributes
    for sort in (COLOUR_TERMS, SIZE_WORDS):
        if any(word in sort for word in new.attributes):
            # Two colours at once, or a size and its opposite, are seldom meant.
            is_both = reference.among and not {"not", "or"} & {*kept, *new.attributes}
            kept = tuple(word for word in kept if is_both or word not in sort)
    sizes = () if reference.instead and new.sizes else old.sizes
    return old.model_copy(
        update={
            "attributes": tuple(dict.fromkeys([*kept, *new.attributes])),
            "detail": " ".join(filter(None, dict.fromkeys([old.detail, new.detail]))),
            "region": _overlap(None if reference.instead else old.region, new.region) or old.region,
            "sizes": (*sizes, *new.sizes),
            "rank": new.rank,
        }
    )


def _overlap(old: Region | None, new: Region | None) -> Region | None:
    """The top of the left half is the upper left. Where they clash, the new one stands."""
    if not (old and new) or (old.compass, old.depth) != (new.compass, new.depth):
        return new
    axes = {axis: getattr(old, axis) for axis in ("across", "down") if getattr(new, axis) is None}
    return new.model_copy(update=axes)


def _joined(old: list[Anchor], new: list[Anchor], reference: Reference) -> list[Anchor]:
    if reference.instead and any(anchor.relation != "from" for anchor in new):
        return new
    return [*dict.fromkeys([*old, *new])]
