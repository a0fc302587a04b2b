"""The viewer's own files."""

from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse, Response
from fastapi.staticfiles import StaticFiles

from skyloupe.interfaces.serving.guard import COOKIE, Policy

_FILES = Path(__file__).parents[1] / "viewer"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:;"
    " frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-cache",
}


def add_page(app: FastAPI, policy: Policy) -> None:
    app.mount("/viewer", StaticFiles(directory=_FILES))

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_FILES / "index.html", headers=_HEADERS)

    @app.post("/api/session", status_code=204)
    async def sign_in(response: Response) -> None:
        """Trade the token for a cookie, as a page's pictures and links cannot send a header."""
        response.set_cookie(COOKIE, policy.cookie, httponly=True, samesite="strict")
