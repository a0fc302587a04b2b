"""The branches: which node comes after each, and why."""

from collections.abc import Callable

from langgraph.graph import END

from skyloupe.core.findings import CONFIDENT
from skyloupe.core.trace import Branch
from skyloupe.graphs.methods import METHODS, Method
from skyloupe.graphs.scene_nodes import needs_objects
from skyloupe.graphs.state import State
from skyloupe.tools.toolkit import Toolkit

_ENDINGS = "text_answer", "mllm_answer"
_ANSWERS = "scene_graph", *_ENDINGS
DESTINATIONS = {
    "plan": ("patchify", *_ANSWERS, END),
    "patchify": ("text_image_retrieval",),
    "text_image_retrieval": ("library_lookup", *_ANSWERS),
    "library_lookup": ("image_image_retrieval", "look_closer", *_ANSWERS),
    "image_image_retrieval": ("look_closer", *_ANSWERS),
    "look_closer": _ANSWERS,
    "scene_graph": ("chunk_retrieval", *_ENDINGS),
    "chunk_retrieval": ("text_answer",),
}


def next_node(node: str, state: State, kit: Toolkit) -> Branch:
    method = METHODS[kit.settings.method]
    if len(DESTINATIONS[node]) == 1:
        return Branch(to=DESTINATIONS[node][0], because="")
    if node == "scene_graph":
        return _to_ending(state, kit, method)
    if node == "plan" and method.retrieves(state, kit):
        return Branch(to="patchify", because="")
    scored = _scored(state)
    if node == "text_image_retrieval" and method.takes_slow_path(state, kit):
        return scored("library_lookup", "the words left a doubt, or the library defines the name")
    if node == "library_lookup" and any(state["matches"]):
        return Branch(to="image_image_retrieval", because="the library has examples")
    if node in ("library_lookup", "image_image_retrieval") and method.looks_closer(state, kit):
        return scored("look_closer", "it is still in doubt")
    onward = _to_ending(state, kit, method)
    if needs_objects(state, kit):
        onward = Branch(to="scene_graph", because="the question needs every object")
    if node == "plan":
        return Branch(to=onward.to, because=f"nothing needs searching for, and {onward.because}")
    return scored(onward.to, f"the search is over, and {onward.because}")


def _to_ending(state: State, kit: Toolkit, method: Method) -> Branch:
    if method.retrieves_chunks:
        return Branch(to="chunk_retrieval", because="this method answers from the graph's chunks")
    if method.computes_answer(state, kit):
        return Branch(to="text_answer", because="boxes settle it")
    return Branch(to="mllm_answer", because="only a model can answer it")


def _scored(state: State) -> Callable[[str, str], Branch]:
    """Makes branches that rest on the searches so far. `imagerag` has its own, in its span."""
    found = zip(state["hunt"].sought, state["searches"], strict=False)
    scores = {thing.phrase: round(search.confidence, 3) for thing, search in found}
    threshold = CONFIDENT if scores else None
    return lambda to, because: Branch(to=to, because=because, scores=scores, threshold=threshold)
