"""The nodes of the scene graph's branch."""

from skyloupe.core.findings import Census
from skyloupe.core.plan import Target
from skyloupe.core.scene import Scene
from skyloupe.graphs.state import State
from skyloupe.tools import aerorag
from skyloupe.tools.scene.census import CensusTaker
from skyloupe.tools.scene.graph import build_scene
from skyloupe.tools.scene.inventory import take_inventory
from skyloupe.tools.scene.learned import add_learned_relations
from skyloupe.tools.scene.neighbours import find_neighbours
from skyloupe.tools.scene.selection import Selector, limited
from skyloupe.tools.toolkit import Toolkit
from skyloupe.tools.trained import trained_for

_INVENTORY_NOTE = "These are the clearest kinds of thing in the vocabulary; ask for others by name."


def needs_objects(state: State, kit: Toolkit) -> bool:
    plan = state["plan"]
    if kit.settings.method != "skyloupe":
        return kit.settings.method == "aerorag"
    return (
        plan.needs_objects
        or bool(state["within"])
        or any(trained_for(kit, t) for t in plan.targets)
    )


def scene_graph(state: State, kit: Toolkit) -> State:
    plan, image, within = state["plan"], state["image"], state["within"]
    areas = kit.areas(image, within)
    taker = CensusTaker(kit, image, plan, areas, state["run"])
    found = zip(state["searches"], state["matches"], strict=True)
    censuses = taker.take(
        dict(zip(state["hunt"].sought, found, strict=True)), state.get("looked_up", [])
    )
    update = State(censuses=[*censuses.values()])
    if plan.intent == "inventory" or kit.settings.method == "aerorag":
        update["scene"] = _scene(
            state, kit, taker, {taker.kind(t).phrase: c for t, c in censuses.items()}
        )
    elif plan.intent == "neighbours":
        thing = plan.targets[0]
        chosen = Selector(kit.raster(image), plan, censuses).select(areas.union)
        counted = [*(state["earlier"].counted if state["earlier"] else [])]
        counted += [] if thing.pin else [thing.name]
        known = {name: taker.of(Target(name=name)) for name in counted}
        known = {name: census for name, census in known.items() if census.searched}
        for centre in chosen[thing].found[:1]:
            update["neighbours"] = find_neighbours(kit, image, centre, plan.direction, known)
    return update


def chunk_retrieval(state: State, kit: Toolkit) -> State:
    top_k = kit.settings.top_k
    return State(chunks=aerorag.retrieve_chunks(kit, state["scene"], state["question"], top_k))


def text_answer(state: State, kit: Toolkit) -> State:
    asked = state["question"], state["plan"], state["scene"], state["chunks"]
    return State(answer=aerorag.answer_from_chunks(kit, *asked))


def _scene(state: State, kit: Toolkit, taker: CensusTaker, named: dict[str, Census]) -> Scene:
    image, plan = state["image"], state["plan"]
    raster, polygon = kit.raster(image), kit.areas(image, state["within"]).union
    region = plan.region if plan.intent == "inventory" else None
    censuses, cover, notes = named, [], []
    if not (named and plan.intent == "inventory"):
        inventory = take_inventory(kit, image, taker)
        censuses, notes = inventory.censuses | named, [_INVENTORY_NOTE]
        cover = inventory.cover if polygon is None and not region else []
    kept = {name: limited(raster, census, region, polygon) for name, census in censuses.items()}
    scene = build_scene(raster, kept, cover)
    coarse = [name for name, census in censuses.items() if not census.searched]
    scene.notes = notes + [f"The image is too coarse to show a {name}." for name in coarse]
    add_learned_relations(kit, raster, scene)
    return scene
