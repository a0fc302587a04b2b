"""End to end, with the real models, on the drawn scene."""

import asyncio
import importlib
import json
import re
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from skyloupe import Answer, Box, Progress
from skyloupe.imagery import sample
from skyloupe.imagery.raster import Raster
from skyloupe.imagery.sample import FEATURES

FAST = ["plan", "patchify", "text_image_retrieval"]


def images_in(request):
    return sum(part["type"] == "image_url" for part in request["messages"][0]["content"])


@pytest.fixture
def cut_out(scene, tmp_path):
    def cut(box, size):
        Image.fromarray(Raster(scene).read(box, size)).save(tmp_path / "cut.png")
        return tmp_path / "cut.png"

    return cut


@pytest.mark.parametrize("name", ["airplane", "tennis courts", "running track"])
def test_the_fast_path_gives_a_tight_box_and_its_coordinates(agent, scene, name):
    answer = agent.ask(scene, f"Find the {name}.")
    best = answer.evidence[0]
    assert (answer.status, answer.route) == ("answered", [*FAST, "text_answer"])
    assert best.box.iou(FEATURES[name].box) > 0.3
    assert best.lonlat == pytest.approx(Raster(scene).lonlat(FEATURES[name].centre), abs=3e-4)
    assert f"{best.lonlat[1]:.5f} N, {best.lonlat[0]:.5f} E" in answer.text


def test_a_20_px_object(agent, cut_out):
    answer = agent.ask(cut_out(Box(0, 0, 4096, 3072), (683, 512)), "Where is the airplane?")
    assert answer.evidence[0].box.holds((760 / 6, 640 / 6))
    assert answer.evidence[0].box.longer_side < 80


def test_an_object_that_fills_a_third_of_the_image(agent, cut_out):
    answer = agent.ask(cut_out(Box(450, 2280, 950, 2680), (2000, 1600)), "Find the running track")
    assert answer.evidence[0].box.iou(Box(300, 420, 1700, 1180)) > 0.5


def test_an_answer_is_the_same_cold_and_warm_and_nothing_is_encoded_twice(
    agent, agent_with, cut_out
):
    image, encoder = cut_out(Box(0, 0, 1400, 1000), (1400, 1000)), agent.toolkit.encoder
    cold = agent.ask(image, "Where is the airplane?")
    before = encoder.passes
    assert agent_with().ask(image, "Where is the airplane?") == cold
    assert encoder.passes == before

    # A full index of so small an image leaves little room for crops, but keeps every tile.
    agent.index(image, full=True)
    assert agent_with().ask(image, "Where is the airplane?") == cold
    before = encoder.passes
    agent_with().index(image, full=True)
    assert encoder.passes == before


def test_a_named_region_is_searched_first(agent, scene, write_raster):
    mirrored = Raster(scene).view(Box(0, 0, 4096, 3072), 4096)[:, ::-1].transpose(2, 0, 1)
    encoder, image = agent.toolkit.encoder, write_raster(mirrored)
    before = encoder.passes
    answer = agent.ask(image, "Where is the airplane in the upper right?")
    assert answer.evidence[0].box.holds((4096 - 760, 640))
    assert encoder.passes - before < 60


def test_a_region_filters_presence_but_only_guides_finding(agent, scene):
    absent = agent.ask(scene, "Is there an airplane in the lower right?")
    assert (absent.status, absent.value, absent.evidence) == ("not_found", False, [])
    assert absent.route == [*FAST, "library_lookup", "look_closer", "text_answer"]
    elsewhere = agent.ask(scene, "Where is the airplane in the lower right?")
    assert elsewhere.status == "unsure"
    assert elsewhere.evidence[0].box.holds(FEATURES["airplane"].centre)


def test_the_slow_path_finds_a_made_up_name(agent_with, scene, tmp_path):
    agent = agent_with()
    sample.write_examples(tmp_path / "classes/zorblat")
    agent.add_examples(tmp_path / "classes")
    answer = agent.ask(scene, "Where is the zorblat?")
    assert answer.route[:5] == [*FAST, "library_lookup", "image_image_retrieval"]
    assert answer.status == "answered"
    assert answer.evidence[0].box.iou(FEATURES["calibration target"].box) > 0.3


def test_the_built_in_model_answers_from_the_crop(agent, scene):
    answer = agent.ask(scene, "What colour is the ship?", ["blue", "red", "green"])
    assert (answer.value, answer.route[-1]) == ("red", "mllm_answer")
    assert answer.evidence[0].box.holds(FEATURES["ship"].centre)


def test_a_model_cannot_overrule_the_pixels(agent_with, scene, server):
    server.replies = ["Not red, but blue."]
    answer = agent_with(base_url=server.url).ask(scene, "What colour is the ship?")
    assert (answer.value, "blue" in answer.text.lower()) == ("red", False)
    assert images_in(server.requests[-1]) >= 2


def test_planning_and_wording_use_the_text_model(agent_with, scene, server):
    plan = json.dumps({"intent": "locate", "targets": [{"name": "airplane"}]})
    server.replies = [plan, "It is in the lower right."]
    agent = agent_with(base_url=server.url, model="sees", text_model="reads")
    answer = agent.ask(scene, "My airplane has gone missing; any luck?")
    assert [request["model"] for request in server.requests] == ["reads", "reads"]
    assert answer.value == "upper left" and "upper left" in answer.text


def test_reasoning_and_the_direct_method(agent_with, scene, server):
    server.replies = ["There is water on one side.\n**Answer:** B"]
    agent = agent_with(base_url=server.url, method="direct", reasoning=True)
    answer = agent.ask(scene, "What is this place?", ["(A) Desert", "(B) Coast"])
    assert (answer.value, answer.route) == ("(B) Coast", ["plan", "mllm_answer"])
    assert answer.reasoning.startswith("There is water")
    assert [images_in(request) for request in server.requests] == [1]


def test_imagerag_passes_its_cues_to_the_model(agent_with, cut_out, server):
    server.replies = ["Upper left."]
    agent = agent_with(base_url=server.url, method="imagerag", patching="grid")
    answer = agent.ask(cut_out(Box(1100, 1800, 2444, 2696), (1344, 896)), "Find the tennis courts")
    assert answer.route == [*FAST, "mllm_answer"]
    assert [cue.box for cue in answer.evidence] == [Box(896, 448, 1344, 896)]
    assert images_in(server.requests[-1]) == 2


def test_streams_and_the_async_form_give_the_same_answer(agent, scene):
    question = "Find the airplane."
    *events, last = agent.stream(scene, question)
    assert isinstance(last, Answer) and all(isinstance(event, Progress) for event in events)
    assert list(dict.fromkeys(event.node for event in events)) == last.route
    assert asyncio.run(agent.aask(scene, question)) == last == agent.ask(scene, question)


def test_langgraph_json_names_the_graph():
    config = json.loads(Path(__file__).parents[1].joinpath("langgraph.json").read_text())
    file, name = config["graphs"]["skyloupe"].split(":")
    module = importlib.import_module(".".join(Path(file).with_suffix("").parts))
    assert set(FAST) < set(getattr(module, name)().nodes)


def test_the_docs_draw_the_graph_as_it_is(agent):
    page = Path(__file__).parents[1].joinpath("docs/architecture.md").read_text("utf-8")
    drawn = {(a, b) for a, ends in re.findall(r"(\w+) --> (.+)", page) for b in ends.split(" & ")}
    edges = {(edge.source, edge.target) for edge in agent.graph.get_graph().edges}
    assert drawn == {edge for edge in edges if not {"__start__", "__end__"} & {*edge}}


def test_leaving_a_stream_stops_the_work(agent, write_raster):
    image = write_raster(np.random.default_rng(1).integers(0, 255, (3, 2000, 2000), np.uint8))
    before = agent.toolkit.encoder.passes
    for event in agent.stream(image, "Where is the airplane?"):
        if event.done:
            break
    while len(agent.jobs):
        time.sleep(0.05)
    assert agent.toolkit.encoder.passes - before < 20


def test_the_readme_example_runs(scene, monkeypatch, capsys):
    readme = Path(__file__).parents[1].joinpath("README.md").read_text(encoding="utf-8")
    code = re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1]
    exec(code.replace("skyloupe-demo/scene.tif", scene.as_posix()), {})
    assert "upper left" in capsys.readouterr().out
