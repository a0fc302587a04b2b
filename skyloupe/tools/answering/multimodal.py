"""Asking the multimodal model, with the overview and the crops that were located."""

import re
from dataclasses import dataclass
from math import prod

from skyloupe.core.answer import Answer, Evidence
from skyloupe.core.findings import Census
from skyloupe.core.geometry import Box
from skyloupe.core.plan import Plan
from skyloupe.core.trace import brief, current_span
from skyloupe.imagery.colour import colours_named, support
from skyloupe.imagery.raster import Raster
from skyloupe.prompts import prompt
from skyloupe.prompts.cues import picture_parts, question_lines
from skyloupe.tools.answering.choices import affirmed, as_bool, bare, chosen_in
from skyloupe.tools.answering.geometry import missing, qualified
from skyloupe.tools.answering.outcome import Outcome
from skyloupe.tools.places import region_box
from skyloupe.tools.planning.numbers import as_number
from skyloupe.tools.toolkit import Toolkit

_CONTEXT = 0.2  # of a box's longer side, added all round its crop
_MIN_CROP_PX = 64
_MAX_VALUE_CHARS = 60
# Servers give no reliable probability for a reply, so these are fixed, and not calibrated.
_MODEL_CONFIDENCE, _MEASURED_CONFIDENCE = 0.6, 0.85
_FAIR_COLOUR = 0.8  # of the support that the object's main colour has
_YES_OR_NO = re.compile(r"\W*(?:is|are|was|were|do|does|did|has|have)\b(?!.* or )", re.IGNORECASE)


@dataclass(frozen=True)
class Reply:
    text: str
    reasoning: str | None


def answer_from_cues(
    kit: Toolkit, raster: Raster, question: str, plan: Plan, cues: list[Evidence]
) -> Answer:
    """The model's own answer, unchecked, as the `imagerag` and `direct` methods take it."""
    reply = ask_model(kit, raster, question, plan, [(cue.label, cue.box) for cue in cues])
    return as_answer(reply, question, plan, cues)


def answer_from_outcome(
    kit: Toolkit, question: str, outcome: Outcome, part: Box | None = None
) -> Answer:
    """The model's answer on what was found, held to what was measured. `part` is an area."""
    plan, raster = outcome.plan, outcome.raster
    found = {thing: best for thing in plan.essential if (best := outcome.best(thing))}
    lost = [thing for thing in plan.essential if thing not in found]
    # An open question's target is only a guess at what it is about, so the model still sees it.
    if lost and plan.intent != "describe" and all(map(outcome.is_absent, lost)):
        answer = missing(outcome)
        if answer.value or not plan.choices:
            return outcome.annotate(answer)

    evidence = outcome.evidence(plan.essential)
    # The small model mixes up several crops of one thing.
    most = len(found) if kit.chats.built_in else len(evidence)
    crops = [(cue.label, _with_context(cue.box, raster.bounds)) for cue in evidence[:most]]
    if (part or plan.region) and not crops:
        shown = _with_context(part, raster.bounds) if part else region_box(raster, plan.region)
        crops = [("part asked about", shown)]
    colours = {
        thing.name: best.shape.colours
        for thing, best in found.items()
        if plan.intent == "colour" and best.shape
    }
    facts = [f"the {name} is mostly {_main(shares)}" for name, shares in colours.items()]
    if not kit.chats.built_in:  # the small model would only repeat these
        facts += [
            f"{len(census.matches)} {outcome.wanted(thing, len(census.matches))} were counted"
            for thing in found
            if isinstance(census := outcome.searches[thing], Census) and not thing.rank
        ]
        facts += [f"no clear {thing.phrase} was found" for thing in lost]
    reply = ask_model(kit, raster, question, plan, crops[: kit.settings.max_crops], facts)

    answer = as_answer(reply, question, plan, evidence)
    if colours:
        _hold_to_colours(answer, plan, colours)
    elif found and plan.intent in ("locate", "presence", "relation", "count", "measure", "compare"):
        answer.doubt("The model chose; these choices could not be checked against the boxes.")
    for thing, best in found.items():
        subject = "It" if len(colours) == len(found) == 1 else f"The {thing.name}"
        answer.text += f" {subject} is {outcome.place(best.box)}."
    answer.confidence *= prod(best.confidence for best in found.values())
    if lost:
        names = " or ".join(thing.phrase for thing in lost)
        answer.text = f"No clear {names} was found, so this is a guess. {answer.text}"
        answer.doubt()
    return outcome.annotate(qualified(answer, outcome))


def ask_model(
    kit: Toolkit,
    raster: Raster,
    question: str,
    plan: Plan,
    crops: list[tuple[str, Box]],
    facts: list[str] | None = None,
) -> Reply:
    parts = picture_parts(raster, crops, kit.settings.overview_px)
    reasoning = kit.settings.reasoning
    current_span().outputs["crops shown"] = brief(crops)
    lines = [prompt("facts", facts="; ".join(facts) + ".")] if facts else []
    # The question goes last: a server that is short of context drops the first parts.
    parts.append(
        "\n".join([*lines, *question_lines(question, [*map(bare, plan.choices)], reasoning)])
    )
    # A larger model may think at length before it answers; the small one only rambles.
    max_tokens = (200 if reasoning else 60) if kit.chats.built_in else 2000
    text = kit.chats.multimodal().complete(parts, max_tokens)
    *steps, last = re.split(r"\W*\bAnswer\W*:\W*", text, flags=re.IGNORECASE)
    thought = " ".join(steps).strip() or text
    return Reply(last.strip() or text, thought if reasoning else None)


def as_answer(reply: Reply, question: str, plan: Plan, evidence: list[Evidence]) -> Answer:
    text = reply.text
    value: bool | int | float | str | None
    has_form = True
    if plan.choices:
        value = chosen_in(text, plan.choices)
        text = bare(value) if value else text
    elif plan.intent in ("count", "measure"):
        value = as_number(text)
        value = int(value) if value is not None and plan.intent == "count" else value
    elif plan.intent == "presence" or _YES_OR_NO.match(question):
        value = as_bool(text)
    else:
        value, has_form = text.rstrip(".") if len(text) <= _MAX_VALUE_CHARS else None, False
    answer = Answer(
        text=text if text.endswith((".", "!", "?")) else f"{text}.",
        value=value,
        status="answered",
        confidence=_MODEL_CONFIDENCE,
        evidence=evidence,
        reasoning=reply.reasoning,
    )
    if has_form and value is None:
        answer.doubt("The model's reply was not in the form asked for.")
    return answer


def _hold_to_colours(answer: Answer, plan: Plan, colours: dict[str, dict[str, float]]) -> None:
    """Keep the model's colour if the object's pixels bear it out; if not, go by the pixels."""
    (name, shares), *others = colours.items()
    if others:  # a reply's colours cannot be told apart by object
        answer.text = " ".join(f"The {n} is {_main(s)}." for n, s in colours.items())
        if plan.choices:
            answer.doubt("The model chose; the choice was not checked against the pixels.")
        else:
            answer.value = ", ".join(map(_main, colours.values()))
        return

    def backing(words: object) -> float:
        named = colours_named(str(words))
        return sum(support(shares, colour) for colour in named) / len(named) if named else 0

    measured = max(plan.choices or shares, key=backing)
    if not backing(measured):
        answer.doubt(f"The pixels are mostly {_main(shares)}, which is not among the choices.")
        return
    offered = [answer.value] if plan.choices else colours_named(affirmed(answer.text))
    if fair := [str(one) for one in offered if backing(one) >= _FAIR_COLOUR * backing(measured)]:
        answer.value, answer.confidence = " and ".join(fair), _MEASURED_CONFIDENCE
    else:
        answer.notes.append(f"The model said '{answer.text}', which the pixels do not bear out.")
        answer.value, answer.confidence = measured, _MODEL_CONFIDENCE
    answer.text = f"The {name} is {bare(answer.value).rstrip('.').lower()}."
    answer.status = "answered"


def _main(shares: dict[str, float]) -> str:
    return max(shares, key=shares.__getitem__)


def _with_context(box: Box, bounds: Box) -> Box:
    margin = max(_CONTEXT * box.longer_side, (_MIN_CROP_PX - box.longer_side) / 2)
    return box.grown(margin).clipped(bounds).rounded()
