"""Reading a trace for whoever holds a wrong answer: where to look first."""

from contextlib import suppress

from skyloupe.core.errors import InputError
from skyloupe.core.findings import FOUND
from skyloupe.core.trace import Branch, Span, Trace
from skyloupe.stores.traces import Traces

_CLOSE = 0.2  # to the bar, either way


def with_earlier_work(trace: Trace, traces: Traces) -> Trace:
    """A run that reused stored objects gains the searches and detections that found them."""
    for node in trace.nodes:
        for run in dict.fromkeys(node.earlier):
            if run != trace.id:
                node.summary = "The objects were stored by a run that is no longer on record."
                with suppress(InputError):
                    earlier = traces.find(run)
                    node.summary = (
                        f"Reused the objects of run {earlier.number}, which found them so:"
                    )
                    node.children[:0] = [
                        s for s in earlier.spans() if s.kind in ("search", "detection")
                    ]
    return trace


def suspects(trace: Trace) -> list[tuple[str, str]]:
    """Each a node, and what about it could have made the answer wrong."""
    found = []
    for node in trace.nodes:
        doubts = [f"It failed: {node.error}"] if node.error else []
        for span in node.walk():
            doubts += [*span.doubts, *_close_calls(span)]
        if node.name == "mllm_answer" and not node.error:
            doubts.append("A language model gave this answer. Check its crops and its reply.")
        found += [(node.name, doubt) for doubt in dict.fromkeys(doubts)]
    return found


def branch_words(branch: Branch) -> str:
    scores = ", ".join(f"'{name}' {score:.2f}" for name, score in branch.scores.items())
    facts = f" ({scores}; sure from {branch.threshold})" if scores else ""
    return f"Went on to {branch.to}, as {branch.because}{facts}." if branch.because else ""


def _close_calls(span: Span) -> list[str]:
    if span.kind not in ("search", "detection", "node") or not span.candidates:
        return []
    label, calls = span.candidates[0].label, []
    weak = (one for one in span.candidates if one.dropped and one.score < FOUND)
    missed = [one.score for one in weak if one.score >= FOUND - _CLOSE]
    shaky = [one.score for one in span.candidates if not one.dropped and one.score < FOUND + _CLOSE]
    if span.kind == "search" and span.kept > len(shaky):
        shaky = []  # an answer rests on a search's best
    if missed and not (span.kind == "search" and span.kept):
        calls.append(f"Just missed the bar of {FOUND} as '{label}': {_scores(missed)}.")
    if shaky:
        calls.append(f"Only just passed the bar of {FOUND} as '{label}': {_scores(shaky)}.")
    if span.kind == "search" and not (span.kept or missed):
        best = max(span.candidates, key=lambda one: one.score)
        calls.append(f"No '{label}' was kept. The best, at {best.score:.2f}: {best.dropped}.")
    return calls


def _scores(scores: list[float]) -> str:
    span = " to ".join(dict.fromkeys(f"{one:.2f}" for one in (min(scores), max(scores))))
    return f"{len(scores)} place{'s' * (len(scores) > 1)}, at {span}"
