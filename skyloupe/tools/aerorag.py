"""AeroRAG's sections III-B and III-C: retrieve the scene graph's chunks, and ask a text model."""

import xxhash

from skyloupe.core.answer import Answer, Evidence
from skyloupe.core.plan import Plan
from skyloupe.core.scene import Scene
from skyloupe.prompts import prompt
from skyloupe.prompts.cues import question_lines
from skyloupe.stores.qdrant import TextSearch
from skyloupe.tools.answering.choices import bare
from skyloupe.tools.answering.multimodal import Reply, as_answer
from skyloupe.tools.scene.graph import chunks
from skyloupe.tools.toolkit import Toolkit


def retrieve_chunks(kit: Toolkit, scene: Scene, question: str, top_k: int) -> dict[str, str]:
    """The `top_k` chunks closest to the question (equation 7), under their categories."""
    categories = {text: label for label, text in chunks(scene).items()}
    if not categories:
        return {}
    group = xxhash.xxh3_64_hexdigest("\n".join(categories).encode())
    store = TextSearch(kit.settings, kit.sentences, "chunks")
    store.publish([*categories], group)
    return {categories[text]: text for text, _ in store.nearest(question, -1, top_k, group)}


def paper_prompt(question: str, plan: Plan, retrieved: dict[str, str]) -> str:
    """Equation 8: the head, the context and the question."""
    context = "\n".join(retrieved.values()) or "Nothing was detected."
    return prompt(
        "aerorag",
        context=context,
        question="\n".join(question_lines(question, [*map(bare, plan.choices)])),
    )


def answer_from_chunks(
    kit: Toolkit, question: str, plan: Plan, scene: Scene, retrieved: dict[str, str]
) -> Answer:
    """The text model's own answer, unchecked. Its evidence is the objects that it was told of."""
    chat = kit.chats.text()
    parts = [paper_prompt(question, plan, retrieved)]
    text = chat.complete(parts, 2000) if chat else kit.chats.multimodal().complete(parts, 60)
    asked = {kit.vocabulary.entry(t.name) or t.name for t in plan.targets}
    told = asked & {*retrieved} or {*retrieved}
    evidence = [Evidence(**dict(one)) for one in scene.objects if one.label in told]
    return as_answer(Reply(text, None), question, plan, evidence)
