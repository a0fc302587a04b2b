"""The state machine: nodes, and the branches between them."""

from collections.abc import Callable
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_stream_writer
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from skyloupe.core.progress import Progress, listening, report
from skyloupe.core.settings import Settings
from skyloupe.graphs.methods import DEFAULT_NODES, METHODS, Node
from skyloupe.graphs.scene_nodes import needs_objects
from skyloupe.graphs.state import Question, Result, State
from skyloupe.tools.answering.viewed import fit_answer, fit_scene
from skyloupe.tools.provenance import provenance
from skyloupe.tools.toolkit import Toolkit
from skyloupe.tools.trained import trained_for

Graph = CompiledStateGraph[State, None, Question, Result]


def build_graph(kit: Toolkit) -> Graph:
    """Compile the graph for `kit.settings.method`. Progress goes to LangGraph's custom stream."""
    method = METHODS[kit.settings.method]

    def after_graph(state: State) -> str:
        if method.retrieves_chunks:
            return "chunk_retrieval"
        return "text_answer" if method.computes_answer(state, kit) else "mllm_answer"

    def to_answer(state: State) -> str:
        return "scene_graph" if needs_objects(state, kit) else after_graph(state)

    def after_plan(state: State) -> str:
        return "patchify" if method.retrieves(state, kit) else to_answer(state)

    def after_fast_path(state: State) -> str:
        return "library_lookup" if method.takes_slow_path(state, kit) else to_answer(state)

    def after_slow_path(state: State) -> str:
        return "look_closer" if method.looks_closer(state, kit) else to_answer(state)

    def after_lookup(state: State) -> str:
        return "image_image_retrieval" if any(state["matches"]) else after_slow_path(state)

    endings = ["text_answer", "mllm_answer"]
    answers = ["scene_graph", *endings]
    graph = StateGraph(State, input_schema=Question, output_schema=Result)
    for name, node in {n.__name__: n for n in (*DEFAULT_NODES, *method.replaced)}.items():
        graph.add_node(name, _step(node, kit))
    graph.add_edge(START, "plan")
    graph.add_conditional_edges("plan", after_plan, ["patchify", *answers])
    graph.add_edge("patchify", "text_image_retrieval")
    graph.add_conditional_edges(
        "text_image_retrieval", after_fast_path, ["library_lookup", *answers]
    )
    graph.add_conditional_edges(
        "library_lookup", after_lookup, ["image_image_retrieval", "look_closer", *answers]
    )
    graph.add_conditional_edges("image_image_retrieval", after_slow_path, ["look_closer", *answers])
    graph.add_conditional_edges("look_closer", to_answer, answers)
    graph.add_conditional_edges("scene_graph", after_graph, ["chunk_retrieval", *endings])
    graph.add_edge("chunk_retrieval", "text_answer")
    for name in endings:
        graph.add_edge(name, END)
    return graph.compile(name="skyloupe")


def default_graph() -> Graph:
    """The graph with the settings of the environment, for langgraph.json."""
    return build_graph(Toolkit(Settings.load()))


def _step(node: Node, kit: Toolkit) -> Callable[..., Any]:
    """Wrap a node so that it reports progress, and signs the route and finishes the answer."""
    name = node.__name__

    def run(state: State, config: RunnableConfig) -> State:
        write, heed = get_stream_writer(), config["configurable"].get("on_progress")

        def publish(event: Progress) -> None:
            event.node = name
            write(event)
            if heed:
                heed(event)

        with listening(publish):
            report(_MESSAGES[name])
            update = node(state, kit)
        update["route"] = [name] if name == "plan" else [*state["route"], name]
        return _finished(state | update, kit) if "answer" in update else update

    return run


def _finished(state: State, kit: Toolkit) -> State:
    image, answer = kit.images.get(state["image"]), state["answer"]
    if image.fingerprint != state["fingerprint"]:  # another thread has opened it afresh
        raise image.raster.source.file.error("it changed during the question")
    answer.route = state["route"]
    answer.notes += state["notes"]
    answer.provenance = provenance(kit, state["image"], _roles(state, kit))
    fit_answer(answer, image.raster, state["plan"])
    answer.confidence, answer.notes = round(answer.confidence, 3), [*dict.fromkeys(answer.notes)]
    update = State(answer=answer, route=answer.route)
    if scene := state.get("scene"):
        fit_scene(scene, image.raster)
        scene.provenance, update["scene"] = answer.provenance, scene
    return update


def _roles(state: State, kit: Toolkit) -> set[str]:
    """The models that an answer rests on, whether they ran now or their results were stored."""
    route, has_text_model = state["route"], bool(kit.chats.text())
    plan, has_scene = state["plan"], "scene" in state
    trained = [trained_for(kit, thing) for thing in plan.sought if state["censuses"]]
    detected = has_scene or not all(trained)
    roles = {
        **{f"trained:{one[0].name}": True for one in trained if one},
        **{f"trained:{one.name}": one.kind != "answerer" for one in kit.trained.all() if has_scene},
        "encoder": "patchify" in route or detected,
        "segmenter": detected,
        "detector": detected,
        "sentence_model": "chunk_retrieval" in route,
        "model": "mllm_answer" in route or ("chunk_retrieval" in route and not has_text_model),
        "text_model": state["text_model_works"] or "chunk_retrieval" in route,
    }
    return {role for role, used in roles.items() if used}


_MESSAGES = {
    "plan": "Reading the question",
    "patchify": "Choosing where to look",
    "text_image_retrieval": "Searching",
    "library_lookup": "Looking in the library",
    "image_image_retrieval": "Searching by example",
    "look_closer": "Looking closer",
    "scene_graph": "Detecting objects",
    "chunk_retrieval": "Retrieving from the scene graph",
    "text_answer": "Working out the answer",
    "mllm_answer": "Asking the multimodal model",
}
