"""The MCP server, through the SDK's own client."""

import asyncio
import sys

import numpy as np
import pytest
from mcp import Client

from skyloupe import Answer
from skyloupe.interfaces.serving.guard import Policy
from skyloupe.interfaces.serving.mcp import build_server, http_app
from tests.live import recipe, running, until
from tests.objects import as_detected, thing

LONG = {"image": "image.tif", "question": "Is there a dam?"}


@pytest.fixture
def served(agent_with, tmp_path):
    return agent_with(folder=tmp_path)


def talk(server, conversation, **options):
    async def run():
        async with Client(server, **options) as client:
            return await conversation(client)

    return asyncio.run(run())


def noise(write_raster, seed, side):
    return write_raster(np.random.default_rng(seed).integers(1, 255, (3, side, side), "u1"))


def test_the_recipe_over_stdio(scene, home, capsys):
    changes = {
        'command="skyloupe", args=[': f'command={sys.executable!r}, args=["-m", "skyloupe", ',
        '"images"]': f"{str(scene.parent)!r}, '--home', {str(home)!r}], env=dict(os.environ)",
        "airport.tif": "scene.tif",
    }
    with capsys.disabled():  # the SDK hands standard error to the server
        result = recipe("assistants.md", "MCP", changes, os=__import__("os"))["result"]
    assert result.structured_content["value"] == "upper left"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_every_tool_over_http(served, harbour, mode):
    async def conversation(client):
        async def call(name, **arguments):
            return await client.call_tool(name, {"image": "harbour.tif"} | arguments)

        tools = (await client.list_tools()).tools
        assert all(tool.description and "context" not in str(tool.input_schema) for tool in tools)
        assert "harbour.tif" in (await client.call_tool("list_images", {})).content[0].text
        asked = await call("ask", question="How many boats?", thread="t")
        assert Answer(**asked.structured_content) == served.ask(harbour, "How many boats?")
        assert [part.type for part in asked.content] == ["text", "image"]
        red = await call("ask", question="only the red ones", thread="t")
        assert red.structured_content["value"] == 1
        found = await call("find", thing="the longest boat")
        assert found.structured_content["evidence"][0]["length"] == 50
        graph = await call("scene_graph", things=["boat", "pier"])
        assert graph.structured_content["totals"] == {"boat": 5, "pier": 1}
        assert (await call("view", box=[0, 0, 200, 100])).content[1].mime_type == "image/jpeg"
        outside = await call("view", image="../harbour.tif")
        assert outside.is_error and "outside the folder" in outside.content[0].text

    with running(http_app(build_server(served), Policy())) as url:
        talk(f"{url}/mcp", conversation, mode=mode)


def test_five_thousand_objects_come_a_page_at_a_time(served, write_raster):
    cars = [thing(10 + n % 100 * 12, 10 + n // 100 * 20, 10, 4) for n in range(5000)]
    as_detected(served, noise(write_raster, 1, 1300), {"car": cars})
    asked = {"image": "image.tif", "question": "How many cars?", "thread": "t"}

    async def conversation(client):
        pages = [await client.call_tool("ask", asked | {"offset": n}) for n in (0, 20, 4990)]
        graph = await client.call_tool("scene_graph", {"image": "image.tif", "things": ["car"]})
        for result in (*pages, graph):
            assert len(result.model_dump_json(exclude={"content": {1}})) < 16_000
            assert result.structured_content["total"] == 5000
        return [page.structured_content for page in pages]

    pages = talk(build_server(served), conversation)
    assert [(len(p["evidence"]), p["next_offset"]) for p in pages] == [
        (20, 20),
        (20, 40),
        (10, None),
    ]
    assert (pages[0]["value"], len(served.history("t"))) == (5000, 1)


def test_long_work_says_so_and_the_next_call_picks_it_up(served, write_raster):
    noise(write_raster, 2, 700)
    heard, statuses = [], []

    async def hear(progress, total, message):
        heard.append(message)

    async def conversation(client):
        while statuses[-1:] in ([], ["working"]):
            result = await client.call_tool("ask", LONG | {"thread": "t"}, progress_callback=hear)
            statuses.append(result.structured_content["status"])

    talk(build_server(served, patience=0.3), conversation)
    assert (statuses[0], len(served.history("t"))) == ("working", 1)
    assert any("Searching for dam" in message for message in heard)


@pytest.mark.parametrize("patience", [0.5, 60])
def test_cancelling_stops_the_work(served, write_raster, patience):
    noise(write_raster, 3, 3000)
    encoder = served.toolkit.encoder
    before = encoder.passes

    async def conversation(client):
        call = asyncio.create_task(client.call_tool("ask", LONG))
        await asyncio.to_thread(until, lambda: encoder.passes > before)
        if patience > 1:
            call.cancel()
        else:
            await call
            await client.call_tool("cancel", {"image": "image.tif"})
        await asyncio.to_thread(until, lambda: not len(served.jobs))

    with running(http_app(build_server(served, patience), Policy())) as url:
        talk(f"{url}/mcp", conversation)
    assert served.trace().status == "stopped"
