import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skyloupe.core.conversation import Focus
from skyloupe.core.errors import InputError, StoreError
from skyloupe.core.geometry import Box
from skyloupe.core.plan import Pin, Target
from skyloupe.tools.planning.follow_up import Unclear, read_follow_up
from skyloupe.tools.planning.rules import plan_by_rules
from skyloupe.tools.vocabulary import Vocabulary
from tests.live import recipe
from tests.objects import HARBOUR, PLANES, as_detected
from tests.stand_in import quick_agent

VOCABULARY = Vocabulary.load()
IT = "boat at [1, 2, 3, 4]"


def after(first, question, one=True):
    plan = plan_by_rules(first)
    unranked = [thing.model_copy(update={"rank": None}) for thing in plan.targets]
    focus = Focus(
        image="",
        question=first,
        wording=first,
        asked=plan,
        group=plan.model_copy(update={"targets": unranked, "anchors": plan.conditions}),
        one=Target(name="boat", pin=Pin(box=Box(1, 2, 3, 4), confidence=1)) if one else None,
    )
    follow_up = read_follow_up(question, [], focus, VOCABULARY)
    return follow_up and " ?".join([follow_up.plan.words, *follow_up.plan.unchecked])


@pytest.mark.parametrize(
    ("question", "reading"),
    [
        ("only the white ones", "count | white boat"),
        ("Just the red or blue ones, please.", "count | red or blue boat"),
        ("white only", "count | white boat"),
        ("not the white ones", "count | not white boat"),
        ("excluding the white ones", "count | not white boat"),
        ("only those over 20 m", "count | boat, over 20 m"),
        ("only the ones near the pier", "count | boat | near the pier"),
        ("How many of them are white?", "count | white boat"),
        ("how many are red", "count | red boat"),
        ("How many of those boats are red?", "count | red boat"),
        ("Of those, how many are longer than 20 m?", "count | boat, longer than 20 m"),
        ("How many are in the top half?", "count | boat, in the top"),
        ("And in the upper left?", "count | boat, in the upper left"),
        ("what about the left half", "count | boat, in the left"),
        ("and cars?", "count | car"),
        ("Thanks! What about red cars?", "count | red car"),
        ("Are any of them red?", "presence | red boat"),
        ("any red ones?", "presence | red boat"),
        ("Where are they?", "locate | boat"),
        ("show me", "locate | boat"),
        ("which is nearest the pier?", "locate | nearest boat | from the pier"),
        ("Which one is closest to the pier", "locate | closest boat | from the pier"),
        ("Which of them is the largest?", "locate | largest boat"),
        ("and the smallest?", "locate | smallest boat"),
        ("Which are red?", "locate | red boat"),
        ("How long is the longest one?", "measure length | longest boat"),
        ("How long is the longest?", "measure length | longest boat"),
        ("What colour is the biggest?", "colour | biggest boat"),
        ("What is their average length?", "measure average length | boat"),
        ("How many cars are near them?", "count | car | near the boat"),
        ("what is next to it?", f"neighbours | {IT}"),
        ("What's nearby?", f"neighbours | {IT}"),
        ("What colour is it?", f"colour | {IT}"),
        ("how long is that ship", f"measure length | {IT}"),
        ("What are its coordinates?", f"locate | {IT}"),
        ("Is it red?", f"presence | red {IT}"),
        ("How far is it from the pier?", f"measure distance | {IT} | from the pier"),
        ("How many cars are within 50 m of it?", "count | car | within 50 m of the boat"),
        ("Which is nearest to it?", "locate | nearest boat | from the boat"),
        ("no, I meant cars", "count | car"),
        ("How many are ferries?", "count | ferry"),
        ("How many cars are nearby?", "count | car | near the boat"),
        ("and the width?", f"measure width | {IT}"),
        ("what about its colour?", f"colour | {IT}"),
        ("What is the average length?", "measure average length | boat"),
        ("only the tallest ones", "count | boat ?tallest"),
    ],
)
def test_follow_ups(question, reading):
    assert after("How many boats?", question) == reading


@pytest.mark.parametrize(
    ("first", "question", "reading"),
    [
        ("How many white boats?", "and the red ones?", "count | red boat"),
        ("How many white boats?", "only the large ones", "count | white large boat"),
        ("How many white boats?", "and cars?", "count | car"),
        ("How many boats in the left half?", "and cars?", "count | car, in the left"),
        ("Count boats in the left half", "only in the top half", "count | boat, in the upper left"),
        ("Count boats in the left half", "and in the top half?", "count | boat, in the top"),
        ("Count boats near the pier", "only red ones", "count | red boat | near the pier"),
        ("Count boats near the pier", "and near the dam?", "count | boat | near the dam"),
        ("Count boats and cars", "only red ones", "count | red boat and red car"),
        ("How long is the largest boat?", "and the smallest?", "measure length | smallest boat"),
        ("Where is the largest boat?", "only the red ones", "locate | largest red boat"),
        ("Where is the tennis court?", "how many are there?", "count | tennis court"),
        ("Count boats in the top half", "and in the whole image?", "count | boat"),
        ("Count red boats near the pier", "What about cars everywhere?", "count | car"),
        ("Count red boats near the pier", "and in total?", "count | boat"),
        ("Count red boats", "all of them", "count | boat"),
        ("Count boats over 20 m", "how many are under 20 m?", "count | boat, under 20 m"),
        ("Count boats over 9 m", "only those under 20 m", "count | boat, over 9 m, under 20 m"),
        (
            "Count boats by a dam",
            "how many are not near the dam",
            "count | boat | not near the dam",
        ),
        ("Count boats in the top half", "Count the cars in that area", "count | car, in the top"),
        ("Is there a stadium?", "what about a lake?", "presence | lake"),
    ],
)
def test_what_is_kept_and_what_is_replaced(first, question, reading):
    assert after(first, question) == reading


@pytest.mark.parametrize(
    "question",
    [
        "How many cars are there?",
        "Which is the largest ship?",
        "Which ship is the largest one?",
        "What is in this image?",
        "Where is the pier?",
        "How far is it from the lake to the stadium?",
        "I lost my ship. Where is it?",
        "Is there a house with a pool next to it?",
        "Is there at least one ship?",
        "Are there more red boats than white ones?",
        "Which is larger, the lake or the stadium?",
        "Of the ships, which one is the largest?",
        "How many red cars?",
        "What are those buildings?",
        "tennis court",
        "In which half are the cars?",
        "Near the pier are there cars?",
        "Left to right, list the cars",
        "Is it cloudy?",
        "What season is it?",
        "Find the building and tell me how big it is",
        "Just count the cars",
    ],
)
def test_a_whole_question_stands_alone(question):
    assert after("How many white boats in the top half?", question) is None


WORDS = "it them those ones one the white largest and only which how many is are near pier of ,"


@given(st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=8), st.booleans())
def test_no_stand_in_is_ever_searched_for(words, one):
    try:
        reading = after("How many boats?", " ".join(words), one)
    except Unclear as doubt:
        reading = str(doubt)
    assert "xgroup" not in str(reading) and "xone" not in str(reading)


def test_a_conversation_goes_on_after_a_restart_and_runs_no_model(agent_with, harbour):
    def say(question):
        with agent_with() as fresh:
            fresh.toolkit.segmenter, before = None, fresh.toolkit.encoder.passes
            answer = fresh.ask(harbour, question, thread="restarts")
            assert fresh.toolkit.encoder.passes == before
            return answer

    assert say("How many boats?").value == 5
    assert say("How long is it?").status == "unsure"
    assert say("only the white ones").value == 3
    with pytest.raises(InputError):
        say("?")
    assert say("which is nearest the pier?").evidence[0].box == HARBOUR["boat"][1].box
    assert (say("How long is it?").value, say("Is it red?").value) == (25, False)
    beside = agent_with().ask(harbour, "what is next to it?", thread="restarts")
    assert {one.box for one in beside.evidence} >= {HARBOUR[k][0].box for k in ("pier", "boat")}
    assert say("How many boats?").value == 5
    assert [turn.answer.value for turn in agent_with().history("restarts")][:3] == [5, None, 3]


def test_nothing_else_carries_over_and_threads_stay_apart(agent, harbour, apron):
    assert agent.ask(harbour, "How many boats?", ["five", "5 or 6", "9"], thread="a").value != 5
    agent.ask(harbour, "How many piers?", thread="b")
    assert agent.ask(harbour, "Where is the largest one?", thread="a").evidence[0].length == 50
    assert agent.ask(harbour, "How long is it?", thread="b").value == 100
    assert agent.ask(apron, "How long is it?", thread="b").value is None
    agent.forget("a")
    assert (agent.history("a"), len(agent.history("b"))) == ([], 3)


def test_follow_ups_agree_with_what_was_found(agent, harbour):
    talk = {
        "How many boats?": 5,
        "Thanks a lot!": None,
        "what colour are they?": "white",
        "Are they all white?": False,
        "How many boats are there?": 5,
        "how many others?": None,
        "which is the largest?": "lower right",
        "how long is the boat?": 50,
        "in feet?": 50,
        "and the red one?": 30,
        "how many piers?": 1,
        "how wide is that boat?": 8,
        "any red?": True,
    }
    answers = {said: agent.ask(harbour, said, thread="agrees") for said in talk}
    assert {said: answer.value for said, answer in answers.items()} == talk
    assert not any("patchify" in answer.route for answer in answers.values())
    assert "164 feet" in answers["in feet?"].text
    twice_removed = "How far is the largest boat from the boat nearest the pier?"
    assert agent.ask(harbour, twice_removed).status == "unsure"


def test_the_recipe(apron):
    names = recipe("assistants.md", "Conversations", {"airport.tif": apron})
    assert names["answer"].evidence[-1].box.holds(PLANES[2].centre)


def test_chat_in_a_terminal(harbour, tmp_path):
    def chat(typed, *arguments):
        command = [sys.executable, "-m", "skyloupe", "chat", *map(str, arguments)]
        return subprocess.run(command, input=typed, capture_output=True, text=True, check=True)

    assert "There are 5 boats" in chat("How many boats?\n", harbour, "--thread", "t").stdout
    typed = f"???\nonly the red ones\n/why\n/save {tmp_path / 'red.csv'}\n/quit\nHow many piers?\n"
    said = chat(typed, "--thread", "t")
    assert "There is 1 red boat" in said.stdout and "fails 'red' (4)" in said.stdout
    assert "The question is empty" in said.stderr and "pier" not in said.stdout
    assert len((tmp_path / "red.csv").read_text().splitlines()) == 2


def test_format_1_opens_and_a_newer_one_is_refused(harbour, tmp_path):
    path = tmp_path / "conversations.sqlite"
    shutil.copy(Path(__file__).with_name("conversations-1.sqlite"), path)
    with quick_agent(tmp_path) as agent:
        turns = agent.history("kept")
        assert [turn.answer.value for turn in turns] == [2, "lower right"]
        assert turns[1].focus.one.pin.shape.colour == "white"
        as_detected(agent, harbour, HARBOUR)
        assert agent.ask(harbour, "and the smallest?", thread="kept").evidence[0].length == 25
    sqlite3.connect(path).execute("PRAGMA user_version = 2")
    with pytest.raises(StoreError, match="newer"):
        quick_agent(tmp_path).history("kept")
