"""The routes, and the checks and headers that all of them share."""

from collections.abc import Awaitable, Callable
from pathlib import Path

import duckdb
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client.exposition import choose_encoder

from millpond_dialect.errors import SqlError, State
from millpond_engine.errors import translate
from millpond_proxy.config import Settings
from millpond_proxy.monitor import monitoring, select
from millpond_proxy.web import reports
from millpond_proxy.web.access import Access
from millpond_proxy.web.metrics import create_registry
from millpond_proxy.web.reader import Reader

_HEALTH = "/healthz"
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="Millpond", charset="UTF-8"'}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
        " base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def create_app(reader: Reader, access: Access, settings: Settings) -> FastAPI:
    app = FastAPI(openapi_url=None, exception_handlers={SqlError: _failure, duckdb.Error: _failure})
    registry = create_registry(reader, settings.limits.connections)

    @app.middleware("http")
    async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        response = await run_in_threadpool(_refusal, access, request) or await proceed(request)
        response.headers.update(_HEADERS)
        return response

    @app.get("/api/overview")
    def overview() -> Response:
        with reader.session() as session:
            return JSONResponse(reports.overview(session))

    @app.get("/api/view")
    def view(name: str) -> Response:
        with reader.session() as session:
            return JSONResponse(reports.view_details(session, name))

    @app.get("/metrics")
    def metrics(request: Request) -> Response:
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(registry), media_type=media_type)

    @app.api_route(_HEALTH, methods=["GET", "HEAD"])
    def health() -> Response:
        """Needs no login, so it gives no reason; and it does not queue behind the page."""
        try:
            with monitoring(reader.engine) as session:
                select(session, "SELECT 1")
        except (SqlError, duckdb.Error):
            return PlainTextResponse("unavailable\n", 503)
        return PlainTextResponse("ok\n")

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


def _refusal(access: Access, request: Request) -> Response | None:
    if not access.serves_host(request.headers.get("host", "")):
        return PlainTextResponse("This server listens on loopback, and answers only to localhost.\n", 421)
    address = request.client.host if request.client else ""
    if request.scope["path"] != _HEALTH and not access.admits(request.headers.get("authorization", ""), address):
        return PlainTextResponse("Log in as one of the server's users.\n", 401, _CHALLENGE)
    return None


async def _failure(_request: Request, exception: Exception) -> Response:
    error = translate(exception)
    return PlainTextResponse(f"{error.message}\n", 404 if error.state is State.UNDEFINED_TABLE else 503)
