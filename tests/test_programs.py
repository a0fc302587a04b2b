"""Skyloupe inside other people's agents, graphs and tests."""

import asyncio
import json

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from skyloupe import Agent, Box
from skyloupe.core.errors import InputError
from skyloupe.imagery import sample
from skyloupe.imagery.sample import FEATURES
from skyloupe.testing import ScriptedChatModel, tool_call
from tests.live import recipe


def test_the_tool_calling_recipe(scene):
    model = ScriptedChatModel(
        replies=[
            tool_call("find", image="../scene.tif", thing="airplane"),
            tool_call("find", image="scene.tif", thing="airplane"),
            "There it is.",
        ]
    )
    changes = {'"images"': repr(str(scene.parent))}
    names = recipe("programs.md", "LangChain tools", changes, model=model)
    _, _, refused, _, found, _ = names["result"]["messages"]
    assert (refused.status, found.artifact["value"]) == ("error", "upper left")
    assert "lat 2.711" in found.text


def test_the_subgraph_recipe(apron):
    names = recipe("programs.md", "As a subgraph", {"airport.tif": apron})
    assert names["result"]["report"].startswith("There are 3 planes in the top")


def test_the_scripted_recipe(scene):
    names = recipe("programs.md", "Testing your program", {"port.tif": scene})
    assert (names["answer"].value, len(names["model"].requests)) == ("A ferry", 1)


def test_tools_keep_their_threads_apart_from_the_calling_agent_s(agent_with, harbour):
    agent = agent_with(folder=harbour.parent)
    questions = "How many boats?", "only the red ones"
    calls = [tool_call("ask", image="harbour.tif", question=q, thread="t") for q in questions]
    model = ScriptedChatModel(replies=[*calls, "One."])
    assistant = create_agent(model, agent.tools(pictures=True), checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "theirs"}}
    for run in (assistant.invoke, lambda *given: asyncio.run(assistant.ainvoke(*given))):
        model.requests.clear()
        red = run({"messages": ["Any red boats?"]}, config)["messages"][-2]
        assert (red.artifact["value"], red.content[1]["type"]) == (1, "image")
        config = {"configurable": {"thread_id": "another"}}
    assert len(agent.history("t")) == 4


def test_each_step_is_a_described_tool(agent_with, scene, tmp_path):
    agent = agent_with(folder=scene.parent)
    tools = {tool.name: tool for tool in agent.tools(steps=True)}
    for tool in tools.values():
        assert tool.description and all(one["description"] for one in tool.args.values())

    def call(name, **arguments):
        return json.loads(tools[name].invoke(arguments))

    question = "Where is the plane in the upper left?"
    assert call("plan", question=question)["targets"][0]["name"] == "plane"
    area = call("patchify", image="scene.tif", question=question)["plane"]
    best = call("text_image_retrieval", image="scene.tif", thing="plane", area=area)[0]
    assert FEATURES["airplane"].box.iou(Box(*best["box"])) > 0.3
    assert call("library_lookup", thing="zorblat") is None
    sample.write_examples(tmp_path / "zorblat")
    agent.add_examples(tmp_path / "zorblat", "zorblat")
    best = call("image_image_retrieval", image="scene.tif", thing="zorblat")[0]
    assert FEATURES["calibration target"].box.iou(Box(*best["box"])) > 0.3


def test_tools_need_a_folder():
    with pytest.raises(InputError, match="folder"):
        Agent().tools()
