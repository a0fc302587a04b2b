"""The nodes in which the `imagerag` and `direct` methods differ from the default."""

from skyloupe.graphs.state import State
from skyloupe.tools import imagerag
from skyloupe.tools.answering.multimodal import answer_from_cues
from skyloupe.tools.patchify import paper_patches
from skyloupe.tools.toolkit import Toolkit


def patchify(state: State, kit: Toolkit) -> State:
    raster = kit.raster(state["image"])
    patches = paper_patches(raster.bounds, kit.settings.patching)
    return State(windows=raster.coverage.with_data(patches))


def text_image_retrieval(state: State, kit: Toolkit) -> State:
    return State(cues=imagerag.fast_cues(kit, state["image"], _phrases(state), state["windows"]))


def library_lookup(state: State, kit: Toolkit) -> State:
    return State(matches=[imagerag.lookup(kit, phrase) for phrase in _phrases(state)])


def image_image_retrieval(state: State, kit: Toolkit) -> State:
    matches = {p: m for p, m in zip(_phrases(state), state["matches"], strict=True) if m}
    return State(cues=imagerag.slow_cues(kit, state["image"], matches, state["windows"]))


def mllm_answer(state: State, kit: Toolkit) -> State:
    raster = kit.raster(state["image"])
    return State(
        answer=answer_from_cues(kit, raster, state["question"], state["plan"], state["cues"])
    )


def _phrases(state: State) -> list[str]:
    return [thing.phrase for thing in state["plan"].sought]
