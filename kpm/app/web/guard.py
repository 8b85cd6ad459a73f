"""Who may talk to the server, and how much they may say."""

from __future__ import annotations

import secrets
import socket
from collections.abc import Awaitable, Callable
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from fastapi.responses import JSONResponse

LOCAL = ("127.0.0.1", "localhost", "::1")

HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; img-src data:; media-src data:; base-uri 'none'; "
        b"form-action 'none'; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


class Guard:
    """ASGI middleware that judges a request by its headers, before any of its body is read."""

    def __init__(
        self, app: Callable[..., Awaitable[None]], host: str, token: str | None, limit: int
    ) -> None:
        self.app, self.token, self.limit, self.shared = app, token, limit, host not in LOCAL
        machine = socket.gethostname().lower()
        self.names = {*LOCAL, *([host.lower(), machine, f"{machine}.local"] * self.shared)}

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        async def send_with_headers(message: Any) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *HEADERS]
            await send(message)

        headers = {key.decode(): value.decode("latin-1") for key, value in scope["headers"]}
        if (refusal := self._refusal(scope["path"], headers)) is None:
            return await self.app(scope, receive, send_with_headers)
        status, reason = refusal
        await JSONResponse({"error": reason}, status)(scope, receive, send_with_headers)

    def _refusal(self, path: str, headers: dict[str, str]) -> tuple[int, str] | None:
        host = headers.get("host", "")
        if not self._is_ours(host):
            return 403, "This server does not answer to that name: use the link that it printed."
        if headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}"):
            return 403, "Requests from other sites are refused."
        given = headers.get("authorization", "").removeprefix("Bearer ").encode()
        # The page's own files say nothing of the study.
        if (
            self.token
            and path.startswith("/api/")
            and not secrets.compare_digest(given, self.token.encode())
        ):
            return 401, "This page needs its token: open the whole link that the server printed."
        if "transfer-encoding" in headers:
            return 411, "A request must state its length."
        if int(headers.get("content-length", 0)) > self.limit:
            return 413, f"This answer exceeds the limit of {self.limit:,} bytes."
        return None

    def _is_ours(self, host: str) -> bool:
        """A foreign site can point its own name at this machine, but cannot pose as an address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self.names or (self.shared and bool(ip_address(name)))
        except ValueError:
            return False
