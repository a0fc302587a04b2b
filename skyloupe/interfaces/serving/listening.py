"""Running an application on a port until Ctrl-C."""

import asyncio
import socket
from contextlib import suppress

import typer
import uvicorn
from starlette.types import ASGIApp

from skyloupe.agent.agent import Agent
from skyloupe.core.errors import InputError

_GRACE_SECONDS = 2  # for open requests, at the end


def listen(app: ASGIApp, agent: Agent, host: str, port: int, greeting: str) -> None:
    """`greeting` has a place for the address."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    # Small replies would else wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    name = f"[{host}]" if ":" in host else host
    typer.echo(greeting.format(f"http://{name}:{listener.getsockname()[1]}"), err=True)

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            await asyncio.to_thread(agent.jobs.stop)
            await super().shutdown(sockets)

    config = uvicorn.Config(
        app, log_level="warning", timeout_graceful_shutdown=_GRACE_SECONDS, server_header=False
    )
    with suppress(KeyboardInterrupt):
        Server(config).run([listener])
