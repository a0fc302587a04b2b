"""The HTTP server, through the clients that its users have."""

import base64
import io
import json
import re
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import numpy as np
import openai
import pytest
from PIL import Image

from skyloupe import Answer
from skyloupe.core.errors import InputError
from skyloupe.interfaces.serving.app import build_app
from skyloupe.interfaces.serving.guard import Policy
from tests.live import recipe, running, until


@pytest.fixture
def serve(agent_with, tmp_path):
    with ExitStack() as stack:

        def start(policy=None, public_url=None, **settings):
            agent = agent_with(**{"folder": tmp_path, **settings})
            url = stack.enter_context(running(build_app(agent, policy or Policy(), public_url)))
            web = stack.enter_context(httpx.Client(base_url=url, timeout=120, trust_env=False))
            web.agent, web.url = agent, url
            web.openai = openai.OpenAI(base_url=f"{url}/v1", api_key="any", max_retries=0)
            return web

        yield start


@pytest.fixture
def unseen(write_raster, tmp_path):
    """Noise that no other test has indexed: searching it takes many seconds."""
    seed = [*tmp_path.name.encode()]
    return write_raster(np.random.default_rng(seed).integers(1, 255, (3, 3000, 3000), "u1")).name


def say(web, *texts, **options):
    messages = [
        {"role": role, "content": text if role == "user" else "An answer."}
        for text in texts
        for role in ("assistant", "user")
    ]
    reply = web.openai.chat.completions.create(model="skyloupe", messages=messages, **options)
    return reply if options else reply.choices[0].message.content


def attached(path, text):
    url = f"data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}"
    return [{"type": "text", "text": text}, {"type": "image_url", "image_url": {"url": url}}]


def test_the_recipes(serve, scene, capsys):
    web = serve(folder=scene.parent)
    changes = {"http://127.0.0.1:8377": web.url, "airport.tif": "scene.tif"}
    recipe("assistants.md", "As an OpenAI-compatible model", changes)
    assert "upper left" in capsys.readouterr().out
    answer = recipe("serving.md", "REST", changes)["answer"]
    assert answer == web.agent.ask("scene.tif", "Where is the airplane?")


@pytest.mark.parametrize(
    "question",
    [
        "How many boats are in Old Port (2).TIF?",
        "old port (2).tif: how many boats?",
        'How many boats does the image "2024/Old Port (2).TIF" contain?',
        "How many boats? `Old Port (2).TIF`",
        "How many boats are in **Old Port (2).TIF**? https://example.org/about",
    ],
)
def test_a_file_is_named_in_the_message(serve, harbour, tmp_path, question):
    (tmp_path / "2024").mkdir()
    shutil.copy(harbour, tmp_path / "2024/Old Port (2).TIF")
    reply = say(serve(), question)
    jpeg = re.search(r"!\[.*\]\(data:image/jpeg;base64,(.*)\)", reply)[1]
    assert reply.startswith("There are 5 boats.")
    assert Image.open(io.BytesIO(base64.b64decode(jpeg))).width < 900


def test_follow_ups_streams_and_attachments(serve, harbour, tmp_path):
    (tmp_path / "empty").mkdir()
    web, first = serve(folder=tmp_path / "empty"), attached(harbour, "How many boats?")
    assert [model.id for model in web.openai.models.list()] == ["skyloupe"]
    assert "Attach an image" in say(web, "How many boats?")
    assert say(web, "How many boats?", attached(harbour, "")).startswith("There are 5 boats")
    talk = first, "only the white ones", "Which is the largest?", "How long is it?"
    assert "about 50 m long" in say(web, *talk)
    assert "about 30 m long" in say(web, first, "only the red ones", *talk[2:])
    *chunks, last = say(web, *talk, stream=True, stream_options={"include_usage": True})
    assert "".join(one.choices[0].delta.content or "" for one in chunks) == say(web, *talk)
    assert (chunks[-1].choices[0].finish_reason, last.usage.total_tokens) == ("stop", 0)
    with pytest.raises(openai.NotFoundError, match=r"no image called other\.tif"):
        say(web, first, "And in other.tif?", stream=True)


def test_a_chat_wanders_and_still_means_the_same(serve, harbour):
    web = serve()
    shutil.copy(harbour, harbour.with_name("other.tif"))
    start = "How many boats?", "harbour.tif", "Thanks a lot!", "which images are there?"
    assert say(web, *start, "only the white ones").startswith("There are 3 white boats")
    slip = *start, "How many piers are in ohter.tif?"
    assert say(web, *slip, "How many boats?").startswith("Attach an image or name one")
    assert re.match(r"(?s)There is 1 pier.*in other\.tif", say(web, *slip, "other.tif"))
    with pytest.raises(openai.NotFoundError):
        say(web, "\u6e2f" * 100 + "harbour.tif")
    for odd in ({"image": "\ud83d"}, {"choices": ["\ud83d"]}):
        body = json.dumps({"image": "harbour.tif", "question": "How many boats?"} | odd)
        reply = web.post("/api/ask", content=body, headers={"Content-Type": "application/json"})
        assert 400 <= reply.status_code < 500


def test_a_front_end_s_chores_start_no_search(serve, harbour):
    web, history = serve(), "<chat_history>USER: How many boats in harbour.tif?</chat_history>"
    for key in ("title", "tags", "follow_ups"):
        reply = say(web, f'### Task:\nGenerate it.\nJSON format: {{ "{key}": ... }}\n{history}')
        assert [*json.loads(reply)] == [key]
    assert len(say(web, f"Provide a concise title for the conversation.\n{history}")) < 40
    assert not web.agent.toolkit.inputs


def test_pictures_by_link_and_markup_as_text(serve, harbour):
    web = serve(Policy(token="open sesame"), public_url="https://maps.example.org/")
    web.openai.api_key = "open sesame"
    link = re.search(r"\(https://maps.example.org(.*)\)", say(web, "How many boats?"))[1]
    assert web.get(link).headers["content-type"] == "image/jpeg"
    shutil.copy(harbour, harbour.with_name("<img src=x>[a](b).tif"))
    assert r"\<img src=x\>\[a\](b).tif" in say(web, "hello")


def test_rest(serve, harbour):
    web, asked = serve(), {"image": "harbour.tif", "question": "How many boats?", "thread": "t"}
    assert [one["name"] for one in web.get("/api/images").json()["images"]] == ["harbour.tif"]
    assert web.get("/api/info", params={"image": "harbour.tif"}).json()["width"] == 1000
    answer = Answer(**web.post("/api/ask", json=asked).json())
    events = web.post("/api/ask/stream", json=asked | {"question": "only the red ones"}).text
    assert re.findall(r"event: (\w+)", events)[-2:] == ["progress", "answer"]
    assert [turn["answer"]["value"] for turn in web.get("/api/threads/t").json()] == [5, 1]
    assert "How many boats?" in web.get(f"/api/traces/{answer.trace}.html").text
    scene = web.post("/api/scene", json={"image": "harbour.tif", "things": ["pier"]}).json()
    assert scene["totals"] == {"pier": 1}
    view = web.get("/api/view", params={"image": "harbour.tif", "box": "0,0,500,250"})
    assert Image.open(io.BytesIO(view.content)).size == (500, 250)
    assert "/api/ask" in web.get("/openapi.json").json()["paths"]
    bad = [asked | {"image": "no.tif"}, asked | {"question": " "}, asked | {"like": "/etc/a.png"}]
    assert [web.post("/api/ask", json=one).status_code for one in bad] == [404, 400, 422]


def test_what_was_asked_of_other_images_is_out_of_reach(serve, agent, harbour, tmp_path):
    (tmp_path / "served").mkdir()
    answer, web = (
        agent.ask(harbour, "How many boats?", thread="mine"),
        serve(folder=tmp_path / "served"),
    )
    assert web.get("/api/threads/mine").json() == []
    assert [web.get(f"/api/traces/{n}").status_code for n in (answer.trace, "last")] == [403, 422]
    outside = web.post("/api/ask", json={"image": "../harbour.tif", "question": "How many boats?"})
    assert outside.status_code == 403
    with pytest.raises(openai.PermissionDeniedError):
        say(web, f"How many boats are in {harbour}?")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:1"}, 200),
        ({"Host": "maps.example.org"}, 200),
        ({"Origin": "https://chat.example.org"}, 200),
        ({"Host": "localhost.evil.example"}, 421),
        ({"Origin": "https://evil.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Authorization": ""}, 401),
    ],
)
def test_who_may_call(serve, headers, status):
    web = serve(Policy("127.0.0.1", "secret", ["maps.example.org"], ["https://chat.example.org/"]))
    reply = web.get("/v1/models", headers={"Authorization": "Bearer secret"} | headers)
    assert (reply.status_code, web.get("/health").status_code) == (status, 200)


def test_any_other_address_needs_a_token():
    for address in ("0.0.0.0", "::", "", "maps.example.org"):
        with pytest.raises(InputError, match="SKYLOUPE_TOKEN"):
            Policy(address)


def test_an_upload_is_capped_with_or_without_its_length(serve, harbour):
    web = serve(Policy(max_bytes=10**5))
    with pytest.raises(openai.APIStatusError, match=r"413.*limit of 0\.1 MB"):
        say(web, attached(harbour, "How many boats?"))
    assert web.post("/api/ask", content=iter([b" " * 10**4] * 20)).status_code == 413


@pytest.mark.parametrize("path", ["/api/ask", "/api/ask/stream"])
def test_a_long_job_blocks_no_quick_one_and_ends_with_its_caller(serve, harbour, unseen, path):
    web, quick = serve(), {"image": "harbour.tif", "question": "How many boats?"}
    encoder, body = web.agent.toolkit.encoder, json.dumps({"image": unseen, "question": "Any dam?"})
    before = encoder.passes
    with socket.create_connection(("127.0.0.1", web.base_url.port)) as caller:
        head = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        caller.sendall(f"POST {path} HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        until(lambda: encoder.passes > before)
        assert web.post("/api/ask", json=quick).json()["value"] == 5
        web.agent.jobs.limit = 1
        refused = web.post("/api/ask", json=quick)
        assert (refused.status_code, refused.headers["Retry-After"]) == (429, "5")
    until(lambda: not web.get("/health").json()["under_way"])
    assert web.agent.trace().status == "stopped"


def test_sixteen_callers_get_their_own_answers_and_nothing_is_encoded_twice(
    serve, airfield, write_raster
):
    forms = [airfield[:, ::down, ::across] for down in (1, -1) for across in (1, -1)]
    # Padded, so that the index has room for every crop.
    padding = ((0, 0), (0, 300), (0, 300))
    names = [
        write_raster(np.pad(f, padding), f"{n}.tif", nodata=0).name for n, f in enumerate(forms)
    ]
    web, asked = serve(), [{"image": name, "question": "Find the airplane"} for name in names * 4]
    encoder = web.agent.toolkit.encoder
    before = encoder.passes
    with ThreadPoolExecutor(16) as pool:
        replies = [*pool.map(lambda one: web.post("/api/ask", json=one).json(), asked)]
    assert [Answer(**one) for one in replies] == [web.agent.ask(**one) for one in asked]
    assert len({one["trace"] for one in replies}) == 4
    assert encoder.passes - before == sum(len(web.agent.toolkit.index(n)._recent) for n in names)


def test_the_command(harbour):
    command = [sys.executable, "-m", "skyloupe", "serve", harbour.parent, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://127.0.0.1:\d+", process.stderr.readline())[0]
            asked = {"image": "harbour.tif", "question": "How many boats?"}
            assert httpx.post(f"{url}/api/ask", json=asked, timeout=60).json()["value"] == 5
        finally:
            process.terminate()
        assert process.stderr.read() == ""
