"""Ask a question of a huge overhead image, and get an answer with evidence."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skyloupe.agent.agent import Agent
    from skyloupe.core.answer import Answer, Evidence
    from skyloupe.core.errors import SkyloupeError
    from skyloupe.core.geometry import Box
    from skyloupe.core.progress import Progress
    from skyloupe.core.scene import Scene

__all__ = ["Agent", "Answer", "Box", "Evidence", "Progress", "Scene", "SkyloupeError"]

_HOMES = {
    "Agent": "agent.agent",
    "Answer": "core.answer",
    "Box": "core.geometry",
    "Evidence": "core.answer",
    "Progress": "core.progress",
    "Scene": "core.scene",
    "SkyloupeError": "core.errors",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `skyloupe --help` loads no numerical library."""
    if name not in _HOMES:
        raise AttributeError(f"module 'skyloupe' has no attribute '{name}'")
    return getattr(import_module(f"skyloupe.{_HOMES[name]}"), name)
