"""The first node: reading the question, alone or as a follow-up."""

from skyloupe.core.answer import Answer
from skyloupe.core.conversation import Focus
from skyloupe.core.errors import InputError, ServerError
from skyloupe.core.plan import Plan, Target
from skyloupe.core.trace import current_span
from skyloupe.graphs.scene_nodes import needs_objects
from skyloupe.graphs.state import State
from skyloupe.tools.answering.areas import check_areas
from skyloupe.tools.planning.areas import about_one_area
from skyloupe.tools.planning.follow_up import FollowUp, Unclear, read_follow_up, without_pins
from skyloupe.tools.planning.model import plan_by_model
from skyloupe.tools.planning.question import checked_question
from skyloupe.tools.planning.references import is_small_talk
from skyloupe.tools.planning.rules import plan_by_rules, plan_inventory
from skyloupe.tools.pointing import pointed, read_like, without_pointer
from skyloupe.tools.scene.census import CensusTaker
from skyloupe.tools.toolkit import Toolkit
from skyloupe.tools.trained import trained_for, with_names_joined, with_trained_names


def plan(state: State, kit: Toolkit) -> State:
    image, within = state.get("image", ""), state.get("within")
    question, choices = checked_question(state.get("question", ""), state.get("choices"))
    fingerprint = kit.open(image).fingerprint  # bad input fails now, before any model is loaded
    earlier = _earlier(state, kit, fingerprint)
    update = State(fingerprint=fingerprint, earlier=earlier, wording=question, notes=[], cues=[])
    update |= State(censuses=[], searches=[], text_model_works=False, each=state.get("each", False))
    follow_up: FollowUp | None = None
    try:
        if is_small_talk(question):
            raise Unclear('Ask about the image, such as "How many ships are there?".')
        if earlier and state.get("again"):
            follow_up = FollowUp(earlier.asked, earlier.wording, is_fragment=True)
        elif earlier:
            follow_up = read_follow_up(question, choices, earlier, kit.vocabulary)
    except Unclear as doubt:
        answer = Answer(text=str(doubt), status="unsure", confidence=0)
        return update | State(plan=Plan(intent="describe"), answer=answer)

    if earlier and follow_up:
        within = earlier.within if within is None and follow_up.keeps_area else within
        result = with_trained_names(kit, follow_up.plan)
        question = earlier.question if follow_up.is_fragment else question
        update["wording"] = follow_up.question
    else:
        reading, each = about_one_area(question) if within else (question, False)
        update["each"] |= each
        result = _read(reading, choices, state, update, kit)
    areas = kit.areas(image, within)
    check_areas(kit.settings.method, result, kit.raster(image), areas, update["each"])
    now = Focus(
        image=fingerprint, question=question, wording=update["wording"], asked=result, within=within
    )
    update |= State(plan=result, within=within, now=now)

    hunt, kinds = result, result.sought
    if needs_objects(update, kit):
        taker = CensusTaker(kit, image, result, areas)
        hunt, update["windows"] = taker.to_search(), [taker.area]
        kinds = [*map(taker.kind, kinds)]
    _record(result, kinds, bool(follow_up), kit)
    return update | State(hunt=hunt, matches=[None] * len(hunt.sought))


def _earlier(state: State, kit: Toolkit, fingerprint: str) -> Focus | None:
    """What a follow-up would refer to. The papers' methods take each question alone."""
    stored = state.get("focus")
    if not stored or state.get("like") or state.get("things") is not None:
        return None
    if kit.settings.method != "skyloupe":
        return None
    try:
        focus = Focus.model_validate_json(stored)
    except ValueError:
        raise InputError("`focus` must be that of an earlier result, unchanged.") from None
    return focus if focus.image == fingerprint else without_pins(focus)


def _read(question: str, choices: list[str], state: State, update: State, kit: Toolkit) -> Plan:
    """The plan of a question that stands alone. How the text model fared goes into `update`."""
    things, like = state.get("things"), state.get("like")
    if like and kit.settings.method != "skyloupe":
        raise InputError("Only the method 'skyloupe' can look for more like an example.")
    question = without_pointer(question) if like else with_names_joined(kit, question)
    result = None if things is None else plan_inventory(things)
    if not result and kit.settings.method != "direct" and (chat := kit.chats.text()):
        try:
            result = plan_by_model(chat, question, choices)
            update["text_model_works"] = result is not None
        except ServerError as error:
            update["notes"] += [f"The question was read without the text model. {error}"]
    result = result or plan_by_rules(question, choices)
    if like:
        return pointed(result, read_like(like, kit.raster(state["image"]), kit.settings))
    return result if kit.settings.method == "imagerag" else with_trained_names(kit, result)


def _record(plan: Plan, kinds: list[Target], is_follow_up: bool, kit: Toolkit) -> None:
    span = current_span()
    span.summary = f"Read it{' as a follow-up' * is_follow_up}: {plan.words}."
    span.outputs["searched as"] = [kind.phrase for kind in kinds]
    span.doubts = [f"The plan cannot check '{words}'." for words in plan.unchecked] + [
        f"'{thing.name}' is not in the vocabulary. Was the question misread?"
        for thing in plan.sought
        if not (kit.vocabulary.entry(thing.name) or thing.like or trained_for(kit, thing))
    ]
