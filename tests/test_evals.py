import json

import pytest

from evals.cues import recall
from evals.datasets import Case, official_results, read_cases, vqa_accuracy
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
    expected = {"all": 0, "count": 0, "count error": 0.5, "count in range": 0, "count F1": 1 / 3}
    assert scores == pytest.approx(expected | {"all": 0})
    assert calibration_error([trial]) == pytest.approx(0.9)


def said(value):
    return Answer(text="", value=value, status="answered", confidence=1)


def test_mme_realworld_is_read_and_scored_by_its_letter(tmp_path):
    entry = {
        "Question_id": "rs/1", "Image": "rs/a.png", "Text": "What color is the kiln?",
        "Answer choices": ["(A) Red", "(B) Blue"], "Ground truth": "B", "Category": "color",
        "Subtask": "Remote Sensing",
    }  # fmt: skip
    (path := tmp_path / "mme.json").write_text(json.dumps([entry, entry | {"Subtask": "OCR"}]))
    (read,) = read_cases(path, kinds=["Remote Sensing"])
    assert read.image == tmp_path / "rs/a.png"
    assert [verdicts(read, said(one))[read.kind] for one in read.choices] == [False, True]
    assert official_results(path, {"rs/1": said("(B) Blue")})[0]["Output"] == "B"
    path.write_text(json.dumps([entry | {"Ground truth": ["A", "B"]}, entry]))
    either, _ = read_cases(path)
    assert all(verdicts(either, said(one))[either.kind] for one in either.choices)


def test_vqa_takes_a_unanimous_answer_as_it_stands():
    assert vqa_accuracy(said("T-shirt."), ["t-shirt"] * 10) == 1


@pytest.mark.parametrize(
    ("value", "accuracy"), [(2, 1), ("The Two.", 1), (3, 0.6), (True, 0.3), ("4", 0)]
)
def test_vqa_v2_is_read_and_scored_by_its_votes(tmp_path, value, accuracy):
    votes = [{"answer": one} for one in [*"2222233", "two", "two", "yes"]]
    notes = {"annotations": [{"question_id": 70, "answer_type": "number", "answers": votes}]}
    (tmp_path / "v2_mscoco_val2014_annotations.json").write_text(json.dumps(notes))
    asked = [{"image_id": 7, "question_id": 70, "question": "How many kites?"}]
    path = tmp_path / "v2_OpenEnded_mscoco_val2014_questions.json"
    path.write_text(json.dumps({"data_subtype": "val2014", "questions": asked}))
    (read,) = read_cases(path)
    assert read.image.name == "COCO_val2014_000000000007.jpg"
    assert verdicts(read, said(value)) == {"VQA: number": pytest.approx(accuracy)}


def test_recall_at_3_is_the_paper_s():
    cues = [TRUE, TRUE.grown(20), Box(0, 0, 9, 9), TRUE]
    assert [recall(cues, TRUE, iou) for iou in (0.1, 0.3)] == pytest.approx([2 / 3, 1 / 3])
