"""Running the graph: apart from any graph that calls it, and in a thread if one is named."""

import json
from contextvars import copy_context
from typing import Any, cast

import langsmith
from langchain_core.runnables.config import var_child_runnable_config

from skyloupe.core.lazy import loaded_once
from skyloupe.core.progress import Listener, listening
from skyloupe.graphs.graph import Graph, build_graph
from skyloupe.graphs.state import Question, Result
from skyloupe.stores.threads import Threads
from skyloupe.tools.toolkit import Toolkit


class Runner:
    def __init__(self, kit: Toolkit) -> None:
        self._kit, self.graph = kit, build_graph(kit)

    @loaded_once
    def threads(self) -> Threads:
        return Threads(self._kit.settings)

    def __call__(
        self, asked: Question, thread: str | None = None, on_progress: Listener | None = None
    ) -> Result:
        # Called from a user's node, it would else take on that graph's checkpointer and tracer.
        context = copy_context()
        context.run(var_child_runnable_config.set, None)
        return cast(Result, context.run(self._run, asked, thread, on_progress))

    def close(self) -> None:
        if "threads" in vars(self):
            vars(self).pop("threads").close()
            vars(self).pop("_remembering", None)
        if client := vars(self).get("_langsmith"):
            client.flush()

    def _run(self, asked: Question, thread: str | None, on_progress: Listener | None) -> object:
        # A LANGSMITH_TRACING meant for another program would upload the question and its answer.
        client = self._langsmith if self._kit.settings.langsmith else None
        with (
            langsmith.tracing_context(enabled=bool(client), client=client),
            listening(on_progress or (lambda event: None)),
        ):
            if thread is None:
                return self.graph.invoke(asked)
            with self.threads.failures():
                config = self.threads.config(thread)
                return self._remembering.invoke(asked, config, durability="exit")

    @loaded_once
    def _remembering(self) -> Graph:
        return self.graph.copy({"checkpointer": self.threads.saver})

    @loaded_once
    def _langsmith(self) -> langsmith.Client:
        def without_keys(data: dict[str, Any]) -> Any:
            return json.loads(self._kit.traces.redacted(json.dumps(data, ensure_ascii=False)))

        return langsmith.Client(anonymizer=without_keys)
