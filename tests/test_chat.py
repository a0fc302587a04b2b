import socket

import numpy as np
import pytest

from skyloupe.core.errors import ServerError
from skyloupe.core.settings import Settings
from skyloupe.models.chat import ChatModel
from skyloupe.models.chats import Chats

PICTURE = np.zeros((8, 8, 3), dtype=np.uint8)


def ask(url, parts=(PICTURE, "What is it?"), model="m", timeout=5):
    return ChatModel(url, model, None, timeout).complete(parts, max_tokens=9)


@pytest.fixture
def dead_url():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def test_the_request_is_one_that_every_server_takes(server):
    server.replies = ["<think>Let me see.</think> A ship."]
    assert ask(server.url) == "A ship."
    (request,) = server.requests
    picture, question = request["messages"][0]["content"]
    assert picture["image_url"]["url"].startswith("data:image/jpeg;base64,")
    assert (question["text"], request["max_tokens"], request["temperature"]) == (
        "What is it?",
        9,
        0,
    )


def test_openai_credentials_stay_away_from_other_servers(server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer secret\nX-Key: secret")
    ask(server.url)
    assert "secret" not in server.headers[0]


def test_a_key_goes_only_to_its_own_server(server, dead_url):
    chats = Chats(Settings.load(base_url=dead_url, api_key="secret", text_base_url=server.url))
    chats.text().complete(["hi"], 5)
    Chats(Settings.load(base_url=server.url, api_key="secret")).text().complete(["hi"], 5)
    assert ["secret" in headers for headers in server.headers] == [False, True]


def test_a_proxy_does_not_capture_loopback(server, dead_url, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", dead_url)
    assert ask(server.url) == "ok"


def test_the_only_model_is_used_unasked(server):
    ask(server.url, model=None)
    assert server.requests[0]["model"] == "scripted"
    server.models = ["one", "two"]
    with pytest.raises(ServerError, match="one, two"):
        ask(server.url, model=None)


def test_a_server_that_is_down(dead_url):
    with pytest.raises(ServerError, match=f"Cannot reach .*{dead_url}"):
        ask(dead_url)


def test_a_server_that_is_slow(server):
    server.delay = 1
    with pytest.raises(ServerError, match="too slow"):
        ask(server.url, timeout=0.1)


def test_a_reply_that_trickles_is_given_up(server):
    server.replies = [(*server.completion("A ship."), None, 0.02)]
    with pytest.raises(ServerError, match="too slow"):
        ask(server.url, timeout=0.3)


@pytest.mark.parametrize(
    ("reply", "message", "tries"),
    [
        ((None, None), "hung up", 2),
        ((429, {"error": "slow down"}, {"Retry-After": "1"}), "too many requests", 2),
        ((429, {"error": "slow down"}, {"Retry-After": "100"}), "too many requests", 1),
    ],
)
def test_a_server_that_drops_or_is_busy(server, reply, message, tries):
    server.replies = [reply]
    with pytest.raises(ServerError, match=message):
        ask(server.url)
    assert len(server.requests) == tries


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((400, {"error": {"message": "llama is not a multimodal model"}}), "text-only"),
        (
            (500, {"error": {"message": "image input is not supported; provide mmproj"}}),
            "text-only",
        ),
        ((400, {"message": "too long"}), r"HTTP 400\): too long"),
        ((422, {"detail": "odd field"}), "odd field"),
        ((200, {"error": "context overflow"}), "refused: context overflow"),
        ((200, {"choices": [{"finish_reason": "error"}], "error": "crashed"}), "crashed"),
        ((200, ["not", "a", "completion"]), "refused"),
    ],
)
def test_each_servers_way_of_refusing(server, reply, message):
    server.replies = [reply]
    with pytest.raises(ServerError, match=message):
        ask(server.url)


def test_a_model_that_only_thinks(server):
    server.replies = [server.completion("<think>First,", finish="length")]
    with pytest.raises(ServerError, match="thinking"):
        ask(server.url)


def test_a_server_that_drops_the_images_in_silence(server):
    def count_words_only(request):
        content = request["messages"][0]["content"]
        text = content if isinstance(content, str) else content[-1]["text"]
        return server.completion("A guess.", prompt_tokens=len(text.split()))

    server.replies = [count_words_only]
    with pytest.raises(ServerError, match="ignored the images"):
        ask(server.url)
