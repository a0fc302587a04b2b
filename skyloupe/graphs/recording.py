"""Recording a run as its nodes go by, whoever runs the graph."""

import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, cast

import xxhash
from cachetools import FIFOCache

from skyloupe.core.answer import Answer
from skyloupe.core.errors import one_line
from skyloupe.core.trace import MOST_CANDIDATES, Span, Trace, brief, span, storable
from skyloupe.graphs.state import State
from skyloupe.imagery.files import address_of, public_name
from skyloupe.stores.images import StoredImage
from skyloupe.tools.toolkit import Toolkit

_MOST_UNFINISHED = 256  # a caller may drop a run between two nodes, and never say so
_BOOKKEEPING = {"run", "route", "turn", "focus", "image", "fingerprint"}


@dataclass
class _Live:
    trace: Trace
    image: StoredImage | None = None
    """Held, so that other questions cannot close it before this one ends."""


class Recorder:
    def __init__(self, kit: Toolkit) -> None:
        self._kit, self._lock = kit, threading.Lock()
        self._live = FIFOCache[str, _Live](_MOST_UNFINISHED)

    def begin(self, state: State) -> str:
        image = public_name(address_of(state.get("image", ""), self._kit.images.fence))
        trace = Trace(
            id=uuid.uuid4().hex,
            started=datetime.now(UTC),
            image=storable(image),
            question=storable(state.get("question", "")),
        )
        with self._lock:
            self._live[trace.id] = _Live(trace)
        return trace.id

    @contextmanager
    def node(self, name: str, state: State) -> Iterator[tuple[Span, State]]:
        """The node's span, and a state that notes what is read of it. A failure ends the run."""
        run, watched = state["run"], _Watched(state)
        try:
            with span(name, "node") as recorded:
                if live := self._live.get(run):
                    live.trace.nodes.append(recorded)
                try:
                    yield recorded, cast(State, watched)
                finally:
                    recorded.inputs = essentials({key: watched[key] for key in [*watched.read]})
        except BaseException as error:
            was_stopped = isinstance(error, CancelledError | KeyboardInterrupt)
            self._end(run, "stopped" if was_stopped else "error", storable(one_line(error)))
            raise
        if live and not live.image:
            live.image = self._kit.images.get(state["image"])

    def finish(self, run: str, answer: Answer) -> None:
        if live := self._live.get(run):
            shown = {"evidence": answer.evidence[:MOST_CANDIDATES], "rows": None}
            live.trace.answer, live.trace.key = answer.model_copy(update=shown), answer.trace or ""
        self._end(run, answer.status, answer.text)

    def _end(self, run: str, status: str, text: str) -> None:
        with self._lock:
            if not (live := self._live.pop(run, None)):
                return
        trace = live.trace
        trace.status, trace.text = status, text
        trace.seconds = time.time() - trace.started.timestamp()
        if live.image:
            trace.fingerprint, to_viewed = live.image.fingerprint, live.image.raster.to_viewed
            for one in trace.spans():
                for candidate in one.candidates:
                    candidate.box = to_viewed(candidate.box).rounded()
                if one.heat:
                    one.heat.windows = [*map(to_viewed, one.heat.windows)]
        self._kit.traces.save(trace)


def essentials(state: dict[str, Any] | State) -> dict[str, Any]:
    return {key: brief(value) for key, value in state.items() if value and key not in _BOOKKEEPING}


def trace_key(question: str, answer: Answer) -> str:
    """The same for the same answer, which can so name its trace and still be repeatable."""
    told = question + answer.model_dump_json(exclude={"route"})
    return xxhash.xxh3_64_hexdigest(told.encode())[:12]


class _Watched(dict[str, Any]):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        self.read: dict[str, None] = {}

    def __getitem__(self, key: str) -> Any:
        value = super().__getitem__(key)
        self.read[key] = None
        return value

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401, which would recur
