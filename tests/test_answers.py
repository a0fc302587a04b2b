"""From findings to answers, with the findings given."""

import numpy as np
import pytest

from skyloupe.core.findings import Finding, Search
from skyloupe.core.geometry import Box
from skyloupe.imagery.raster import Raster
from skyloupe.models.chat import ChatModel
from skyloupe.tools.answering.choices import chosen_in
from skyloupe.tools.answering.geometry import is_geometric, settle
from skyloupe.tools.answering.outcome import Outcome
from skyloupe.tools.answering.wording import reworded
from skyloupe.tools.imagerag import select_patches
from skyloupe.tools.planning.numbers import as_number, as_span
from skyloupe.tools.planning.rules import plan_by_rules

CORNERS = ["upper left", "upper right", "lower left", "lower right"]
MME = [
    "(A) In the upper left area of the picture",
    "(B) In the middle of the right side of the picture.",
    "(C) In the center of the picture",
    "(D) At the bottom of the picture",
    "(E) This image doesn't feature the position.",
]


def at(x, y, confidence=0.9, **more):
    return Finding(box=Box(x - 5, y - 5, x + 5, y + 5), confidence=confidence, **more)


@pytest.fixture
def answer(write_raster):
    raster = Raster(write_raster(np.zeros((3, 1000, 1000), np.uint8)))

    def given(question, *findings, choices=None):
        plan = plan_by_rules(question, choices)
        searches = {
            thing: Search(findings=found, area=raster.bounds)
            for thing, found in zip(plan.sought, findings, strict=True)
        }
        return settle(Outcome(raster, plan, searches))

    return given


@pytest.mark.parametrize(
    ("point", "choices", "picked"),
    [((490, 510), CORNERS, 2), ((100, 100), MME, 0), ((950, 480), MME, 1), ((520, 450), MME, 2),
     ((400, 950), MME, 3)],
)  # fmt: skip
def test_a_place_is_matched_to_a_choice_by_geometry(answer, point, choices, picked):
    assert answer("Where is the ship?", [at(*point)], choices=choices).value == choices[picked]


def test_a_relation_is_from_the_second_thing(answer):
    question, things = "Where is the ship relative to the pier?", ([at(900, 100)], [at(500, 450)])
    assert answer(question, *things, choices=CORNERS).value == "upper right"
    assert answer(question, *things, choices=["below", "above"]).value == "above"
    assert [e.label for e in answer(question, *things).evidence] == ["ship", "pier"]


def test_a_distance_with_no_scale_is_in_pixels(answer):
    result = answer("How far is the ship from the pier?", [at(100, 100)], [at(400, 500)])
    assert (result.value, result.unit) == (500, "px")


@pytest.mark.parametrize(
    ("question", "choices", "value"),
    [("Where is the ship?", None, None), ("Is there a ship?", None, False),
     ("How many ships?", None, 0), ("Is there a ship?", ["Yes", "No"], "No"),
     ("Where is the ship?", MME, MME[4])],
)  # fmt: skip
def test_not_found(answer, question, choices, value):
    result = answer(question, [at(5, 5, 0.1)], choices=choices)
    assert (result.status, result.value, result.evidence) == ("not_found", value, [])
    assert type(result.value) is type(value)


def test_a_weak_cue_is_withheld(answer):
    result = answer("Where is the ship?", [at(5, 5, 0.47)])
    assert (result.status, result.evidence) == ("unsure", [])


def test_a_near_miss_is_not_passed_off_as_a_match(answer):
    wrong_colour = [at(100, 100, fits=False)]
    assert answer("Is there a red ship?", wrong_colour).value is False
    located = answer("Where is the red ship?", wrong_colour)
    assert (located.status, located.evidence[0].label) == ("unsure", "ship")


def test_and_needs_both_but_or_does_not(answer):
    assert answer("Are there ships or planes?", [at(9, 9)], []).value is True
    assert answer("Are there ships and planes?", [at(9, 9)], []).value is False


def test_a_count_is_its_evidence(answer):
    result = answer("How many ships?", [at(9, 9), at(99, 99), at(500, 500, 0.2)])
    assert result.value == len(result.evidence) == 2


def test_an_unchecked_condition_is_owned_up_to(answer):
    result = answer("Where is the tallest ship?", [at(9, 9)])
    assert result.status == "unsure"
    assert "The search did not check 'tallest'." in result.notes


def test_choices_that_geometry_cannot_tell_apart_go_to_the_model():
    assert not is_geometric(plan_by_rules("Where is the ship?", ["At the pier", "At sea"]))


@pytest.mark.parametrize(
    ("reply", "picked"),
    [("B", "red"), ("(C) white", "dark red"), ("**A.**", "blue"), ("The answer is B.", "red"),
     ("A dark red hull.", "dark red"), ("Green.", None), ("b", "red"),
     ("The correct answer is A. It is not red.", "blue"),
     ("Not red, but blue", "blue")],
)  # fmt: skip
def test_reading_a_models_choice(reply, picked):
    assert chosen_in(reply, ["blue", "red", "dark red"]) == picked


@pytest.mark.parametrize(
    ("reply", "kept"),
    [
        ("You'll find the ship in the upper left, at 44.05830 N, 123.06850 W.", True),
        ("The ship is in the upper right, at 44.05830 N, 123.06850 W.", False),
        ("The ship is in the upper left, at 44.05 N, 123.06 W.", False),
        ("The ship isn't in the upper left, at 44.05830 N, 123.06850 W.", False),
    ],
)
def test_a_text_model_may_word_an_answer_but_not_change_it(server, reply, kept):
    question, text = (
        "Where is the ship?",
        "The ship is in the upper left, at 44.05830 N, 123.06850 W.",
    )
    server.replies = [reply]
    worded = reworded(ChatModel(server.url, "m", None, 5), question, plan_by_rules(question), text)
    assert worded == (reply if kept else text)


def test_imagerag_keeps_each_phrases_best_patch_and_the_most_frequent():
    scores = np.zeros((3, 20), dtype=np.float32)
    scores[[0, 1, 2], [3, 8, 12]] = 0.5, 0.7, 0.6
    scores[:, 15], scores[:, 16] = 0.2, 0.1
    assert select_patches(scores) == [8, 12, 3, 15, 16]


@pytest.mark.parametrize(
    ("question", "findings", "choices", "picked"),
    [
        ("Is there a ship?", [[at(9, 9)]], ["Yes", "No", "Cannot tell"], 0),
        ("Is there a ship?", [[]], ["Present", "Absent"], 1),
        ("Where is the ship?", [[at(900, 900)]], ["Upper left", "Top", "None of the above"], 2),
        ("How many ships?", [[at(9, 9), at(99, 99)]], ["Fewer than 2", "2 to 5", "Six"], 1),
        ("How many ships?", [[at(9, 9), at(50, 50), at(99, 99)]], ["Two", "Three", "Four"], 1),
        (
            "Where is the ship relative to the pier?",
            [[at(900, 900)], [at(9, 9)]],
            ["North", "West", "None of the above"],
            2,
        ),
    ],
)
def test_the_choice_never_contradicts_the_boxes(answer, question, findings, choices, picked):
    assert is_geometric(plan_by_rules(question, choices))
    assert answer(question, *findings, choices=choices).value == choices[picked]


def test_numbers_and_units():
    assert as_span("0.8 km") == (800, 800)
    assert as_span("100-200 ft") == pytest.approx((30.48, 60.96))
    assert as_span("2 km2") == (2e6, 2e6)
    assert as_number("There are twenty-five planes and no cars") == 25
    assert as_number("None.") == 0


def test_the_anchor_is_evidence_too(answer):
    result = answer("Is the ship north-west of the pier?", [at(9, 9)], [at(500, 500)])
    assert (result.value, [e.label for e in result.evidence]) == (True, ["ship", "pier"])
    assert "north-west of the pier" in result.text
