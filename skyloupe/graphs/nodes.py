"""The default method's nodes. Each hands the state to one tool."""

from skyloupe.core.errors import ServerError
from skyloupe.graphs.state import State
from skyloupe.tools import retrieval
from skyloupe.tools.answering.geometry import settle
from skyloupe.tools.answering.multimodal import answer_from_outcome
from skyloupe.tools.answering.outcome import Outcome
from skyloupe.tools.answering.wording import reworded
from skyloupe.tools.library_lookup import library_lookup as look_up
from skyloupe.tools.library_lookup import named_labels
from skyloupe.tools.planning.model import plan_by_model
from skyloupe.tools.planning.question import checked_question
from skyloupe.tools.planning.rules import plan_by_rules
from skyloupe.tools.toolkit import Toolkit


def plan(state: State, kit: Toolkit) -> State:
    question, choices = checked_question(state["question"], state.get("choices"))
    kit.raster(state["image"])  # a bad image fails now, before any model is loaded
    chat = kit.chats.text() if kit.settings.method != "direct" else None
    planned, notes = None, []
    try:
        planned = chat and plan_by_model(chat, question, choices)
    except ServerError as error:
        notes.append(f"The question was read without the text model. {error}")
    result = planned or plan_by_rules(question, choices)
    return State(
        plan=result,
        text_model_works=planned is not None,
        notes=notes,
        searches=[],
        matches=[None] * len(result.sought),
        cues=[],
    )


def patchify(state: State, kit: Toolkit) -> State:
    return State(windows=retrieval.search_areas(kit.raster(state["image"]), state["plan"]))


def text_image_retrieval(state: State, kit: Toolkit) -> State:
    found = retrieval.text_image_retrieval(kit, state["image"], state["plan"], state["windows"])
    return State(searches=found)


def library_lookup(state: State, kit: Toolkit) -> State:
    things = zip(state["plan"].sought, needs_examples(state, kit), strict=True)
    return State(matches=[look_up(kit, t) if needed else None for t, needed in things])


def image_image_retrieval(state: State, kit: Toolkit) -> State:
    so_far = state["image"], state["plan"], state["searches"], state["matches"]
    return State(searches=retrieval.image_image_retrieval(kit, *so_far))


def look_closer(state: State, kit: Toolkit) -> State:
    so_far = state["image"], state["plan"], state["searches"], state["matches"]
    return State(searches=retrieval.look_closer(kit, *so_far))


def text_answer(state: State, kit: Toolkit) -> State:
    answer = settle(_outcome(state, kit))
    # Only a plain finding is reworded: a hedge or a denial is too easily lost.
    if answer.status == "answered" and state["text_model_works"] and (chat := kit.chats.text()):
        try:
            answer.text = reworded(chat, state["question"], state["plan"], answer.text)
        except ServerError as error:
            answer.notes.append(f"The answer was worded without the text model. {error}")
    return State(answer=answer)


def mllm_answer(state: State, kit: Toolkit) -> State:
    return State(answer=answer_from_outcome(kit, state["question"], _outcome(state, kit)))


def needs_examples(state: State, kit: Toolkit) -> list[bool]:
    """For each thing: is it in doubt, or a name that only the user's library defines?"""
    plan = state["plan"]
    return [
        doubted
        or (not kit.lexicon.vocabulary.entry(thing.name) and bool(named_labels(kit.library, thing)))
        for thing, doubted in zip(
            plan.sought, retrieval.in_doubt(plan, state["searches"]), strict=True
        )
    ]


def _outcome(state: State, kit: Toolkit) -> Outcome:
    searches = dict(zip(state["plan"].sought, state["searches"], strict=True))
    return Outcome(kit.raster(state["image"]), state["plan"], searches)
