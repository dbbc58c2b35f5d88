"""ASGI middleware that asks for the key on every path but /health.

vLLM's own check covers only /v1, and leaves /invocations, which also generates text, open.
"""

from __future__ import annotations

import hmac
import os
from typing import Any

KEY_VARIABLE = "JUMAR_API_KEY"


class KeyGuard:
    def __init__(self, app: Any) -> None:
        self._app, self._expected = app, f"Bearer {os.environ[KEY_VARIABLE]}".encode()

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        given = dict(scope.get("headers", [])).get(b"authorization", b"")
        if scope["type"] == "lifespan" or scope["path"] == "/health" or hmac.compare_digest(given, self._expected):
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await send(
                {"type": "http.response.start", "status": 401, "headers": [(b"content-type", b"application/json")]}
            )
            await send({"type": "http.response.body", "body": b'{"error":"Unauthorized"}'})
