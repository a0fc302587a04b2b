import json
from math import inf

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skyloupe.core.errors import InputError
from skyloupe.core.geometry import Box
from skyloupe.models.chat import ChatModel
from skyloupe.tools.planning.model import plan_by_model
from skyloupe.tools.planning.question import checked_question
from skyloupe.tools.planning.rules import plan_by_rules


@pytest.mark.parametrize(
    ("question", "intent", "phrases"),
    [
        ("where is teh stadium", "locate", ["stadium"]),
        ("WHERE\u2019S THE FERRY???", "locate", ["ferry"]),
        ("Could you point out the oil tanks, please?", "locate", ["oil tank"]),
        ("tennis courts", "locate", ["tennis court"]),
        ("In which part of the picture is the marina?", "locate", ["marina"]),
        ("Show me where the buses are.", "locate", ["bus"]),
        ("Where is the shopping center?", "locate", ["shopping center"]),
        (
            "Where is the building with a blue roof located?",
            "locate",
            ["building with a blue roof"],
        ),
        ("Where is the red and white ship?", "locate", ["red and white ship"]),
        ("Where are the stadium and the lake?", "locate", ["stadium", "lake"]),
        ("I'm new here. Where is the lake? Give coordinates.", "locate", ["lake"]),
        ("Does the picture contain storage tanks?", "presence", ["storage tank"]),
        ("Is an airplane visible?", "presence", ["airplane"]),
        ("Is there any sign of a pool? Answer yes or no.", "presence", ["pool"]),
        ("Is any boat leaving a wake?", "presence", ["boat leaving a wake"]),
        ("Is the stadium in the upper left?", "presence", ["stadium"]),
        ("Count the planes in the picture.", "count", ["plane"]),
        ("How many red cars are parked in this image?", "count", ["red car"]),
        ("What's the color of the crane?", "colour", ["crane"]),
        ("Is the ship red or blue?", "colour", ["ship"]),
        ("Where is the lake relative to the stadium?", "relation", ["lake"]),
        ("How long is the football field, in metres?", "measure", ["football field"]),
        ("Is there a stadium, and if so where?", "presence", ["stadium"]),
        ("Is there a shopping center in this image?", "presence", ["shopping center"]),
        ("Where is the data center on the left?", "locate", ["data center"]),
        ("I'm looking for a red boat. Is there one?", "presence", ["red boat"]),
        ("There is a ferry somewhere. Where is it?", "locate", ["ferry"]),
        ("Where's the St. Mary church?", "locate", ["st mary church"]),
        ("Find olive groves and air bases", "locate", ["olive grove", "air base"]),
        ("Is the ferry red?", "presence", ["red ferry"]),
        ("Is the stadium in the upper left or the lower right?", "locate", ["stadium"]),
        ("What is the area of the lake in hectares?", "measure", ["lake"]),
        ("Where was this photo taken?", "describe", []),
        ("Is the stadium empty?", "describe", ["stadium"]),
        ("What is in this image?", "inventory", []),
        ("What objects can you see?", "inventory", []),
        ("Describe the image.", "describe", []),
        ("Tell me how many oil tanks there are.", "count", ["oil tank"]),
        ("How many tanks with a diameter of more than 30 metres?", "count", ["tank"]),
        ("How many acres does the lake cover?", "measure", ["lake"]),
        ("What kind of ship is the largest?", "describe", ["ship"]),
        ("Which is closer to the pier, the ferry or the barge?", "compare", ["ferry", "barge"]),
    ],
)
def test_intent_and_targets(question, intent, phrases):
    plan = plan_by_rules(question)
    assert (plan.intent, [target.phrase for target in plan.targets]) == (intent, phrases)
    assert plan.unchecked == []


@pytest.mark.parametrize(
    ("words", "box"),
    [
        ("in the upper left corner of the picture", Box(0, 0, 0.5, 0.5)),
        ("at the bottom-right", Box(0.5, 0.5, 1, 1)),
        ("in the lower half of the image", Box(0, 0.5, 1, 1)),
        ("in the top quarter", Box(0, 0, 1, 0.25)),
        ("in the northeast", Box(0.5, 0, 1, 0.5)),
        ("in the middle of the left edge of the picture", Box(0, 0.25, 0.5, 0.75)),
        ("below the center of the picture", Box(0, 0.5, 1, 1)),
        ("on the left side of the river in the upper right of the picture", Box(0.5, 0, 1, 0.5)),
        ("in the upper left corner of the parking lot", None),
        ("driving to the right", None),
        ("north of the stadium", None),
        ("in the first row from left to right", None),
    ],
)
def test_regions(words, box):
    region = plan_by_rules(f"How many cars are {words}?").region
    assert (region and region.box) == box


def test_each_thing_keeps_its_own_region():
    plan = plan_by_rules(
        "Where is the pond in the top half relative to the courts in the lower right?"
    )
    assert [thing.region.words for thing in plan.sought] == ["top", "lower right"]
    plan = plan_by_rules("Is there a dam in the top half and a lake in the bottom half?")
    assert [(t.name, t.region.words) for t in plan.sought] == [("dam", "top"), ("lake", "bottom")]


def test_anchors():
    plan = plan_by_rules("Where is the swimming pool next to the football field?")
    assert [(a.relation, a.target.name) for a in plan.anchors] == [("near", "football field")]


@pytest.mark.parametrize(
    ("question", "condition"),
    [
        ("Where is the tallest tower?", "tallest"),
        ("Where are the three largest tanks?", "largest"),
        ("Where is the nearest ship?", "nearest"),
        ("Ignoring the red ones, how many boats are there?", "ignoring the red ones"),
        ("Only red ones. How many boats?", "only red ones"),
        ("Are there 5 boats and 2 ships?", "5 boats and 2 ships"),
        ("How many boats are not in the upper left?", "are not in the upper left"),
        ("How many boats near the pier or the ship?", "or the ship"),
        ("How many boats under 11 m or over 40 m?", "under 11 m or over 40 m"),
        ("How many boats within 50 m of each other?", "within 50 m of each other"),
        ("How many boats are longer than the pier?", "are longer than the pier"),
        ("How many boats per hectare?", "per hectare"),
        ("How many boats in each quadrant?", "in each quadrant"),
        ("Which quadrant has the most boats?", "the most"),
        ("What is the distance between the two largest boats?", "largest"),
        ("Are there any ships that are not docked?", "that are not docked"),
        ("Is there a stadium anywhere except the lower left?", "except the lower left"),
        ("Is there a ship in the top or bottom of the image?", "in the top or the bottom"),
        ("Find the house between the lake and the dam", "between the lake and the dam"),
        ("Where is the ship near the edge of the image?", "near the edge"),
        ("Find towers over 20 m tall", "over 20 m tall"),
        ("Where is the car on the bridge over the river?", "over the river"),
        ("Where is the ferry, and what colour is it?", "what colour is it"),
    ],
)
def test_a_condition_is_never_dropped_in_silence(question, condition):
    plan = plan_by_rules(question)
    assert (plan.unchecked, plan.region) == ([condition], None)
    assert " " not in plan.targets[0].phrase


@pytest.mark.parametrize(
    ("words", "measure", "low", "high"),
    [
        ("over 20m", "length", 20, inf),
        ("> 1,000 ft", "length", 304.8, inf),
        ("10\u201320 m long", "length", 10, 20),
        ("no longer than 7,5 metres", "length", 0, 7.5),
        ("between 500 m and 1 km", "length", 500, 1000),
        ("at least twenty-five meters wide", "width", 25, inf),
        ("larger than 500 m\u00b2", "area", 500, inf),
        ("under half a hectare", "area", 0, 5000),
        ("30 m or longer", "length", 30, inf),
    ],
)
def test_sizes(words, measure, low, high):
    plan = plan_by_rules(f"How many boats {words} are there?")
    (size,) = plan.targets[0].sizes
    assert (size.measure, size.low, size.high) == (measure, pytest.approx(low), pytest.approx(high))
    assert (plan.targets[0].phrase, plan.unchecked) == ("boat", [])


WORDS = "where is the of in left top ship red and or , ? how many far from to next with not it a"
WORDS += " largest nearest within over 20 m more than longer which between two"


@given(st.one_of(st.text(), st.lists(st.sampled_from(WORDS.split()), max_size=14).map(" ".join)))
def test_any_text_gives_a_plan_that_can_be_run(question):
    plan = plan_by_rules(question)
    assert plan.targets or plan.intent in ("describe", "inventory")
    assert all(thing.name for thing in plan.sought)
    if plan.intent == "relation" or plan.measure == "distance":
        assert plan.anchors[0].relation == "from"


@pytest.mark.parametrize(
    ("question", "choices"),
    [
        (" ?", None),
        ("x" * 1001, None),
        ("Where?", "left"),
        ("Where?", [""]),
        ("Where?", ["a"] * 27),
    ],
)
def test_limits(question, choices):
    with pytest.raises(InputError):
        checked_question(question, choices)


GOOD = {"intent": "locate", "targets": [{"name": "Boats"}], "region": "top left"}


def test_the_models_plan_is_validated_and_retried(server):
    server.replies = ['{"intent": "dance"}', f"<think>hm</think>```json\n{json.dumps(GOOD)}\n```"]
    plan = plan_by_model(ChatModel(server.url, "m", None, 5), "Boats up left: any idea?", [])
    assert (plan.targets[0].name, plan.region.words) == ("boat", "upper left")
    assert server.requests[0]["response_format"]["type"] == "json_schema"
    assert "refused" in server.requests[1]["messages"][0]["content"]


def test_what_the_model_passes_over_is_kept(server):
    server.replies = [json.dumps({"intent": "locate", "targets": [{"name": "ship"}]})]
    question = "Where is the largest ship in the upper left?"
    plan = plan_by_model(ChatModel(server.url, "m", None, 5), question, [])
    assert (plan.region.words, plan.targets[0].rank.by) == ("upper left", "area")


BOAT, PIER = {"name": "boat"}, {"name": "pier", "relation": "near"}


@pytest.mark.parametrize(
    "invention",
    [
        {"targets": [{"name": "warehouse"}]},
        {"targets": [BOAT | {"attributes": ["small"]}]},
        {"targets": [BOAT | {"detail": "with a red roof"}]},
        {"targets": [BOAT | {"size": "over 20 m"}]},
        {"targets": [BOAT | {"rank": "largest"}]},
        {"targets": [BOAT | {"region": "right"}]},
        {"region": "upper left"},
        {"anchors": [PIER | {"gap": "within 100 m of"}]},
        {"anchors": [PIER | {"negated": True}]},
        {"anchors": [PIER | {"relation": "towards", "direction": "north"}]},
        {"quantity": "at least three"},
        {"intent": "locate"},
    ],
)
def test_a_model_that_invents_anything_is_given_up_on(server, invention):
    sound = {"intent": "count", "targets": [BOAT], "anchors": [PIER], "region": "west"}
    chat, question = ChatModel(server.url, "m", None, 5), "How many boats by the pier in the west?"
    server.replies = [json.dumps(sound)]
    assert plan_by_model(chat, question, []).words == "count | boat, in the west | near the pier"
    server.replies = [json.dumps(sound | invention)]
    assert plan_by_model(chat, question, []) is None
    assert len(server.requests) == 3


def test_the_model_can_plan_exact_conditions(server):
    anchor = {"name": "pier", "relation": "near", "gap": "within 100 m of"}
    draft = {
        "intent": "count",
        "targets": [{"name": "boat", "size": "over 20 m"}],
        "anchors": [anchor],
    }
    server.replies = [json.dumps(draft)]
    question = "Boats, twenty metres plus, 100 m at most off the pier: tally?"
    plan = plan_by_model(ChatModel(server.url, "m", None, 5), question, [])
    assert (plan.anchors[0].gap.high, round(plan.targets[0].sizes[0].low)) == (100, 20)
