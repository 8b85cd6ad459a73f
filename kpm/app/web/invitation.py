"""The page's link as a QR code, for other devices."""

from __future__ import annotations

import io
from typing import Any
from urllib.parse import urlsplit

from kpm._extras import require

QUIET_ZONE = 4
"""The blank modules around a code that its standard asks for."""


def reaches_others(link: str) -> bool:
    """Whether another device could open it."""
    name = urlsplit(link).hostname or ""
    return name not in ("localhost", "::1", "127.0.0.1", "0.0.0.0", "::")


def for_host(link: str, key: str) -> str:
    """The link with the key, if there is one, by which the page knows its host."""
    return urlsplit(link)._replace(query=key and f"host={key}").geturl()


def for_page(printed: str, host: str) -> dict[str, str]:
    """The link and a picture of its code. The `host` by which a tab came is known to work."""
    own = urlsplit(printed)._replace(netloc=host).geturl()
    link = own if reaches_others(own) else printed
    return {"link": link, "code": _code(link).svg_data_uri(border=QUIET_ZONE, light="white")}


def for_terminal(link: str) -> str:
    """The code in block characters, white on black whatever the terminal's own colours."""
    out = io.StringIO()
    _code(link).terminal(out, border=QUIET_ZONE, compact=True)
    return "\n".join(f"\x1b[97;40m{line}\x1b[0m" for line in out.getvalue().splitlines())


def _code(link: str) -> Any:
    return require("segno", "web").make_qr(link)
