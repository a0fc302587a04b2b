"""A method is a preset of the one graph: which nodes do the work, and when to branch."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from skyloupe.core.settings import Method as MethodName
from skyloupe.graphs import nodes, paper_nodes, plan_node, scene_nodes
from skyloupe.graphs.state import State
from skyloupe.tools.answering.geometry import is_geometric
from skyloupe.tools.retrieval import in_doubt
from skyloupe.tools.toolkit import Toolkit

Node = Callable[[State, Toolkit], State]
Test = Callable[[State, Toolkit], bool]


def _never(state: State, kit: Toolkit) -> bool:
    return False


def _names_something(state: State, kit: Toolkit) -> bool:
    return bool(state["hunt"].sought)


@dataclass(frozen=True)
class Method:
    replaced: list[Node] = field(default_factory=list)
    """Nodes that take the place of the default ones of the same name."""
    retrieves: Test = _never
    takes_slow_path: Test = _never
    looks_closer: Test = _never
    computes_answer: Test = _never
    retrieves_chunks: bool = False


DEFAULT_NODES: list[Node] = [
    plan_node.plan,
    nodes.patchify,
    nodes.text_image_retrieval,
    nodes.library_lookup,
    nodes.image_image_retrieval,
    nodes.look_closer,
    scene_nodes.scene_graph,
    scene_nodes.chunk_retrieval,
    nodes.text_answer,
    nodes.mllm_answer,
]

_SKYLOUPE = Method(
    retrieves=_names_something,
    takes_slow_path=lambda state, kit: any(nodes.needs_examples(state, kit)),
    looks_closer=lambda state, kit: any(in_doubt(state["hunt"], state["searches"])),
    computes_answer=lambda state, kit: is_geometric(state["plan"]),
)

METHODS: dict[MethodName, Method] = {
    "skyloupe": _SKYLOUPE,
    "imagerag": Method(
        replaced=[
            paper_nodes.patchify,
            paper_nodes.text_image_retrieval,
            paper_nodes.library_lookup,
            paper_nodes.image_image_retrieval,
            paper_nodes.mllm_answer,
        ],
        retrieves=_names_something,
        takes_slow_path=lambda state, kit: not state["cues"],
    ),
    # Retrieval only seeds its detector: no picture reaches its language model.
    "aerorag": replace(_SKYLOUPE, replaced=[scene_nodes.text_answer], retrieves_chunks=True),
    "direct": Method(replaced=[paper_nodes.mllm_answer]),
}
