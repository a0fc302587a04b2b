"""Asking the multimodal model, with the overview and the crops that were located."""

import re
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING

from skyloupe.core.answer import Answer, Evidence
from skyloupe.core.geometry import Box
from skyloupe.core.plan import Plan
from skyloupe.core.regions import Region
from skyloupe.imagery.colour import colours_named, support
from skyloupe.imagery.raster import Raster
from skyloupe.prompts import prompt
from skyloupe.tools.answering.choices import as_bool, as_number, bare, chosen_in, lettered
from skyloupe.tools.answering.geometry import missing, qualified
from skyloupe.tools.answering.outcome import Outcome
from skyloupe.tools.places import as_viewed
from skyloupe.tools.toolkit import Toolkit

if TYPE_CHECKING:
    from skyloupe.models.chat import Part

# Small enough that an overview and three crops fit in Ollama's default context of 4,096 tokens.
_OVERVIEW_PX, _CROP_PX = 896, 448
_CONTEXT = 0.2  # of a box's longer side, added all round its crop
_MIN_CROP_PX = 64
_MAX_VALUE_CHARS = 60
# Servers give no reliable probability for a reply, so these are fixed, and not calibrated.
_MODEL_CONFIDENCE, _UNSURE_CONFIDENCE, _MEASURED_CONFIDENCE = 0.6, 0.3, 0.85
_FAIR_COLOUR = 0.5  # of the support that the object's main colour has


@dataclass(frozen=True)
class Reply:
    text: str
    reasoning: str | None


def answer_from_cues(
    kit: Toolkit, raster: Raster, question: str, plan: Plan, cues: list[Evidence]
) -> Answer:
    """The model's own answer, unchecked, as the `imagerag` and `direct` methods take it."""
    reply = ask_model(kit, raster, question, plan, [(cue.label, cue.box) for cue in cues])
    return _as_answer(reply, plan, cues)


def answer_from_outcome(kit: Toolkit, question: str, outcome: Outcome) -> Answer:
    """The model's answer on what was found, held to what was measured."""
    plan, raster = outcome.plan, outcome.raster
    lost = [thing for thing in outcome.essential if not outcome.best(thing)]
    # An open question's target is only a guess at what it is about, so the model still sees it.
    if lost and plan.intent != "describe" and all(map(outcome.is_absent, lost)):
        answer = missing(outcome)
        if answer.value or not plan.choices:
            answer.notes += outcome.notes()
            return answer

    evidence = outcome.evidence(outcome.essential)
    # The small model mixes up several crops of one thing.
    most = len(outcome.essential) - len(lost) if kit.chats.built_in else len(evidence)
    crops = [(cue.label, _with_context(cue.box, raster.bounds)) for cue in evidence[:most]]
    if plan.region and not crops:
        crops = [("part asked about", raster.bounds.part(as_viewed(plan.region, raster).box))]
    best = outcome.best(plan.targets[0]) if plan.targets else None
    shares = best.shape.colours if best and best.shape and plan.intent == "colour" else None
    facts = [f"no clear {thing.phrase} was found" for thing in lost if not kit.chats.built_in]
    if shares:
        facts.append(f"the {plan.targets[0].name} is mostly {max(shares, key=shares.__getitem__)}")
    reply = ask_model(kit, raster, question, plan, crops[: kit.settings.max_crops], facts)

    answer = _as_answer(reply, plan, evidence)
    answer.notes += outcome.notes()
    if best and shares:
        _hold_to_colours(answer, plan, shares, outcome.place(best.box))
    elif best:
        answer.text += f" (The {plan.targets[0].name} is {outcome.place(best.box)}.)"
    answer.confidence *= prod(cue.score for cue in evidence[:1])
    if lost:
        names = " or ".join(thing.phrase for thing in lost)
        answer.text = f"No clear {names} was found. From the wider view alone: {answer.text}"
        answer.status, answer.confidence = "unsure", min(answer.confidence, _UNSURE_CONFIDENCE)
    if plan.unchecked and evidence:
        answer.status, answer.confidence = "unsure", min(answer.confidence, _UNSURE_CONFIDENCE)
        answer.notes += [f"The crop was chosen without checking '{c}'." for c in plan.unchecked]
    return qualified(answer, outcome)


def ask_model(
    kit: Toolkit,
    raster: Raster,
    question: str,
    plan: Plan,
    crops: list[tuple[str, Box]],
    facts: list[str] | None = None,
) -> Reply:
    bounds, reasoning = raster.bounds, kit.settings.reasoning
    parts: list[Part] = [
        prompt("overview", width=bounds.width, height=bounds.height),
        raster.view(bounds, int(min(_OVERVIEW_PX, bounds.longer_side))),
    ]
    for label, box in crops:
        place = Region.cell(bounds.fraction_at(box.centre)).words
        parts += [prompt("crop", label=label, place=place, box=[*box.rounded()])]
        parts += [raster.view(box, _CROP_PX)]
    if reasoning:
        form = prompt("answer_reasoning", form="the letter" if plan.choices else "in a few words")
    else:
        form = prompt("answer_choice" if plan.choices else "answer_briefly")
    lines = [
        facts and prompt("facts", facts="; ".join(facts) + "."),
        question,
        plan.choices and prompt("choices", choices=lettered(plan.choices)),
        form,
    ]
    # The question goes last: a server that is short of context drops the first parts.
    parts.append("\n".join(line for line in lines if line))
    # A larger model may think at length before it answers; the small one only rambles.
    max_tokens = (200 if reasoning else 60) if kit.chats.built_in else 2000
    text = kit.chats.multimodal().complete(parts, max_tokens)
    *steps, last = re.split(r"\W*\bAnswer\W*:\W*", text, flags=re.IGNORECASE)
    thought = " ".join(steps).strip() or text
    return Reply(last.strip() or text, thought if reasoning else None)


def _as_answer(reply: Reply, plan: Plan, evidence: list[Evidence]) -> Answer:
    text = reply.text
    value: bool | int | float | str | None
    if plan.choices:
        value = chosen_in(text, plan.choices)
        text = bare(value) if value else text
    elif plan.intent in ("count", "measure"):
        value = as_number(text)
        value = int(value) if value is not None and plan.intent == "count" else value
    elif (value := as_bool(text)) is None and plan.intent != "presence":
        value = text.rstrip(".") if len(text) <= _MAX_VALUE_CHARS else None
    understood = value is not None or not (plan.choices or plan.intent in ("count", "presence"))
    return Answer(
        text=text if text.endswith((".", "!", "?")) else f"{text}.",
        value=value,
        status="answered" if understood else "unsure",
        notes=[] if understood else ["The model's reply was not in the form asked for."],
        confidence=_MODEL_CONFIDENCE if understood else _UNSURE_CONFIDENCE,
        evidence=evidence,
        reasoning=reply.reasoning,
    )


def _hold_to_colours(answer: Answer, plan: Plan, shares: dict[str, float], place: str) -> None:
    """Keep the model's colour if the object's pixels bear it out; if not, go by the pixels."""

    def backing(words: object) -> float:
        named = colours_named(str(words))
        return sum(support(shares, colour) for colour in named) / len(named) if named else 0

    measured = max(plan.choices or shares, key=backing)
    said = answer.value if plan.choices else " and ".join(colours_named(answer.text))
    if not backing(measured):
        answer.status, answer.confidence = "unsure", _UNSURE_CONFIDENCE
        main = max(shares, key=shares.__getitem__)
        answer.notes.append(f"The pixels are mostly {main}, which is not among the choices.")
        return
    if backing(said) >= _FAIR_COLOUR * backing(measured):
        answer.value, answer.confidence = said, _MEASURED_CONFIDENCE
    else:
        answer.notes.append(f"The model said '{answer.text}', which the pixels do not bear out.")
        answer.value, answer.confidence = measured, _MODEL_CONFIDENCE
    colour = bare(str(answer.value)).rstrip(".").lower()
    answer.text, answer.status = (
        f"The {plan.targets[0].name} is {colour}. It is {place}.",
        "answered",
    )


def _with_context(box: Box, bounds: Box) -> Box:
    margin = max(_CONTEXT * box.longer_side, (_MIN_CROP_PX - box.longer_side) / 2)
    return box.grown(margin).clipped(bounds).rounded()
