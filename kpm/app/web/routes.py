"""What the page can ask of the server."""

from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import BackgroundTasks, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field

from kpm.app.web.dispatcher import QueryDispatcher


class Visit(BaseModel):
    """Who is calling: a browser tab, with the study and the query that it last showed."""

    voter: Annotated[str, Field(pattern=r"^[0-9a-f]{8,64}$")]
    study: str | None = None
    query: int | None = None


class Poll(Visit):
    version: str | None = None


class Undo(Visit):
    study: str
    query: int


class Answer(Undo):
    action: Literal["tell", "skip", "fail"] = "tell"
    entries: list[list[str]] = []


def application(dispatcher: QueryDispatcher) -> FastAPI:
    """The page, and the calls that it makes. Planning starts only once a reply has left."""
    app = FastAPI(openapi_url=None)

    def query_of(visit: Visit) -> int | None:
        """A tab can outlive its server, and meet another study at the same address."""
        return visit.query if visit.study == dispatcher.core.history.identity else None

    def required(visit: Undo) -> int:
        if query_of(visit) is None:
            raise ValueError("Not recorded: that was another study's question. Reload the page.")
        return visit.query

    @app.post("/api/question")
    def question(visit: Visit, afterwards: BackgroundTasks) -> dict[str, Any]:
        afterwards.add_task(dispatcher.prepare)
        return dispatcher.question(visit.voter, query_of(visit))

    @app.post("/api/answer")
    def answer(visit: Answer) -> dict[str, Any]:
        new = dispatcher.answer(visit.voter, required(visit), visit.action, visit.entries)
        return {"repeat": not new, "done": dispatcher.done}

    @app.post("/api/undo")
    def undo(visit: Undo) -> dict[str, Any]:
        return {"query": dispatcher.undo(visit.voter, required(visit)), "done": dispatcher.done}

    @app.post("/api/status")
    def status(visit: Poll) -> dict[str, Any]:
        dispatcher.seat(visit.voter, query_of(visit))
        return dispatcher.status(visit.version)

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

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app
