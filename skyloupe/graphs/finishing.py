"""What every run ends with: the answer signed and fitted, and the conversation moved on."""

from datetime import UTC, datetime

from skyloupe.core.conversation import Turn
from skyloupe.graphs.recording import trace_key
from skyloupe.graphs.state import State
from skyloupe.imagery.files import public_name
from skyloupe.tools.answering.viewed import fit_answer, fit_scene
from skyloupe.tools.planning.follow_up import next_focus
from skyloupe.tools.provenance import provenance
from skyloupe.tools.toolkit import Toolkit
from skyloupe.tools.trained import trained_for


def finished(state: State, kit: Toolkit) -> State:
    image, answer = kit.images.get(state["image"]), state["answer"]
    if image.fingerprint != state["fingerprint"]:  # another thread has opened it afresh
        raise image.raster.source.file.error("it changed during the question")
    update, focus = State(answer=answer, route=state["route"]), None
    if now := state.get("now"):
        searches = state["censuses"] or state["searches"]
        focus = next_focus(state["earlier"], now, answer, searches)
        update["focus"] = focus.model_dump_json()
    answer.route = state["route"]
    answer.notes += state["notes"]
    answer.provenance = provenance(kit, state["image"], _roles(state, kit))
    fit_answer(answer, image.raster, state["plan"])
    answer.confidence, answer.notes = round(answer.confidence, 3), [*dict.fromkeys(answer.notes)]
    answer.trace = trace_key(state["question"], answer)
    if scene := state.get("scene"):
        fit_scene(scene, image.raster)
        scene.provenance, update["scene"] = answer.provenance, scene
    update["turn"] = Turn(
        run=state["run"],
        time=datetime.now(UTC),
        image=public_name(image.raster.source.file.address),
        question=state["question"],
        answer=answer,
        focus=focus,
        replaces=state.get("again"),
    ).model_dump_json()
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
