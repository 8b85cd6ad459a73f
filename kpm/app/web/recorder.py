"""Recording each answer exactly once, and taking it back."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

from kpm.app.web.dispatcher import QueryDispatcher
from kpm.app.web.measuring import readings
from kpm.app.web.measuring.contexts import spelled
from kpm.app.web.measuring.slips import Slip, Told
from kpm.study import Observation


class Answer(NamedTuple):
    """What a tab says of a query.

    Attributes:
        action: "tell", "skip", "fail", or for a past reading "correct".
        entries: The text of each field's boxes.
        check: The tab can put a question back to the person, so what is doubtful may wait.
        sure: The person stands by numbers that the model finds wild, or a limit left blank.
        under: If the context has changed, whether the result belongs to the "asked" one or the
            "present" one.
        name: Who votes.
        shown: The indices of a vote's points, from left to right.
    """

    action: str
    entries: list[list[str]]
    check: bool = False
    sure: bool = False
    under: str | None = None
    name: str | None = None
    shown: list[int] | None = None


class Recorder:
    """Writes tabs' answers to the study, each with a receipt, so that a repeat changes nothing."""

    def __init__(self, dispatcher: QueryDispatcher) -> None:
        self.dispatcher, self.study, self.core = dispatcher, dispatcher.study, dispatcher.core
        self.history, self.run = dispatcher.history, dispatcher.run
        self.readings = readings.Readings(self.study, self.run)

    def answer(self, voter: str, number: int, answer: Answer) -> dict[str, Any]:
        """Record it, and say whether it was a `repeat`. Or record nothing, and give a `doubt`.

        A doubt is a question, and the replies that the tab can offer. Each has the fields with
        which to send the answer again.
        """
        correcting = answer.action == "correct"
        key = f"{voter}/{number}" + "/corrected" * correcting
        with self.history.current() as history:
            if self.core.receipt(key) is not None:
                return {"repeat": True}
            query = history.find(number)
        slip, context = Slip(self.core.definition, query.feedback), self.dispatcher.context
        old = self.readings.latest(number) if correcting else None
        told = slip.read(answer.entries, old) if old or answer.action == "tell" else None
        if not slip.vote:
            answer = answer._replace(name=None, shown=None)
        elif query.voter is not None and answer.name is None:
            query = replace(query, voter=None)  # or the vote would go to whom it was planned for
        outdated = answer.action in ("tell", "fail") and context.outdates(query)
        if outdated and answer.check and answer.under is None:
            return {"doubt": self._which_context(query)}
        if moved := outdated and answer.under != "asked":
            query = _within(query, context())
        if (
            told
            and answer.check
            and not answer.sure
            and (sentence := self._doubt(slip, query, told))
        ):
            return {"doubt": {"text": sentence, "replies": [["Record it anyway", {"sure": True}]]}}
        with self.dispatcher.lock, self.history.transaction():
            if self.core.receipt(key) is not None:
                return {"repeat": True}
            if correcting and told:
                record = self.readings.correct(number, told)
            else:
                record = self._settle(self._pending(query, moved), answer, told)
            self.core.keep_receipt(key, {"record": record.id})
            self.dispatcher.throttle.answered()
        return {"repeat": False}

    def undo(self, voter: str, number: int, by: str) -> dict[str, Any]:
        """Take back the answer given under the name `by`.

        Returns the `query` under which it is asked again, and the `entries` that it had.
        """
        key = f"{by}/{number}"
        with self.dispatcher.lock, self.history.transaction():
            if (receipt := self.core.receipt(key)) is None:
                raise ValueError(f"This tab has no answer to query {number} to undo.")
            record = self.readings.latest(receipt["record"])
            if "again" not in receipt:
                if record.status != "retracted":
                    self.study.retract(record)
                receipt["again"] = self.core.ask_again(record, self.run).id
                self.core.keep_receipt(key, receipt)
            self.dispatcher.seat_again(voter, record.id, receipt["again"])
        slip = Slip(self.core.definition, record.feedback)
        entries = slip.filled(record) if slip.describe() else None
        return {"query": receipt["again"], "entries": entries}

    def _doubt(self, slip: Slip, query: Observation, told: Told) -> str:
        wild = "" if slip.vote else readings.doubt(self.core, query, told.result)
        return f"{wild} {slip.unread(told)}".strip()

    def _pending(self, query: Observation, moved: bool) -> Observation:
        """The query, or a copy if someone else has settled it or its context has `moved`.

        With `max_step` the last record is where the machine stands, so an answer must be the last.
        """
        pending = self.history.pending.get(query.id)
        overtaken = self.core.definition.max_step and query.id != self.history.next_id - 1
        if pending and not moved and not overtaken and query.voter == pending.voter:
            return query
        if pending:
            self.study.retract(query)
        return self.core.ask_again(query, self.run)

    def _settle(self, query: Observation, answer: Answer, told: Told | None) -> Observation:
        if told:
            self.study.tell(query, **told._asdict(), voter=answer.name, shown=answer.shown)
        elif answer.action == "fail":
            self.study.fail(query, "reported on the page")
        else:
            self.study.retract(query)
        return query

    def _which_context(self, query: Observation) -> dict[str, Any]:
        asked, present = (spelled(self.core, p) for p in (query.params, self.dispatcher.context()))
        return {
            "text": "The context has changed since this was asked. Which one does it belong to?",
            "replies": [
                [f"Now: {present}", {"under": "present"}],
                [f"Before: {asked}", {"under": "asked"}],
            ],
        }


def _within(query: Observation, context: dict[str, Any]) -> Observation:
    """The same settings in another context."""
    moved = deepcopy(query)
    for point in moved.points:
        point.update(context)
    return moved
