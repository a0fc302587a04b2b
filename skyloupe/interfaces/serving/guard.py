"""Who may call: the checks that every HTTP request passes before it is read."""

import hashlib
import ipaddress
import secrets
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import cookie_parser
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from skyloupe.core.errors import InputError

COOKIE = "skyloupe"
_LEAST_TOKEN_CHARS = 8
# These hold nothing of the user's, or are reached only by a name that cannot be guessed.
_PICTURES = "/pictures/"
_OPEN_PATHS, _OPEN_FOLDERS = ("/", "/health", "/docs", "/openapi.json"), (_PICTURES, "/viewer/")


@dataclass(frozen=True)
class Policy:
    address: str = "127.0.0.1"
    token: str | None = None
    hosts: Sequence[str] = ()
    origins: Sequence[str] = ()
    max_bytes: int = 4 * 2**20

    def __post_init__(self) -> None:
        is_local = self.address == "localhost" or ((ip := _ip(self.address)) and ip.is_loopback)
        if not (is_local or self.token):
            raise InputError(
                f"Other machines could reach {self.address}: set SKYLOUPE_TOKEN, or --token."
            )
        if self.token and not (is_local or len(self.token) >= _LEAST_TOKEN_CHARS):
            raise InputError(f"The token must have at least {_LEAST_TOKEN_CHARS} characters.")
        if odd := [one for one in self.origins if not one.startswith(("http://", "https://"))]:
            raise InputError(f"'{odd[0]}' is no origin, such as https://chat.example.org.")

    @property
    def cookie(self) -> str:
        return hashlib.sha256(f"{COOKIE} {self.token}".encode()).hexdigest()

    @property
    def too_large(self) -> str:
        return (
            f"That is over the limit of {self.max_bytes / 1e6:,g} MB."
            " Put the image in the served folder instead."
        )

    def admits(self, headers: Headers) -> bool:
        bearer = headers.get("authorization", "").partition(" ")[2]
        cookie = cookie_parser(headers.get("cookie", "")).get(COOKIE, "")
        return not self.token or any(
            secrets.compare_digest(given.encode("latin-1", "replace"), right.encode())
            for given, right in ((bearer, self.token), (cookie, self.cookie))
        )


def refusal(status: int, message: str, **headers: str) -> JSONResponse:
    """In OpenAI's form, which chat front ends show to their users."""
    kind = "invalid_request_error" if status < 500 else "server_error"
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return JSONResponse({"error": {"message": message, "type": kind}}, status, named)


class Guard:
    def __init__(self, app: ASGIApp, policy: Policy) -> None:
        self._policy, self._app = policy, RequestBodyLimitMiddleware(app, policy.max_bytes)
        self._origins = [origin.rstrip("/").lower() for origin in policy.origins]
        self._hosts = {"localhost", *map(_host_name, (policy.address, *policy.hosts))}
        if policy.token:
            self._hosts |= {socket.gethostname().lower(), "host.docker.internal"}
        self._with_cors = CORSMiddleware(
            self._admit, self._origins, allow_methods="*", allow_headers="*", expose_headers="*"
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        await (self._stranger(scope) or self._with_cors)(scope, receive, send)

    def _stranger(self, scope: Scope) -> JSONResponse | None:
        """Against web pages, which can make a browser call this server by a name of their own."""
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "").lower(), headers.get("origin", "").lower()
        ip = _ip(name := _host_name(host))
        if not (name in self._hosts or (ip and (ip.is_loopback or self._policy.token))):
            return refusal(421, "This host name is not served. Its owner can add --allow-host.")
        if origin in self._origins or scope["path"].startswith(_PICTURES):
            return None
        is_embedded = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not (
            headers.get("sec-fetch-dest") == "document" and scope["method"] == "GET"
        )
        if is_embedded or (origin and origin.partition("://")[2] != host):
            return refusal(403, "This page may not call. The owner can add --allow-origin.")
        return None

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, policy, app = Headers(scope=scope), self._policy, self._app
        is_open = scope["path"] in _OPEN_PATHS or scope["path"].startswith(_OPEN_FOLDERS)
        if not (is_open or policy.admits(headers)):
            message = "Send the server's token as the API key: Authorization: Bearer TOKEN."
            return await refusal(401, message, www_authenticate="Bearer")(scope, receive, send)
        if int(headers.get("content-length", 0)) > policy.max_bytes:
            return await refusal(413, policy.too_large)(scope, receive, send)
        await app(scope, receive, send)


def _host_name(host: str) -> str:
    try:
        return host if _ip(host) else urlsplit(host if "//" in host else f"//{host}").hostname or ""
    except ValueError:
        return ""


def _ip(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None
