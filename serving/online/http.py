"""The HTTP server, which follows Vertex AI's contract for a custom container."""

import asyncio
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pydantic_core
import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse
from starlette.requests import ClientDisconnect

from churncore.console import note
from churncore.errors import ChurncastError
from churncore.execution.parallel import THREADS
from churncore.survival.predictor import Predictor
from serving.online.docs_page import docs_page
from serving.online.instances import Service

MAX_BODY_BYTES = 10_000_000
_SMALL_BODY_BYTES = 4000  # Handing so little to a thread would add a tenth to its time.


def build_app(predictor: Predictor) -> FastAPI:
    """Build the FastAPI app for one model, warmed up so that it is healthy once it listens."""
    service = Service(predictor)
    service.warm_up()
    app = FastAPI(title="churncast", docs_url=None, redoc_url=None)  # Those load scripts.
    page = docs_page(predictor.manifest, service.example())
    app.get("/docs", include_in_schema=False)(lambda: HTMLResponse(page))

    # More threads than cores would only fight over the interpreter.
    scorers = ThreadPoolExecutor(THREADS)

    def answer(body: bytes) -> Response:
        try:
            values = pydantic_core.from_json(body, allow_inf_nan=False)
        except ValueError as error:
            raise HTTPException(400, f"The body is not JSON: {error}") from None
        try:
            reply = service.answer(values)
        except ChurncastError as error:
            raise HTTPException(422, str(error)) from None
        return Response(
            pydantic_core.to_json(reply, inf_nan_mode="null"), media_type="application/json"
        )

    async def predict(request: Request) -> Response:
        """Predict for each instance. The columns are those of `churncast predict`."""
        body = await _body(request)
        if len(body) < _SMALL_BODY_BYTES:
            return answer(body)
        return await asyncio.get_running_loop().run_in_executor(scorers, answer, body)

    async def health() -> dict[str, str]:
        """Say that the model is loaded."""
        return {"status": "ok"}

    # The body is read by hand, to cap its size, so its OpenAPI schema is added by hand too.
    schema = service.form.json_schema(ref_template="#/components/schemas/{model}")
    definitions = schema.pop("$defs")
    body = {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}
    for path in {"/predict", os.environ.get("AIP_PREDICT_ROUTE", "/predict")}:
        # The first route answers, since FastAPI's own costs a tenth more. The second documents it.
        app.add_route(path, predict, ["POST"])
        app.post(path, openapi_extra=body)(predict)
    for path in {"/health", os.environ.get("AIP_HEALTH_ROUTE", "/health")}:
        app.get(path)(health)
    openapi: dict[str, Any] = app.openapi()
    openapi.setdefault("components", {}).setdefault("schemas", {}).update(definitions)
    return app


def serve(predictor: Predictor, host: str, port: int) -> None:
    """Serve predictions until SIGTERM or Ctrl-C, then finish the requests in progress."""
    config = uvicorn.Config(build_app(predictor), host, port, access_log=False, log_level="warning")
    with socket.create_server(
        (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
    ) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = f"http://{host}:{listener.getsockname()[1]}"
        note(f"Serving on {address}. The request's fields are at {address}/docs.")
        uvicorn.Server(config).run([listener])


async def _body(request: Request) -> bytes:
    """Read a request's body, and refuse it with 413 as soon as it passes the size limit."""
    too_large = HTTPException(413, f"The body is over {MAX_BODY_BYTES:,} bytes, the limit.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short.") from None
    return bytes(body)
