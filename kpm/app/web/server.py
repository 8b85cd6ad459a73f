"""Starting and stopping the page's server."""

from __future__ import annotations

import os
import re
import secrets
import socket
import sys
import threading
import time
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from kpm._checks import count
from kpm._extras import require
from kpm.app.web import invitation
from kpm.app.web.dispatcher import QueryDispatcher
from kpm.app.web.views import Views
from kpm.study import Study
from kpm.study.internal import Params, core_of, present

GLANCE = 0.02
"""The seconds between looks at whether the server has started."""


def serve(
    study: Study,
    render: Callable[[Params], Any] | None = None,
    *,
    title: str = "Which is better?",
    budget: int | None = None,
    context: Callable[[], Params] | None = None,
    assets: str | os.PathLike[str] | None = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    browser: bool = False,
) -> None:
    """Put the study's queries to people on a web page, until Ctrl-C. It needs the `web` extra.

    Args:
        render: Shows a setting. Given `params`, it returns text, a PIL image, a Matplotlib figure,
            an array of pixels, `(rate, samples)` of sound, or the `Path` of an image or audio file.
        title: The question that voters are asked.
        budget: The number of results at which the page presents the favourite and offers to stop.
        context: Gives the present context, if the space has one.
        assets: The folder that holds the items' pictures. By default, that of the study's file.
        host: The address to listen on. Any but this machine's own needs a token.
        port: The port to listen on, or 0 for a free one.
        token: The secret in the page's link. One is made up if it is needed and not given.
        browser: Open the page.

    Raises:
        ValueError: An argument is wrong, or an item's picture is missing.
        OSError: The port is taken, or the server could not start or stopped by itself.

    Examples:
        >>> kpm.serve(study, title="Which tastes better?", budget=30)  # doctest: +SKIP
    """
    views = Views(study, render, assets, title, budget)
    key = secrets.token_urlsafe(9) if views.heading["named"] else ""
    with (
        _running(study, views, context, host, port, token, key) as (link, thread),
        suppress(KeyboardInterrupt),
    ):
        _announce(link, own := invitation.for_host(link, key))
        if browser:
            threading.Thread(target=webbrowser.open, args=[own], daemon=True).start()
        while thread.is_alive():
            time.sleep(1)  # on Windows, Ctrl-C does not interrupt a join
        raise OSError("the page's server has stopped: see the error above, and start it again")


def _announce(link: str, own: str) -> None:
    """A program without a console has no streams, and an old console no block characters."""
    if (stream := sys.stderr or sys.stdout) is None:
        return
    print(f"Open {own}", file=stream)
    if own != link:
        print(f"Guests open {link}", file=stream)
    if invitation.reaches_others(link) and stream.isatty():
        with suppress(UnicodeEncodeError):
            print(invitation.for_terminal(link), file=stream)
    print("Press Ctrl-C to stop.", file=stream, flush=True)


@contextmanager
def serving(
    study: Study,
    views: Views,
    context: Callable[[], Params] | None = None,
    host: str = "127.0.0.1",
    port: int = 0,
    token: str | None = None,
    key: str = "",
) -> Iterator[str]:
    """The guests' link to a page that is served inside this block. The host's has the `key` too.

    The server has a thread of its own, so it also runs beside a notebook's event loop.
    """
    with _running(study, views, context, host, port, token, key) as (link, _):
        yield link


@contextmanager
def _running(
    study: Study,
    views: Views,
    context: Callable[[], Params] | None,
    host: str,
    port: int,
    token: str | None,
    key: str,
) -> Iterator[tuple[str, threading.Thread]]:
    uvicorn, _ = require("uvicorn", "web"), require("fastapi", "web")
    from kpm.app.web.guard import LOCAL, Guard
    from kpm.app.web.routes import application

    if token is None and host not in LOCAL:
        token = secrets.token_urlsafe(16)
    if token is not None and not re.fullmatch(r"[A-Za-z0-9_-]{12,200}", token):
        raise ValueError(
            "a token is 12 to 200 letters, digits, - or _; leave it out to have one made"
        )
    with (
        _listen(host, port) as listener,
        present(core_of(study).path) as run,
        closing(QueryDispatcher(study, views, run, context or dict)) as dispatcher,
    ):
        link = _link(host, listener.getsockname()[1], token)
        app = Guard(application(dispatcher, link, key), host, token, views.largest_answer)
        config = uvicorn.Config(
            app, log_config=None, lifespan="off", ws="none", timeout_graceful_shutdown=5
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            while thread.is_alive() and not server.started:
                time.sleep(GLANCE)
            if not thread.is_alive():
                raise OSError("the page's server could not start: see the error above")
            yield link, thread
        finally:
            server.should_exit = True
            thread.join()


def _listen(host: str, port: int) -> socket.socket:
    address = host, count("port", port, 0, 65_535)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise OSError(
            f"cannot listen on {host}, port {port}: give another port or host. {error.strerror}"
        ) from None
    # asyncio leaves Nagle's algorithm on for a socket made this way, which delays each reply.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _link(host: str, port: int, token: str | None) -> str:
    """The token is in the fragment, which browsers do not send, so it stays out of logs."""
    host = socket.gethostname() if host in ("", "0.0.0.0", "::") else host
    host = f"[{host}]" if ":" in host else host
    return f"http://{host}:{port}/" + (f"#{token}" if token else "")
