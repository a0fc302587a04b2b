"""Questions with known answers, and the figures that answers to them earn."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel
from scipy.stats import binomtest

from evals.datasets import Case, vqa_accuracy
from skyloupe import Answer, Box

_MAX_SIZE_RATIO, _TIGHT_IOU, _MEASURE_TOLERANCE = 8, 0.3, 0.15


class Trial(BaseModel):
    case: Case
    method: str
    answer: Answer
    seconds: float
    passes: int


@dataclass(frozen=True)
class Figure:
    value: float
    low: float
    high: float
    count: int

    def __str__(self) -> str:
        return f"{self.value:.2f} ({self.low:.2f}-{self.high:.2f}) n={self.count}"


def verdicts(case: Case, answer: Answer) -> dict[str, float]:
    """Whether the answer is right, under each figure that the case counts towards."""
    if case.votes:
        return {case.kind: vqa_accuracy(answer, case.votes)}
    if case.kind == "locate":
        box = answer.evidence[0].box if answer.status == "answered" and answer.evidence else None
        truths = [*case.boxes, Box.hull(case.boxes)]
        return {
            "locate": box is not None and any(frames(box, true) for true in case.boxes),
            "tight": box is not None and any(box.iou(true) >= _TIGHT_IOU for true in truths),
        }
    if case.kind == "absent":
        return {"absent": answer.status == "not_found"}
    if case.kind == "measure":
        truth = _number(case.answer)
        return {"measure": abs(_number(answer.value) - truth) <= _MEASURE_TOLERANCE * truth}
    return {case.kind: answer.value in (case.answer, *case.also_right)}


def frames(box: Box, true: Box) -> bool:
    small, large = sorted((box.longer_side, true.longer_side))
    return (box.holds(true.centre) or true.holds(box.centre)) and large <= _MAX_SIZE_RATIO * small


def share(rights: Sequence[float]) -> Figure:
    """With Wilson's 95% interval."""
    interval = binomtest(round(sum(rights)), len(rights)).proportion_ci(method="wilson")
    return Figure(sum(rights) / len(rights), interval.low, interval.high, len(rights))


def figures(trials: Sequence[Trial], boxes: bool = True) -> dict[str, Figure]:
    """`boxes` adds those that score a count's evidence."""
    rights = defaultdict(list)
    for trial in trials:
        for name, right in verdicts(trial.case, trial.answer).items():
            rights[name].append(right)
    rights["all"] = [next(iter(verdicts(t.case, t.answer).values())) for t in trials]
    result = {name: share(values) for name, values in rights.items()}
    if boxes and (counts := [trial for trial in trials if trial.case.kind == "count"]):
        truths = [_number(trial.case.answer) for trial in counts]
        errors = [
            abs(_number(t.answer.value) - true) for t, true in zip(counts, truths, strict=True)
        ]
        sizes = [len(trial.answer.evidence) + len(trial.case.boxes) for trial in counts]
        result["count error"] = _ratio(errors, truths)
        spans = (t.answer.range or (_number(t.answer.value),) * 2 for t in counts)
        result["count in range"] = share(
            [a <= n <= b for (a, b), n in zip(spans, truths, strict=True)]
        )
        result["count F1"] = _ratio([2 * _matched(trial) for trial in counts], sizes)
    return result


def calibration_error(trials: Sequence[Trial], bins: int = 10) -> float:
    """The expected calibration error of `confidence`, by each case's first figure."""
    right = np.array([next(iter(verdicts(t.case, t.answer).values())) for t in trials], float)
    claimed = np.array([trial.answer.confidence for trial in trials])
    gaps = np.bincount(np.minimum(claimed * bins, bins - 1).astype(int), claimed - right)
    return float(np.abs(gaps).sum() / len(trials))


def _matched(trial: Trial) -> int:
    unused = list(trial.case.boxes)
    for evidence in trial.answer.evidence:
        if true := next((box for box in unused if box.holds(evidence.box.centre)), None):
            unused.remove(true)
    return len(trial.case.boxes) - len(unused)


def _ratio(above: Sequence[float], below: Sequence[float]) -> Figure:
    """A ratio of sums, with a 95% interval from resampling the questions."""
    draws = np.random.default_rng(0).integers(len(above), size=(2000, len(above)))
    ratios = np.take(above, draws).sum(1) / np.maximum(np.take(below, draws).sum(1), 1)
    low, high = np.percentile(ratios, (2.5, 97.5))
    return Figure(sum(above) / max(sum(below), 1), low, high, len(above))


def _number(value: object) -> float:
    return float(value) if isinstance(value, int | float) else 0
