"""The state machine: the method's nodes, each reporting its progress and recorded as it runs."""

from collections.abc import Callable
from functools import cache
from typing import Any

from langgraph.config import get_stream_writer
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from skyloupe.core.progress import Progress, listening, report
from skyloupe.core.settings import Settings
from skyloupe.graphs.finishing import finished
from skyloupe.graphs.methods import DEFAULT_NODES, METHODS, Node
from skyloupe.graphs.recording import Recorder, essentials
from skyloupe.graphs.routing import DESTINATIONS, next_node
from skyloupe.graphs.state import Question, Result, State
from skyloupe.tools.toolkit import Toolkit

Graph = CompiledStateGraph[State, None, Question, Result]


def build_graph(kit: Toolkit) -> Graph:
    """Compile the graph for `kit.settings.method`. Progress goes to LangGraph's custom stream."""
    method, recorder = METHODS[kit.settings.method], Recorder(kit)
    graph = StateGraph(State, input_schema=Question, output_schema=Result)
    for name, node in {n.__name__: n for n in (*DEFAULT_NODES, *method.replaced)}.items():
        graph.add_node(
            name, _step(node, kit, recorder), destinations=DESTINATIONS.get(name, (END,))
        )
    graph.add_edge(START, "plan")
    # A question is not resumed midway, since the stores already keep its work.
    return graph.compile(checkpointer=False, name="skyloupe")


@cache
def default_graph() -> Graph:
    """With the settings of the environment, for langgraph.json, which asks for it on each run."""
    return build_graph(Toolkit(Settings.load())).copy({"checkpointer": None})


def _step(node: Node, kit: Toolkit, recorder: Recorder) -> Callable[..., Any]:
    name = node.__name__

    def run(state: State) -> Command[str]:
        write = get_stream_writer()

        def publish(event: Progress) -> None:
            event.node = name
            write(event)

        signed = State(run=recorder.begin(state), route=[]) if name == "plan" else state
        signed = State(run=signed["run"], route=[*signed["route"], name])
        with recorder.node(name, state | signed) as (span, watched), listening(publish):
            report(_MESSAGES[name])
            update = node(watched, kit) | signed
            span.outputs |= essentials(update)
            if "answer" in update:
                update |= finished(state | update, kit)
            else:
                span.branch = next_node(name, state | update, kit)
        if not span.branch:
            recorder.finish(update["run"], update["answer"])
        return Command(update=update, goto=span.branch.to if span.branch else END)

    return run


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
