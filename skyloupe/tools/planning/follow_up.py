"""Reading a follow-up as a whole plan, and noting what the next one may refer to."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from skyloupe.core.answer import Answer
from skyloupe.core.conversation import Focus, Subject
from skyloupe.core.findings import Census, Search
from skyloupe.core.plan import Anchor, Pin, Plan, Target
from skyloupe.core.regions import Region
from skyloupe.imagery.colour import COLOUR_TERMS
from skyloupe.tools.planning.numbers import UNIT
from skyloupe.tools.planning.references import GROUP, ONE, Reference, find_reference, pointing_at
from skyloupe.tools.planning.rules import plan_by_rules
from skyloupe.tools.planning.words import normalise, plural
from skyloupe.tools.scene.selection import SIZE_WORDS
from skyloupe.tools.vocabulary import Vocabulary

_REMEMBERED = 8  # kinds, and earlier subjects
# With no single object picked out, the "it" of these is the image.
_OF_THE_IMAGE = re.compile(
    rf"\b[io]n the {ONE}|^does the {ONE} (?:contain|show|include|have)|^is the {ONE} an? "
)


class Unclear(Exception):
    """Nothing, or more than one thing, fits a reference. The message asks for what is missing."""


@dataclass(frozen=True)
class FollowUp:
    plan: Plan
    question: str
    """For a language model, which has not seen the conversation."""
    is_fragment: bool
    keeps_area: bool = True


def read_follow_up(
    question: str, choices: list[str], focus: Focus, vocabulary: Vocabulary
) -> FollowUp | None:
    """None if the question stands alone."""
    text = normalise(question)
    # "That ship" is the last ship, whatever has been asked about since.
    subjects = ((one, _names(one, vocabulary)) for one in (focus, *focus.before))
    subject, names = next(
        ((one, names) for one, names in subjects if names and pointing_at(names).search(text)),
        (focus, set()),
    )
    focus, reading = focus.model_copy(update={"group": subject.group, "one": subject.one}), question
    if focus.one and any(thing.rank or thing.pin for thing in focus.asked.targets):
        # Once one of many has been picked, "the ship" is that one.
        reading = re.sub(rf"\bthe {re.escape(focus.one.name)}$", "that one", text)
        reading = question if reading == text else reading
    if not (reference := find_reference(reading, names)):
        return None
    if re.search(r"\b(?:others|the (?:other|rest)|elsewhere)\b", reference.text):
        raise Unclear("Say which are meant, such as by their colour, size or place.")
    if not focus.one and _OF_THE_IMAGE.search(reference.text):
        return None
    if reference.lifts:
        wider = {key: _widened(getattr(focus, key), reference) for key in ("asked", "group")}
        focus = focus.model_copy(update=wider)
    if reference.is_fragment:
        plan = _changed(focus, reference).model_copy(update={"choices": choices})
        about = " and ".join(thing.title for thing in plan.targets) or "part shown"
        wording = f"{focus.question} Answer that for the {about}."
    else:
        plan = _filled(plan_by_rules(reference.text, choices), focus, reference)
        plan = _in_place_of(focus.group, plan) if reference.same_place else plan
        about = " and ".join(thing.title for thing in plan.essential)
        wording = f"{question} (This is about the {about}.)" if about else question
    plan.of_all = GROUP in reference.text and any(t.name in focus.counted for t in plan.targets)
    return FollowUp(plan, wording, reference.is_fragment, keeps_area=not reference.lifts)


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
        owners = (old for old in (earlier, *earlier.before) if one and old.one == one)
        group = next(owners, earlier).group if plan.intent != "inventory" else None
    counted = [thing.name for thing in plan.sought if plan.needs_objects and not thing.pin]
    before = []
    if earlier and earlier.image == now.image:
        counted += earlier.counted
        before = [Subject(group=earlier.group, one=earlier.one), *earlier.before]
    return now.model_copy(
        update={
            "one": one,
            "group": group if group and group.targets else None,
            "counted": [*dict.fromkeys(counted)][:_REMEMBERED],
            "before": before[:_REMEMBERED],
        }
    )


def without_pins(focus: Focus) -> Focus:
    """For another image, in which the same may be asked but the objects are not the same."""

    def is_pinned(plan: Plan | None) -> bool:
        return bool(plan and any(t.pin or (t.like and t.like.box) for t in plan.sought))

    group = None if is_pinned(focus.group) else focus.group
    asked = (group or Plan(intent="describe")) if is_pinned(focus.asked) else focus.asked
    return Focus(image="", question=focus.question, wording=focus.wording, asked=asked, group=group)


def _names(subject: Subject, vocabulary: Vocabulary) -> set[str]:
    things = filter(None, [subject.one, *(subject.group.targets if subject.group else [])])
    return {n for t in things for n in (t.name, t.name.split()[-1], *vocabulary.aliases(t.name))}


def _widened(plan: Plan | None, reference: Reference) -> Plan | None:
    if not plan:
        return None
    lifted: dict[str, object] = {"region": None}
    lifted |= {"attributes": (), "detail": "", "sizes": ()} if reference.lifts == "all" else {}
    targets = [thing.model_copy(update=lifted) for thing in plan.targets]
    anchors = [anchor for anchor in plan.anchors if anchor.relation == "from"]
    return plan.model_copy(update={"targets": targets, "anchors": anchors, "region": None})


def _in_place_of(earlier: Plan | None, plan: Plan) -> Plan:
    """Other things, in the place that was asked about, but not with the looks."""
    if not earlier:
        return plan
    region = earlier.targets[0].region if earlier.targets else earlier.region
    targets = [thing.within(thing.region or region) for thing in plan.targets]
    anchors = plan.anchors or earlier.conditions
    update = {"targets": targets, "anchors": anchors, "region": plan.region or region}
    return plan.model_copy(update=update)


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
    if re.fullmatch(rf"the {GROUP}s in {UNIT}", reference.text) and asked.measure:
        return asked.model_copy(update={"unit": new.unit})
    if not new.targets or new.unit:
        raise Unclear("That could not be read. Ask it as a whole question.")
    first = new.targets[0]
    is_same_kind = first.name.startswith(GROUP)
    if not asked.targets and is_same_kind and not focus.group:
        return asked.model_copy(update={"region": new.region})
    is_plural = f"{GROUP}s" in reference.text
    if is_plural and not first.rank and focus.group and any(t.pin for t in asked.targets):
        asked = focus.group
    filled = _filled(new, focus, reference)
    targets, anchors = filled.targets, filled.anchors
    if is_same_kind and asked.targets and not first.rank:
        targets = [thing.model_copy(update={"rank": asked.targets[0].rank}) for thing in targets]
    elif not (is_same_kind or first.pin or filled.targets[0].pin):
        placed = _in_place_of(asked, filled)
        targets, anchors = placed.targets, placed.anchors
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
    sizes = [
        size
        for size in old.sizes
        if reference.among
        or not any(
            reference.instead or max(n.low, size.low) >= min(n.high, size.high) for n in new.sizes
        )
    ]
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
    restated = {anchor.target.name for anchor in new if anchor.relation != "from"}
    kept = (anchor for anchor in old if reference.among or anchor.target.name not in restated)
    return [*dict.fromkeys([*kept, *new])]
