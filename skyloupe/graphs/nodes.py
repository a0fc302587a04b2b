"""The default method's nodes. Each hands the state to one tool."""

from collections.abc import Mapping
from itertools import compress

from skyloupe.core.answer import Answer
from skyloupe.core.conversation import Focus
from skyloupe.core.errors import InputError, ServerError
from skyloupe.core.findings import Search
from skyloupe.core.geometry import Box
from skyloupe.core.plan import Plan, Target
from skyloupe.core.trace import current_span
from skyloupe.graphs.scene_nodes import needs_objects
from skyloupe.graphs.state import State
from skyloupe.tools import retrieval
from skyloupe.tools.answering.areas import answer_each, check_areas, name_the_area, own_up_to_unseen
from skyloupe.tools.answering.geometry import settle
from skyloupe.tools.answering.inventory import list_contents, list_neighbours
from skyloupe.tools.answering.multimodal import answer_from_outcome
from skyloupe.tools.answering.outcome import Outcome
from skyloupe.tools.answering.wording import reworded
from skyloupe.tools.library_lookup import library_lookup as look_up
from skyloupe.tools.names import spelt_alike
from skyloupe.tools.planning.areas import about_one_area
from skyloupe.tools.planning.follow_up import FollowUp, Unclear, read_follow_up, without_pins
from skyloupe.tools.planning.model import plan_by_model
from skyloupe.tools.planning.question import checked_question
from skyloupe.tools.planning.references import is_small_talk
from skyloupe.tools.planning.rules import plan_by_rules, plan_inventory
from skyloupe.tools.pointing import pointed, read_like, without_pointer
from skyloupe.tools.scene.census import CensusTaker, is_too_coarse
from skyloupe.tools.scene.selection import Selector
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
    span = current_span()
    span.summary = f"Read it{' as a follow-up' * bool(follow_up)}: {result.words}."
    span.doubts = [f"The plan cannot check '{words}'." for words in result.unchecked] + [
        f"'{thing.name}' is not in the vocabulary. Was the question misread?"
        for thing in result.sought
        if not (kit.vocabulary.entry(thing.name) or thing.like or trained_for(kit, thing))
    ]

    hunt, kinds = result, result.sought
    if needs_objects(update, kit):
        taker = CensusTaker(kit, image, result, areas)
        hunt, update["windows"] = taker.to_search(), [taker.area]
        kinds = [*map(taker.kind, kinds)]
    span.outputs["searched as"] = [kind.phrase for kind in kinds]
    return update | State(hunt=hunt, matches=[None] * len(hunt.sought))


def patchify(state: State, kit: Toolkit) -> State:
    if needs_objects(state, kit):
        return State(windows=state["windows"] * len(state["hunt"].sought))
    return State(windows=retrieval.search_areas(kit.raster(state["image"]), state["plan"]))


def text_image_retrieval(state: State, kit: Toolkit) -> State:
    found = retrieval.text_image_retrieval(kit, state["image"], state["hunt"], state["windows"])
    return State(searches=found)


def library_lookup(state: State, kit: Toolkit) -> State:
    sought = state["hunt"].sought
    needed = [*compress(sought, needs_examples(state, kit))]
    return State(
        matches=[look_up(kit, t) if t in needed else None for t in sought], looked_up=needed
    )


def image_image_retrieval(state: State, kit: Toolkit) -> State:
    so_far = state["image"], state["hunt"], state["searches"], state["matches"]
    return State(searches=retrieval.image_image_retrieval(kit, *so_far))


def look_closer(state: State, kit: Toolkit) -> State:
    so_far = state["image"], state["hunt"], state["searches"], state["matches"]
    return State(searches=retrieval.look_closer(kit, *so_far))


def text_answer(state: State, kit: Toolkit) -> State:
    if state["plan"].intent == "inventory":
        return State(answer=list_contents(state["scene"]))
    if state["plan"].intent == "neighbours":
        return State(answer=list_neighbours(_outcome(state, kit), state.get("neighbours")))
    if state["each"]:
        areas, selector = kit.areas(state["image"], state["within"]), _selector(state, kit)
        return State(answer=answer_each(_outcome(state, kit, selector), selector, areas))
    answer = _within_sight(settle(_outcome(state, kit)), state, kit)
    # Only a plain finding is reworded: a hedge or a denial is too easily lost.
    if answer.status == "answered" and state["text_model_works"] and (chat := kit.chats.text()):
        try:
            answer.text = reworded(chat, state["wording"], state["plan"], answer.text)
        except ServerError as error:
            answer.notes.append(f"The answer was worded without the text model. {error}")
    return State(answer=answer)


def mllm_answer(state: State, kit: Toolkit) -> State:
    polygon = kit.polygon(state["image"], state["within"])
    part = None if polygon is None else Box(*polygon.bounds)
    answer = answer_from_outcome(kit, state["wording"], _outcome(state, kit), part)
    return State(answer=_within_sight(answer, state, kit))


def needs_examples(state: State, kit: Toolkit) -> list[bool]:
    """For each thing: is it in doubt, or a name that only the user's library defines?"""
    plan = state["hunt"]
    return [
        doubted
        or (
            not kit.vocabulary.entry(thing.name)
            and bool(spelt_alike(kit.library.counts("label"), thing))
        )
        for thing, doubted in zip(
            plan.sought, retrieval.in_doubt(plan, state["searches"]), strict=True
        )
    ]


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


def _outcome(state: State, kit: Toolkit, selector: Selector | None = None) -> Outcome:
    image, plan = state["image"], state["plan"]
    searches: Mapping[Target, Search]
    if state["censuses"]:
        searches = (selector or _selector(state, kit)).select(kit.polygon(image, state["within"]))
    else:
        searches = dict(zip(plan.sought, state["searches"], strict=True))
    anywhere = zip(plan.sought, state["censuses"] or state["searches"], strict=True)
    too_coarse = frozenset(
        t for t, all_ in anywhere if not all_.found and is_too_coarse(kit, image, t)
    )
    return Outcome(kit.raster(image), plan, searches, too_coarse)


def _selector(state: State, kit: Toolkit) -> Selector:
    censuses = dict(zip(state["plan"].sought, state["censuses"], strict=True))
    return Selector(kit.raster(state["image"]), state["plan"], censuses)


def _within_sight(answer: Answer, state: State, kit: Toolkit) -> Answer:
    if (polygon := kit.polygon(state["image"], state["within"])) is not None:
        own_up_to_unseen(answer, kit.raster(state["image"]), polygon)
        if state["plan"].intent == "locate":
            name_the_area(answer, kit.areas(state["image"], state["within"]))
    return answer
