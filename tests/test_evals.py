import pytest

from evals.datasets import Case
from evals.scoring import Trial, calibration_error, figures, verdicts
from skyloupe import Answer, Box, Evidence

TRUE = Box(100, 100, 140, 140)


def case(kind, answer=None, boxes=(TRUE,)):
    return Case(id="q", image="i.jpg", kind=kind, question="?", answer=answer, boxes=boxes)


def answer(*boxes, value=None, status="answered"):
    evidence = [Evidence(label="thing", score=1, box=box) for box in boxes]
    return Answer(text="", value=value, status=status, confidence=0.9, evidence=evidence)


@pytest.mark.parametrize(
    ("given", "locate", "tight"),
    [
        (answer(TRUE), True, True),
        (answer(Box(0, 0, 300, 300)), True, False),
        (answer(Box(0, 0, 400, 400)), False, False),  # ten times too large
        (answer(Box(0, 0, 40, 40), TRUE), False, False),  # only the first box counts
        (answer(TRUE, status="unsure"), False, False),
    ],
)
def test_locate_and_tight(given, locate, tight):
    assert verdicts(case("locate"), given) == {"locate": locate, "tight": tight}


def test_counts_and_calibration():
    counted = case("count", 4, [TRUE, *[Box(0, 0, 9, 9)] * 3])
    trial = Trial(case=counted, method="m", answer=answer(TRUE, TRUE, value=2), seconds=1, passes=0)
    scores = {name: figure.value for name, figure in figures([trial]).items()}
    expected = {"count": 0, "count error": 0.5, "count in range": 0, "count F1": 1 / 3}
    assert scores == pytest.approx(expected)
    assert calibration_error([trial]) == pytest.approx(0.9)
