"""`skyloupe serve` and `skyloupe mcp`."""

from pathlib import Path
from typing import Annotated

import typer

from skyloupe.interfaces.options import Home, Others, open_agent, option

Folder = Annotated[
    Path, typer.Argument(exists=True, file_okay=False, help="The images that callers may reach.")
]
Host = Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs --token.")]
Token = Annotated[
    str | None,
    typer.Option(envvar="SKYLOUPE_TOKEN", metavar="SECRET", help="Callers send it as their key."),
]
Hosts = Annotated[
    list[str] | None,
    option("A further name that callers reach it by. Repeatable.", "--allow-host", metavar="NAME"),
]
Origins = Annotated[
    list[str] | None,
    option("A web page that may call it. Repeatable.", "--allow-origin", metavar="URL"),
]
Urls = Annotated[bool, option("Let callers name images by URL.", "--allow-urls")]
Queue = Annotated[int, typer.Option(min=1, max=128, help="The most requests under way at once.")]


def serve(
    folder: Folder,
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8377,
    host: Host = "127.0.0.1",
    token: Token = None,
    hosts: Hosts = None,
    origins: Origins = None,
    urls: Urls = False,
    queue: Queue = 32,
    max_upload_mb: Annotated[float, typer.Option(min=0.1, help="The largest request.")] = 200,
    public_url: Annotated[
        str | None, option("Link pictures at this address, not inline.", metavar="URL")
    ] = None,
    home: Home = None,
    others: Others = None,
) -> None:
    """Serve a folder of images: in a viewer, as an OpenAI-compatible model, and by REST."""
    from skyloupe.interfaces.serving.app import build_app
    from skyloupe.interfaces.serving.guard import Policy
    from skyloupe.interfaces.serving.listening import listen

    named = [*(hosts or []), *filter(None, [public_url])]
    policy = Policy(host, token, named, origins or [], int(max_upload_mb * 1e6))
    with open_agent(others, folder=folder, allow_urls=urls or None, home=home) as agent:
        agent.jobs.limit = queue
        app = build_app(agent, policy, public_url)
        listen(app, agent, host, port, "The viewer is at {0}/, and the OpenAI API at {0}/v1")


def mcp(
    folder: Folder,
    http: Annotated[bool, option("Serve streamable HTTP, not stdio.", "--http")] = False,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Implies --http.")] = None,
    host: Host = "127.0.0.1",
    token: Token = None,
    hosts: Hosts = None,
    origins: Origins = None,
    urls: Urls = False,
    queue: Queue = 32,
    patience: Annotated[
        float, typer.Option(min=0, help="Seconds before a call says that it is still working.")
    ] = 40,
    home: Home = None,
    others: Others = None,
) -> None:
    """Offer a folder of images to a chat assistant, as an MCP server."""
    from skyloupe.interfaces.serving.mcp import build_server, http_app

    with open_agent(others, folder=folder, allow_urls=urls or None, home=home) as agent:
        agent.jobs.limit = queue
        server = build_server(agent, patience)
        if not http and port is None:
            return server.run("stdio")
        from skyloupe.interfaces.serving.guard import Policy
        from skyloupe.interfaces.serving.listening import listen

        app = http_app(server, Policy(host, token, hosts or [], origins or []))
        listen(app, agent, host, 8378 if port is None else port, "Serving MCP at {0}/mcp")
