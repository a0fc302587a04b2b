"""The record of a run. Any code may open a span; it is kept only while a run is being recorded."""

import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from itertools import islice
from math import isfinite
from numbers import Integral, Real
from typing import Any, Literal

from pydantic import BaseModel, Field

from skyloupe.core.answer import Answer
from skyloupe.core.errors import one_line
from skyloupe.core.geometry import Box

Kind = Literal["node", "search", "detection", "selection", "model"]
MOST_CANDIDATES = 40  # of those kept, and as many of those dropped
_MOST_ITEMS, _MOST_CHARS, _LEAST_SECRET_CHARS = 6, 4000, 8
_URL_PASSWORD = re.compile(r'(?<=://)[^/\s"\\]*@')
_URL_QUERY = re.compile(r'(https?://[^"\\?]*?[^\s"\\?])\?[^\s"\\=]*=[^\s"\\]*')


class Candidate(BaseModel):
    label: str
    box: Box
    score: float
    dropped: str = Field("", description="Why; empty if it was kept.")


class Branch(BaseModel):
    to: str
    because: str
    scores: dict[str, float] = {}
    threshold: float | None = None


class Heat(BaseModel, ser_json_bytes="base64", val_json_bytes="base64"):
    """How strongly each patch of some windows matched. It holds scores, and no pixels."""

    windows: list[Box]
    eighths: bytes = Field(description="Of a log-odds, as int8: a square grid for each window.")


class Span(BaseModel):
    name: str
    kind: Kind
    start: float = Field(default_factory=time.time)
    seconds: float = 0
    summary: str = Field("", description="What it concluded, in words.")
    doubts: list[str] = Field([], description="What could make the answer wrong.")
    inputs: dict[str, Any] = {}
    outputs: dict[str, Any] = {}
    candidates: list[Candidate] = []
    kept: int = 0
    dropped: int = 0
    heat: Heat | None = None
    earlier: list[str] = Field([], description="The ids of the runs whose results it reused.")
    branch: Branch | None = None
    error: str | None = None
    children: list["Span"] = []

    def weigh(self, label: str, verdicts: Iterable[tuple[Box, float, str]]) -> None:
        """Record boxes, each with its score and why it was dropped. Of a crowd, the kept ones
        with the lowest scores and the dropped ones with the highest are the ones to look at."""
        ranked = sorted(verdicts, key=lambda one: -one[1])
        kept, dropped = [v for v in ranked if not v[2]], [v for v in ranked if v[2]]
        self.kept, self.dropped = self.kept + len(kept), self.dropped + len(dropped)
        self.candidates += [
            Candidate(label=label, box=box.rounded(), score=round(score, 3), dropped=why)
            for box, score, why in (*kept[-MOST_CANDIDATES:], *dropped[:MOST_CANDIDATES])
        ]

    def walk(self) -> Iterator["Span"]:
        yield self
        for child in self.children:
            yield from child.walk()


class Run(BaseModel):
    """A line of the list of runs."""

    number: int = 0
    id: str
    key: str = Field("", description="Its answer's `trace`. Runs with the same answer share it.")
    started: datetime
    seconds: float = 0
    image: str
    question: str
    status: str = Field("", description="The answer's; or `error`, or `stopped`.")
    text: str = ""


class Trace(Run):
    fingerprint: str = ""
    answer: Answer | None = Field(None, description="With only its first evidence.")
    nodes: list[Span] = []

    def spans(self) -> Iterator[Span]:
        return (one for node in self.nodes for one in node.walk())


_open: ContextVar[Span | None] = ContextVar("skyloupe_span", default=None)


@contextmanager
def span(name: str, kind: Kind, **inputs: object) -> Iterator[Span]:
    new = Span(name=name, kind=kind, inputs=brief(inputs))
    if parent := _open.get():
        parent.children.append(new)
    token, started = _open.set(new), time.perf_counter()
    try:
        yield new
    except BaseException as error:
        new.error = storable(one_line(error)) or type(error).__name__
        raise
    finally:
        new.seconds = time.perf_counter() - started
        _open.reset(token)


def current_span() -> Span:
    return _open.get() or Span(name="", kind="node")


def brief(value: object) -> Any:
    """As JSON, without defaults, and with long lists and texts cut short."""
    match value:
        case None | bool():
            return value
        case Integral():
            return int(value)
        case Real():
            return round(float(value), 5) if isfinite(value) else str(value)
        case BaseModel():
            fields = type(value).model_fields
            return {name: brief(v) for name, v in value if v != fields[name].default}
        case Mapping():
            return {str(name): brief(item) for name, item in value.items()}
        case list() | tuple():
            more = len(value) - _MOST_ITEMS
            return [*map(brief, islice(value, _MOST_ITEMS)), *[f"and {more} more"] * (more > 0)]
    return storable(value)


def storable(text: object) -> str:
    """What a caller gives may not be Unicode, and may be far over its limit."""
    return str(text)[:_MOST_CHARS].encode(errors="replace").decode()


def redacted(json: str, secrets: Iterable[str]) -> str:
    """Without keys, nor the passwords and queries of URLs. "none" and the like are no keys."""
    for secret in secrets:
        if len(secret) >= _LEAST_SECRET_CHARS:
            json = json.replace(secret, "***")
    return _URL_QUERY.sub(r"\1", _URL_PASSWORD.sub("", json))
