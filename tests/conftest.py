import json
import os
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import hypothesis
import numpy as np
import pytest
import rasterio
from PIL import Image

from skyloupe import Agent
from skyloupe.core.geometry import Box
from skyloupe.imagery import sample
from skyloupe.imagery.raster import Raster
from tests.objects import HARBOUR, PLANES, UTM, as_detected

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """One home for the whole run, so that the encoder is converted once."""
    folder = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("SKYLOUPE_")]:
            patch.delenv(name)
        patch.setenv("SKYLOUPE_HOME", str(folder))
        yield folder


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    path = tmp_path_factory.mktemp("scene") / "scene.tif"
    sample.write_scene(path)
    return path


@pytest.fixture(scope="session")
def airfield(scene):
    """Bands x rows x columns of the part of the scene that has the airplane."""
    return Raster(scene).read(Box(400, 400, 1072, 848), (672, 448)).transpose(2, 0, 1)


@pytest.fixture(scope="session")
def apron(scene):
    ground = Image.new("RGB", (896, 672), "#85868a")
    for plane in PLANES:
        sample._stamp(ground, plane)
    ground.save(path := scene.with_name("apron.png"))
    return path


@pytest.fixture
def harbour(agent, write_raster):
    """An image whose boats and pier are already detected."""
    pixels = np.random.default_rng(0).integers(1, 255, (3, 1000, 1000), np.uint8)
    as_detected(agent, path := write_raster(pixels, "harbour.tif", **UTM), HARBOUR)
    return path


@pytest.fixture(scope="session")
def agent(home):
    with Agent() as shared:
        yield shared


@pytest.fixture
def agent_with(agent, tmp_path):
    """Makes agents with other settings and a library of their own, on the loaded encoder."""
    made = []

    def make(**settings):
        made.append(Agent(**{"library": tmp_path / "library", **settings}))
        made[-1].toolkit.encoder = agent.toolkit.encoder
        made[-1].toolkit.sentences = agent.toolkit.sentences
        return made[-1]

    yield make
    for one in made:
        one.close()


@pytest.fixture
def write_raster(tmp_path):
    def write(values, name="image.tif", driver="GTiff", adjust=None, **profile):
        count, height, width = np.shape(values)
        shape = {"count": count, "height": height, "width": width, "dtype": values.dtype}
        with rasterio.open(tmp_path / name, "w", driver, **shape, **profile) as file:
            if adjust:
                adjust(file)
            file.write(values)
        return tmp_path / name

    return write


class ScriptedServer(ThreadingHTTPServer):
    """An OpenAI-compatible server that plays back `replies`, repeating the last.

    A reply is a text, the arguments of `_send`, or a function from the request to either.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.replies, self.requests, self.headers = ["ok"], [], []
        self.models, self.delay = ["scripted"], 0

    @staticmethod
    def completion(text, prompt_tokens=5000, finish="stop"):
        choice = {"index": 0, "message": {"role": "assistant", "content": text}}
        usage = {"prompt_tokens": prompt_tokens}
        return 200, {"choices": [choice | {"finish_reason": finish}], "usage": usage}

    def handle_error(self, request, client_address):
        """A client that timed out has hung up."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(200, {"data": [{"id": name} for name in self.server.models]})

    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(request)
        server.headers.append(str(self.headers))
        time.sleep(server.delay)
        reply = server.replies.pop(0) if len(server.replies) > 1 else server.replies[0]
        reply = reply(request) if callable(reply) else reply
        self._send(*(server.completion(reply) if isinstance(reply, str) else reply))

    def _send(self, status, body, headers=None, seconds_a_byte=0):
        if not status:
            return self.connection.close()
        data = json.dumps(body).encode()
        self.send_response(status)
        for header in (headers or {}).items():
            self.send_header(*header)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        for part in [data[n : n + 1] for n in range(len(data))] if seconds_a_byte else [data]:
            self.wfile.write(part)
            time.sleep(seconds_a_byte)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ScriptedServer() as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


class FileServer(ThreadingHTTPServer):
    """Serves a folder by range, as object stores do, and records what it sent."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _FileHandler)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.sent, self.ranges, self.tags = [], True, True


class _FileHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        path = server.folder / unquote(self.path[1:].partition("?")[0])
        server.sent.append(0)
        if not path.is_file():
            return self.send_error(404)
        data, tag = path.read_bytes(), f'"{path.stat().st_mtime_ns}"'
        if self.headers.get("If-Match", tag) != tag:
            return self.send_error(412)
        wanted = server.ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        start, end = map(int, wanted.groups()) if wanted else (0, len(data))
        part = data[start : end + 1]
        self.send_response(206 if wanted else 200)
        self.send_header("Content-Length", str(len(part)))
        if wanted:
            self.send_header("Content-Range", f"bytes {start}-{start + len(part) - 1}/{len(data)}")
        if server.tags:
            self.send_header("ETag", tag)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(part)
            server.sent.append(len(part))

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def files(tmp_path):
    with FileServer(tmp_path) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()
