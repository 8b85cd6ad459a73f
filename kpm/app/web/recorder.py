"""Recording each answer exactly once, and taking it back."""

from __future__ import annotations

import secrets
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

from kpm.app.web.dispatcher import QueryDispatcher
from kpm.app.web.measuring import contexts, readings
from kpm.app.web.measuring.slips import Slip, Told
from kpm.study import Observation
from kpm.study.internal import corrections

NOTE = "reported on the page"
"""Why a query failed, when the page says that it did."""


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
        edit: What tells a correction from the tab's other corrections of that reading.
        context: For a correction, the text of each context that was changed.
        failed: A correction says that the query gave no result.
        seen: For a correction, the reading as the tab opened it.
    """

    action: str
    entries: list[list[str]]
    check: bool = False
    sure: bool = False
    under: str | None = None
    name: str | None = None
    shown: list[int] | None = None
    edit: str | None = None
    context: dict[str, str] | None = None
    failed: bool = False
    seen: str | None = None


class Recorder:
    """Writes tabs' answers to the study, each with a receipt, so that a repeat changes nothing."""

    def __init__(self, dispatcher: QueryDispatcher) -> None:
        self.dispatcher, self.study, self.core = dispatcher, dispatcher.study, dispatcher.core
        self.history, self.run = dispatcher.history, dispatcher.run

    def answer(self, voter: str, number: int, answer: Answer) -> dict[str, Any]:
        """Record it, and say whether it was a `repeat`. Or record nothing, and give a `doubt`.

        A doubt is a question, and the replies that the tab can offer. Each has the fields with
        which to send the answer again.
        """
        correcting, key = answer.action == "correct", f"{voter}/{number}"
        if correcting:
            key += f"/{answer.edit or secrets.token_hex(8)}"
        with self.history.current() as history:
            if self.core.receipt(key) is not None:
                return {"repeat": True}
            query = history.find(number)
        slip, context = Slip(self.core.definition, query.feedback), self.dispatcher.context
        answer = answer._replace(
            name=self.core.voter(answer.name), failed=_fails(slip, query, answer)
        )
        if answer.seen and answer.seen != (line := self.dispatcher.views.line(query)):
            text = f"Someone else has changed this reading since you opened it, to: {line}."
            return {"doubt": {"text": text, "replies": [["Replace theirs", {"seen": line}]]}}
        told = None
        if answer.failed:
            told = slip.read_failure(answer.entries)
        elif answer.action != "skip":
            told = slip.read(answer.entries, query if correcting else None)
        if not slip.vote:
            answer = answer._replace(name=None, shown=None)
        elif query.voter is not None and answer.name is None:
            query = replace(query, voter=None)  # or the vote would go to whom it was planned for
        outdated = answer.action in ("tell", "fail") and context.outdates(query)
        if outdated and answer.check and answer.under is None:
            return {"doubt": self._which_context(query)}
        if moved := outdated and answer.under != "asked":
            query = _within(query, context())
        right = contexts.read(self.core, answer.context or {}) if correcting else {}
        careful = answer.check and not answer.sure and not answer.failed
        if told and careful and (sentence := self._doubt(slip, _within(query, right), told)):
            return {"doubt": {"text": sentence, "replies": [["Record it anyway", {"sure": True}]]}}
        with self.dispatcher.lock, self.history.transaction():
            if self.core.receipt(key) is not None:
                return {"repeat": True}
            if correcting and told:
                receipt = self._correct(number, told, right, answer.failed)
            else:
                receipt = self._settle(self._pending(query, moved, answer), answer, told)
            self.core.keep_receipt(key, receipt)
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
            record = self.history.find(receipt["record"])
            if "again" not in receipt:
                if record.status != "retracted":
                    self.study.retract(record)
                receipt["again"] = self.core.ask_again(record, self.run).id
                self.core.keep_receipt(key, receipt)
            self.dispatcher.seat_again(voter, record.id, receipt["again"])
        slip = Slip(self.core.definition, record.feedback)
        entries = slip.filled(record) if slip.describe() else None
        return {"query": receipt["again"], "entries": entries}

    def undo_correction(self, number: int, by: str, edit: str) -> dict[str, Any]:
        """Take back one correction that the tab made under the name `by`."""
        key = f"{by}/{number}/{edit}"
        with self.history.transaction():
            if (receipt := self.core.receipt(key)) is None:
                raise ValueError(f"This tab has no correction of reading {number} to undo.")
            if "undone" not in receipt:
                made = self.history.corrections.get(number)
                if not made or made[-1].seq != receipt["correction"]:
                    raise ValueError(f"Not undone: reading {number} has been changed since.")
                corrections.undo(self.core, number)
                self.core.keep_receipt(key, receipt | {"undone": True})
        return {}

    def _correct(
        self, number: int, told: Told, context: dict[str, Any], failed: bool
    ) -> dict[str, Any]:
        """Returns the receipt. A limit that was left blank loses its reading."""
        if (old := self.history.find(number)).status not in ("done", "failed"):
            raise ValueError(f"Not recorded: that reading is {old.status}.")
        given: dict[str, Any] = {"failed": old.note or NOTE} if failed else told._asdict()
        given["readings"] = dict.fromkeys(self.core.definition.told_limits) | told.readings
        self.study.correct(number, **given, context=context)
        return {"record": number, "correction": self.history.corrections[number][-1].seq}

    def _doubt(self, slip: Slip, query: Observation, told: Told) -> str:
        numbers = told.readings or not slip.vote
        wild = readings.doubt(self.core, query, told.result, told.readings) if numbers else ""
        return f"{wild} {slip.unread(told)}".strip()

    def _pending(self, query: Observation, moved: bool, answer: Answer) -> Observation:
        """The query, or a copy if someone else has settled it or its context has `moved`.

        With `max_step` the last record is where the machine stands, so an answer must be the last.
        """
        record = self.history.records[query.id]
        overtaken = self.core.definition.max_step and query.id != self.history.next_id - 1
        if self.history.awaits(record):
            if answer.action == "skip" or not (moved or overtaken or query.voter != record.voter):
                return query
            self.study.retract(query)
        return self.core.ask_again(query, self.run)

    def _settle(self, query: Observation, answer: Answer, told: Told | None) -> dict[str, Any]:
        """Returns the receipt."""
        if told is None:
            self.study.retract(query)
        elif answer.failed:
            self.study.fail(query, NOTE, readings=told.readings)
        else:
            self.study.tell(query, **told._asdict(), voter=answer.name, shown=answer.shown)
        return {"record": query.id}

    def _which_context(self, query: Observation) -> dict[str, Any]:
        asked, present = (
            contexts.spelled(self.core, p) for p in (query.params, self.dispatcher.context())
        )
        return {
            "text": "The context has changed since this was asked. Which one does it belong to?",
            "replies": [
                [f"Now: {present}", {"under": "present"}],
                [f"Before: {asked}", {"under": "asked"}],
            ],
        }


def _fails(slip: Slip, record: Observation, answer: Answer) -> bool:
    """Whether it says that there is no result. A corrected failure stays one until it has one."""
    if answer.action != "correct":
        return answer.action == "fail"
    return answer.failed or (record.status == "failed" and slip.lacks_result(answer.entries))


def _within(query: Observation, context: dict[str, Any]) -> Observation:
    """The same settings in another context."""
    moved = deepcopy(query)
    for point in moved.points:
        point.update(context)
    return moved
