"""The default method's nodes. Each hands the state to one tool."""

from collections.abc import Mapping
from itertools import compress

from skyloupe.core.answer import Answer
from skyloupe.core.errors import ServerError
from skyloupe.core.findings import Search
from skyloupe.core.geometry import Box
from skyloupe.core.plan import Target
from skyloupe.graphs.scene_nodes import needs_objects
from skyloupe.graphs.state import State
from skyloupe.tools import retrieval
from skyloupe.tools.answering.areas import answer_each, name_the_area, own_up_to_unseen
from skyloupe.tools.answering.geometry import settle
from skyloupe.tools.answering.inventory import list_contents, list_neighbours
from skyloupe.tools.answering.multimodal import answer_from_outcome
from skyloupe.tools.answering.outcome import Outcome
from skyloupe.tools.answering.wording import reworded
from skyloupe.tools.library_lookup import library_lookup as look_up
from skyloupe.tools.names import spelt_alike
from skyloupe.tools.scene.census import is_too_coarse
from skyloupe.tools.scene.selection import Selector
from skyloupe.tools.toolkit import Toolkit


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
    polygon = kit.areas(state["image"], state["within"]).union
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


def _outcome(state: State, kit: Toolkit, selector: Selector | None = None) -> Outcome:
    image, plan = state["image"], state["plan"]
    searches: Mapping[Target, Search]
    if state["censuses"]:
        polygon = kit.areas(image, state["within"]).union
        searches = (selector or _selector(state, kit)).select(polygon)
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
    if areas := kit.areas(state["image"], state["within"]):
        own_up_to_unseen(answer, kit.raster(state["image"]), areas.union)
        if state["plan"].intent == "locate":
            name_the_area(answer, areas)
    return answer
