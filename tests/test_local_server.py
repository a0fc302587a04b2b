import subprocess
import sys

import psutil
import pytest

from skyloupe.core.errors import ServerError
from skyloupe.models.local_server import LocalServer

PROGRAM = """
from skyloupe import Agent
agent = Agent()
print(agent.toolkit.chats.multimodal().complete(["Say hello."], 5), flush=True)
input()
"""


def test_the_server_is_on_loopback_and_dies_with_a_killed_parent():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with psutil.Popen([sys.executable, "-c", PROGRAM], **pipes) as parent:
        assert parent.stdout.readline().strip()
        family = parent.children(recursive=True)
        sockets = [link for member in family for link in member.net_connections()]
        assert {link.laddr.ip for link in sockets if link.status == "LISTEN"} == {"127.0.0.1"}
        parent.kill()
    _, alive = psutil.wait_procs(family, timeout=10)
    assert [member for member in alive if member.status() != psutil.STATUS_ZOMBIE] == []


def test_a_model_that_cannot_load_is_named(tmp_path):
    with pytest.raises(ServerError, match=f"{tmp_path.name} did not start"):
        LocalServer(str(tmp_path), "cpu").url()
