"""Real servers on a port of their own, and the recipes in the docs."""

import re
import socket
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import uvicorn


@contextmanager
def running(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            until(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def recipe(page, heading, changes=None, **names):
    """Run the first Python block under a heading, and return its variables."""
    text = (Path(__file__).parents[1] / "docs" / page).read_text("utf-8")
    code = re.search(rf"# {heading}\n.*?```python\n(.*?)```", text, re.DOTALL)[1]
    for old, new in (changes or {}).items():
        assert old in code
        code = code.replace(old, str(new))
    exec(code, names)
    return names
