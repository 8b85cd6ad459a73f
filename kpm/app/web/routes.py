"""What the page can ask of the server."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import BackgroundTasks, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from pydantic import AfterValidator, BaseModel, Field

from kpm._checks import voter_name
from kpm.app.web import invitation
from kpm.app.web.dispatcher import QueryDispatcher
from kpm.app.web.measuring import positions, readings
from kpm.app.web.measuring.slips import Slip
from kpm.app.web.recorder import Answer as Answered
from kpm.app.web.recorder import Recorder

TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
"""Windows' registry may call a script plain text, which browsers then refuse to run."""

LISTED = 10
"""The past readings that the page lists, until it is asked for more."""

TabName = Annotated[str, Field(pattern=r"^[0-9a-f]{8,64}$")]


class Visit(BaseModel):
    """Who is calling: a browser tab, the `name` of its person, and what it last showed."""

    voter: TabName
    name: Annotated[str | None, AfterValidator(voter_name)] = None
    study: str | None = None
    query: int | None = None


class Poll(Visit):
    version: str | None = None
    key: str | None = None  # the host's


class About(Visit):
    """A call about one query of one study."""

    study: str
    query: int


class Undo(About):
    by: TabName | None = None  # the name that the tab had when it answered
    edit: TabName | None = None  # that of a correction


class Answer(About):
    """The fields of `recorder.Answer`, and whether the reply may bring the `next` question."""

    action: Literal["tell", "skip", "fail", "correct"] = "tell"
    entries: list[list[str]] = []
    check: bool = False
    sure: bool = False
    under: Literal["asked", "present"] | None = None
    shown: list[int] | None = None
    edit: TabName | None = None
    context: dict[str, str] | None = None
    failed: bool = False
    seen: str | None = None
    next: bool = False


class Paste(About):
    field: int
    text: str


class Listing(Visit):
    count: Annotated[int, Field(ge=1)] = LISTED


class NewValues(Visit):
    values: dict[str, str]


class PageFiles(StaticFiles):
    """Files with the types of `TYPES`, whatever the system says."""

    def file_response(self, full_path: Any, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(full_path, *arguments, **options)
        if known := TYPES.get(os.path.splitext(full_path)[1]):
            response.headers["content-type"] = f"{known}; charset=utf-8"
        return response


def application(dispatcher: QueryDispatcher, link: str = "", key: str = "") -> FastAPI:
    """The page at this `link`, and its calls. Planning starts only once a reply has left.

    The host is whoever has the `key`. An address would not tell, as a tunnel's guests share it.
    """
    app = FastAPI(openapi_url=None)

    def query_of(visit: Visit) -> int | None:
        """A tab can outlive its server, and meet another study at the same address."""
        return visit.query if visit.study == dispatcher.core.history.identity else None

    def required(visit: About) -> int:
        if query_of(visit) is None:
            raise ValueError("Not recorded: that was another study's question. Reload the page.")
        return visit.query

    @app.post("/api/question")
    def question(visit: Visit, afterwards: BackgroundTasks) -> dict[str, Any]:
        afterwards.add_task(dispatcher.prepare)
        return dispatcher.question(visit.voter, query_of(visit), visit.name)

    @app.post("/api/answer")
    def answer(visit: Answer, afterwards: BackgroundTasks) -> dict[str, Any]:
        given = Answered(**visit.model_dump(exclude={"voter", "study", "query", "next"}))
        reply = Recorder(dispatcher).answer(visit.voter, required(visit), given)
        if visit.next and "doubt" not in reply:
            with suppress(ValueError, OSError):  # the answer is stored: let the next call be told
                reply["next"] = dispatcher.ready(visit.voter, visit.name)
            afterwards.add_task(dispatcher.prepare)
        return {**reply, "done": dispatcher.done}

    @app.post("/api/undo")
    def undo(visit: Undo) -> dict[str, Any]:
        recorder, number, by = Recorder(dispatcher), required(visit), visit.by or visit.voter
        if visit.edit:
            reply = recorder.undo_correction(number, by, visit.edit)
        else:
            reply = recorder.undo(visit.voter, number, by)
        return {**reply, "done": dispatcher.done}

    @app.post("/api/status")
    def status(visit: Poll) -> dict[str, Any]:
        dispatcher.seat(visit.voter, query_of(visit))
        status = dispatcher.status(visit.version, query_of(visit))
        host = bool(key) and secrets.compare_digest((visit.key or "").encode(), key.encode())
        if not host and status.get("favourite"):
            status["favourite"] = {**status["favourite"], "voters": []}
        return {**status, "shared": invitation.reaches_others(link), "host": host}

    @app.post("/api/favourite")
    def favourite() -> None:
        dispatcher.retry_favourite()

    @app.post("/api/readings")
    def listing(visit: Listing) -> dict[str, Any]:
        listed = readings.listed(dispatcher.core)
        latest = map(dispatcher.views.reading, reversed(listed[-visit.count :]))
        return {"total": len(listed), "readings": list(latest)}

    @app.post("/api/reading")
    def reading(visit: About) -> dict[str, Any]:
        with dispatcher.history.current() as history:
            return dispatcher.views.correction(history.find(required(visit)))

    @app.post("/api/paste")
    def paste(visit: Paste) -> dict[str, Any]:
        with dispatcher.history.current() as history:
            slip = Slip(dispatcher.core.definition, history.find(required(visit)).feedback)
        return {"cells": slip.pasted(visit.field, visit.text)}

    @app.post("/api/context")
    def context(visit: NewValues) -> None:
        dispatcher.context.change(visit.values)

    @app.post("/api/position")
    def position(visit: NewValues) -> None:
        positions.move(dispatcher.study, visit.values)

    @app.post("/api/invitation")
    def invite(request: Request) -> dict[str, str]:
        return invitation.for_page(link, request.headers["host"])

    @app.post("/api/leave")
    def leave(visit: Visit) -> None:
        dispatcher.leave(visit.voter)

    def explain(request: Request, error: Exception) -> JSONResponse:
        """503 tells the page to keep its answer and send it again."""
        return JSONResponse({"error": str(error)}, 503 if isinstance(error, OSError) else 400)

    app.add_exception_handler(ValueError, explain)
    app.add_exception_handler(OSError, explain)

    @app.exception_handler(RequestValidationError)
    def malformed(request: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        return JSONResponse({"error": f"{first['loc'][-1]}: {first['msg']}"}, 400)

    app.mount("/", PageFiles(directory=Path(__file__).with_name("static"), html=True))
    return app
