"""One step of the ensemble: score its members on the new results, then refit those that are due."""

from __future__ import annotations

import numpy as np

from kpm.space.parameters import Array
from kpm.surrogates.dataset import Dataset
from kpm.surrogates.ensemble import broad, descent, local, outliers, recipes, weighing
from kpm.surrogates.ensemble.descent import SURE, Standing
from kpm.surrogates.ensemble.member import Member
from kpm.surrogates.ensemble.recipes import CHAMPION, LOCAL, PLAIN, WARPED
from kpm.surrogates.fit import Fit, descends, front, local_lead
from kpm.surrogates.spec import ModelSpec
from kpm.surrogates.state import MemberState, State

ENSEMBLE_ROWS = 1200
"""With more rows than this, the plain model is the only one of the whole space."""

CLOSE = 4.0
"""Within this many nats of each other, the local model and the best other are both kept up."""

NAP, SLEEP = 1.3, 1.5
"""One that is further behind waits until the results have grown so, and any third one longer."""

PATIENCE = 3
"""Where one result tells the slope, a descent goes on until noise has swamped so many steps."""


class Update:
    """Takes `state` to the results in `data`. The `last` fit only saves making modules anew."""

    def __init__(self, spec: ModelSpec, data: Dataset, state: State, last: Fit | None) -> None:
        self.spec, self.data, self.old, self.spent = spec, data, state, state.spent
        self.names = [name for name in recipes.names(spec, data) if self._is_possible(name)]
        kept = (*self.names, CHAMPION)
        self.states = {name: each for name, each in state.members.items() if name in kept}
        self.members: dict[str, Member] = {}
        self.reference: Member | None = None
        self.ahead = state.answer != CHAMPION  # whether the local model's centre beats the champion
        # With slopes of a heavy range and no value to warp by, no model of the whole space is good.
        rough = spec.dampable and spec.reads_slopes and WARPED in self.states and not spec.mixed
        self.eager = spec.descends or (rough and data.exact is not False)
        self._last = last if last and last.state == state else None

    def _is_possible(self, name: str) -> bool:
        data = self.data
        if name in (PLAIN, LOCAL):
            return True
        if name == recipes.INFORMED:
            return data.rows <= ENSEMBLE_ROWS
        if data.rows > ENSEMBLE_ROWS or data.informative < 4:
            return False
        if name != WARPED:
            return True
        valued = (not np.isnan(data.values[f.results]).any() for f in data.fields if f.has_units)
        possible = self.spec.dampable or all(valued)
        return possible and (name in self.old.members or bool(broad.warps(self.spec, data)))

    def run(self) -> Fit:
        if self.names == [LOCAL]:
            self._only_descend()
            return self._fit(LOCAL)
        for name in (name for name in (PLAIN, recipes.INFORMED) if name in self.names):
            self.states.setdefault(name, MemberState())
        leader, close = front(self.states), -CLOSE / 3 < local_lead(self.states) < CLOSE
        descending = descends(self.old)
        if descending and self.states[LOCAL].patience == PATIENCE:
            close = False
        if not descending or close or self._has_grown(leader, SLEEP):
            self._weigh_broad(leader, not descending)
        if LOCAL in self.names and self.data.fields and self.states[leader].scaling[1]:
            self._descend(leader, descending, close)
        return self._fit(self._answer())

    def _fit(self, answer: str) -> Fit:
        for name, member in self.members.items():
            member.state = self.states[name] = member.settled()
        return Fit(self.spec, self.data, self._state(answer), self.members)

    def _state(self, answer: str) -> State:
        return State(self.old.epoch, self.states, self.data.told, self.spent, answer)

    def _has_grown(self, name: str, factor: float) -> bool:
        return name not in self.states or self.data.told >= factor * self.states[name].seen

    def _keep(self, member: Member, **changes: object) -> None:
        member.state = self.states[member.name] = member.state._replace(**changes)  # type: ignore[arg-type]
        self.members[member.name] = member

    def _member(self, name: str) -> Member:
        """As it stands, on all the results."""
        if name not in self.members:
            own = self._last.modules(name) if self._last else None
            self.members[name] = Member(self.spec, self.data, name, self.states[name], own)
        return self.members[name]

    def _weigh_broad(self, leader: str, rivals: bool) -> None:
        """Each predicts the new results under the hyperparameters that it had before them."""
        self.reference = self._awakened(leader)
        others = [name for name in self.names if rivals and name not in (leader, LOCAL)]
        for member in (
            self.reference,
            *(self._awakened(n) for n in others if self._has_grown(n, SLEEP)),
        ):
            results, score = weighing.unseen(member), self.reference.state.score
            if member is not self.reference:
                score += weighing.lead(member, self.reference, results)
            surprise = weighing.surprise(member.state, member.score(results))
            due = member.state.fitted < self.data.informative and broad.is_due(member)
            new = broad.refitted(member) if due else member
            self._keep(new, score=score, surprise=surprise, seen=self.data.told)

    def _awakened(self, name: str) -> Member:
        """With its wild results left out. One that is new is fitted first."""
        if name not in self.states:
            plain = self.states[PLAIN]
            self.states[name] = MemberState(score=plain.score, sites=plain.sites)
        member = self._member(name)
        if not member.state.fitted:
            member = broad.refitted(member.changed(rescale=True))
        if not member.state.fitted or not self.spec.definition.fit:
            return member
        score = member.score(weighing.unseen(member))
        missed = self.data.told - member.state.seen > weighing.LATEST
        if (
            missed
            or member.state.wild
            or (score and score.surprise * score.rows > outliers.WILD / 2)
        ):
            wild, member = member.state.wild, outliers.screened(member)
            if set(wild) != set(member.state.wild) and not member.scaling.suits(member.fresh):
                member = broad.refitted(member.changed(fitted=0, parameters=None))
        return member

    def _descend(self, leader: str, descending: bool, close: bool) -> None:
        if self.spent is not None:
            self._restart(leader)
            return
        wild = self.states[leader].wild
        old = self.states.get(LOCAL, MemberState())
        if not old.window or (self.eager and self.data.exact is None and not old.exact):
            if (centre := descent.most_promising(self._member(leader), 0)) is not None:
                self._start(leader, centre)
            return
        shares = self.spec.definition.goal == "best"
        if not (descending or close or shares or self._has_grown(LOCAL, NAP)):
            return
        member = local.extended(self._member(LOCAL), wild)
        latest = [r for r in weighing.unseen(member) if r in (member.state.window or ())]
        member.state = member.state._replace(**self._judged(member, leader, latest))  # type: ignore[arg-type]
        score = member.state.score
        surprise = weighing.surprise(member.state, member.score(latest))
        centre = local.best_point(member)
        patience = max(member.state.patience - 1, 0)
        if not local.is_noisy(member) and (descending or member.state.exact):
            patience = self._patience()
        if not patience:
            since = self.states[CHAMPION].seen if CHAMPION in self.states else 0
            promising = descent.most_promising(self._member(leader), since)
            if promising is not None and member.distance(promising) > member.state.span:
                lead, doubt = descent.advantage(
                    self._member(leader), promising, centre, member.state.exact
                )
                trusted = self.spec.votes and local_lead(self.states | {LOCAL: member.state}) > 0
                if lead > SURE * doubt * (self.eager or trusted):
                    self._start(leader, promising, score)
                    self.ahead = self._standing(leader, promising).ahead
                    return
        self._keep(local.moved(member, centre, wild), surprise=surprise, patience=patience)
        self._end_if_converged(leader)

    def _judged(self, member: Member, leader: str, latest: list[int]) -> dict[str, float]:
        """What the results say of the local model, as changes of its state."""
        even = self.spec.votes and self.spec.definition.goal == "best"
        if even and (found := weighing.in_hindsight(member, self._member(leader))):
            return found
        tested = latest or (member.state.window or [])[:2]  # what counts is the neighbourhood
        if not tested or self.reference is None:
            return {}
        return {"score": self.reference.state.score + weighing.lead(member, self.reference, tested)}

    def _start(self, leader: str, centre: Array, score: float | None = None) -> None:
        patience = self._patience() if score is None else 0
        score = self.states[leader].score if score is None else score
        old = self.states.get(LOCAL, MemberState())._replace(score=score, exact=self.eager)
        self._keep(
            local.started(self.spec, self.data, centre, old, self.states[leader].wild),
            patience=patience,
            started=self.data.told,
        )
        self.spent = None
        if not self.states[LOCAL].window:
            del self.states[LOCAL], self.members[LOCAL]

    def _patience(self) -> int:
        return PATIENCE * self.eager

    def _standing(self, leader: str, point: Array) -> Standing:
        """That of a point against the champion."""
        if CHAMPION not in self.states:
            return Standing(-np.inf, 0.0, True)
        own = self._member(LOCAL) if point.tolist() == self.states[LOCAL].centre else None
        return descent.standing(point, own, self._member(CHAMPION), self._member(leader))

    def _end_if_converged(self, leader: str) -> None:
        member = self.members[LOCAL]
        deficit, doubt, self.ahead = self._standing(leader, np.array(member.state.centre))
        if descent.has_ended(member, self._member(leader), deficit - doubt):
            self.spent = self.data.told
            if self.ahead:
                self.states[CHAMPION] = member.state
                self.members.pop(CHAMPION, None)

    def _restart(self, leader: str) -> None:
        """From a point that beats the champion or, if only the answer counts, the likeliest to."""
        centre = descent.most_promising(self._member(leader), self.spent or 0)
        if centre is None:
            return
        _, doubt, self.ahead = self._standing(leader, centre)
        explored = self.data.told >= (self.spent or 0) + descent.EXPLORE
        ventured = self.eager and doubt > 0  # the others thought another basin worth its cost
        wanted = self.spec.definition.goal == "best" or ventured
        if self.ahead or (explored and wanted):
            self._start(leader, centre)

    def _answer(self) -> str:
        leader = front(self.states)
        if CHAMPION in self.states and (self.spent is not None or not self.ahead):
            return CHAMPION
        if LOCAL not in self.states:
            return leader
        # With queries of its own it is scored where the others are not. Votes judge both alike.
        shares = self.spec.definition.goal == "best" and not self.spec.votes
        if self.states[LOCAL].patience or local_lead(self.states) > -CLOSE * shares:
            return LOCAL
        if not self.eager:
            return leader
        # A descent's optimum is only given up for another that is surely better, in `_descend`.
        promising = descent.most_promising(self._member(leader), 0)
        own = self._member(LOCAL)
        elsewhere = promising is not None and own.distance(promising) > own.state.span
        return LOCAL if elsewhere else leader

    def _only_descend(self) -> None:
        """From the start, or else from the first result."""
        spec, data, state = self.spec, self.data, self.states.get(LOCAL)
        if not data.fields:
            self.states[LOCAL] = MemberState(window=[], span=1.0)
            return
        holds = spec.definition.limits.holds
        if state is None or state.centre is None or not holds(np.array([state.centre]), {})[0]:
            first = data.points[holds(data.points, {}).argmax()]
            member = local.started(spec, data, first, MemberState(exact=True), [])
            for _ in range(data.told):  # walk to the best of many results that came at once
                if ((centre := local.best_point(member)) == member.state.centre).all():
                    break
                member = local.moved(member, centre, [])
            self._keep(member)
            return
        member = local.extended(self._member(LOCAL), [])
        surprise = weighing.surprise(state, member.score(weighing.unseen(member)))
        self._keep(local.moved(member, local.best_point(member), []), surprise=surprise)
