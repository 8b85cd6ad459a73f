"""Random studies of all features keep the promises of the public interface, whatever happens.

KPM_STUDIES=1000 runs that many and reports every distinct failure. Their seeds count up from
KPM_SEED, so KPM_SEED=17 KPM_STUDIES=1 runs the one of that seed again.
"""

import math
import os
import shutil
import traceback
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

import kpm
from tests.study import plans
from tests.study.plans import FINITE, PARAMETERS, START, VOTES

STUDIES = int(os.environ.get("KPM_STUDIES", 8))
SEED = int(os.environ.get("KPM_SEED", 0))
SLACK = 1e-6


class Trial:
    """A study, and what its user knows: the bounds, and where the machine stands if that is clear.

    Each of `plans.EVENTS` is a method.
    """

    def __init__(self, plan, study, folder):
        self.plan, self.study, self.folder = plan, study, folder
        self.rng, self.time = np.random.default_rng(plan.seed), 0
        self.space = {name: PARAMETERS[name] for name in plan.parameters}
        self.home = {name: START[name] for name in plan.parameters}
        self.places = [self.home] if plan.start else []
        self.changes = []

    def one_of(self, options):
        return options[self.rng.integers(len(options))]

    def context(self):
        self.time += 1
        now = {"room": self.rng.uniform(10, 30), "shift": self.one_of(["day", "night"])}
        return {name: now.get(name, self.time) for name in self.plan.contexts}

    def voter(self):
        return self.one_of(["ann", "ann", "bo", "Zoë", None]) if self.plan.voters else None

    def outcome(self, kind, points):
        told = {"readings": plans.readings(self.plan, points)}
        if kind in VOTES and self.plan.voters:
            told["shown"] = self.rng.permutation(len(points)).tolist()
        if kind not in (*VOTES, "silent") and self.plan.noise == "told":
            told["noise"] = plans.NOISE
        return plans.measure(self.plan, kind, points, self.rng), told

    def check_allowed(self, params):
        for name, parameter in self.space.items():
            if isinstance(parameter, kpm.Choice):
                assert params[name] in parameter.options, "a setting is no option"
            else:
                assert parameter.low <= params[name] <= parameter.high, "a setting is out of bounds"
                if parameter.step:
                    assert params[name] % parameter.step == 0, "a setting is between two steps"
        assert self.plan.is_feasible(params), "a setting is infeasible"

    def check_query(self, query):
        for point in query.points:
            self.check_allowed(point)
            for name, step in self.plan.steps.items():
                for place in self.places:
                    moved = abs(point[name] - place[name])
                    moved = min(moved, 360 - moved) if name == "angle" else moved
                    assert moved <= step * (1 + SLACK), "a query exceeds max_step"
        self.places = query.points

    def ask(self):
        context = self.context()
        self.check_query(query := self.study.ask(context=context, voter=self.voter()))
        assert context.items() <= query.params.items(), "a query has another context"
        return query

    def answer(self, query):
        result, told = self.outcome(query.feedback, query.points)
        self.study.tell(query, result, **told)

    def tell(self):
        self.answer(self.ask())

    def batch(self):
        queries = self.study.ask(3, context=self.context())
        for query in queries:
            self.check_query(query)
        for query in queries if self.plan.steps else reversed(queries):
            self.answer(query)

    def fail(self):
        query = self.ask()
        self.study.fail(query, "no beam", readings=plans.readings(self.plan, query.points))

    def add(self):
        old = self.one_of(self.study.history)
        high = {name: self.space[name].high for name in self.plan.steps}
        if any(point[name] > high[name] for point in old.points for name in high):
            return  # from beyond the new bounds, the next step is rightly refused
        result, told = self.outcome(old.feedback, old.points)
        self.study.add(old.points, result, feedback=old.feedback, voter=self.voter(), **told)
        self.places = old.points if len(old.points) == 1 else []

    def correct(self):
        if before := self.study.observations:
            old = self.one_of(before)
            for _ in range(2):
                result, told = self.outcome(old.feedback, old.points)
                self.study.correct(old.id, result, **told)
            assert len(self.study.observations) == len(before), "a correction counts twice"

    def retract(self):
        self.study.retract(self.one_of([o for o in self.study.history if o.status != "retracted"]))

    def drop(self):
        self.study.retract(self.ask())
        self.places = []

    def move(self):
        self.study.set_position(self.home)
        self.places = [self.home]

    def change(self, method, *arguments):
        getattr(self.study, method)(*arguments)
        self.changes.append((method, arguments))

    def bounds(self):
        """Widen one end and narrow the other, but keep the machine and its start inside."""
        for name in [name for name in ("plain", "wide", "whole") if name in self.space][:1]:
            old = self.space[name]
            seen = [each.params for each in self.study.history[-1:]]
            high = max(place[name] for place in (self.home, *self.places, *seen))
            self.space[name] = new = type(old)(old.low - 1, max(high, old.high * 3 / 4))
            self.change("set_bounds", {name: (new.low, new.high)})

    def parameter(self):
        self.change("add_parameter", "extra", (0, 5), 1)
        self.space["extra"] = kpm.Real(0, 5)
        self.home = self.home | {"extra": 1.0}

    def reopen(self):
        """A copy of the file has the same history, and asks the same query."""
        file, context = self.folder / "study.db", self.context()
        twin = kpm.Study.load(shutil.copy(file, self.folder / "twin.db"), **self.plan.code())
        assert twin.history == self.study.history, "a reopened study has another history"
        self.check_query(query := self.study.ask(context=context))
        assert twin.ask(context=context) == query, "a reopened study asks another query"
        self.study = kpm.Study.load(file, **self.plan.code())
        self.answer(query)

    def table(self):
        file, copy = self.folder / self.one_of(["all.csv", "all.xlsx"]), self.plan.study()
        for method, arguments in self.changes:
            getattr(copy, method)(*arguments)
        self.study.export_table(file)
        copy.import_table(file)
        assert content(copy) == content(self.study), "an export imports as other results"
        assert not self.study.import_table(file).done, "a study does not know its own export"

    def judge(self):
        """The study's answers are finite, and agree with one another."""
        if not (results := [o for o in self.study.observations if o.feedback != "silent"]):
            return
        context, voter = self.context(), self.one_of(results).voter
        best = self.study.best(context=context, voter=voter)
        self.check_allowed(best.params)
        assert math.isfinite(best.mean + best.std + best.regret), "best is not finite"
        assert min(best.std, best.regret) >= 0, "best has a negative doubt"
        a, b = best.params | context, self.one_of(results).params | context
        predicted = self.study.predict([a, b], voter=voter)
        assert np.isfinite([predicted.mean, predicted.std]).all(), "predict is not finite"
        lead, back = (self.study.compare(*pair, voter=voter) for pair in ((a, b), (b, a)))
        assert math.isfinite(lead.mean + lead.std + lead.probability), "compare is not finite"
        near = 0.1 * (lead.std + predicted.std.sum()) + SLACK
        assert abs(lead.mean + back.mean) <= near, "compare depends on the order"
        gain = -lead.mean if self.plan.minimise else lead.mean
        if abs(gain) > 0.5 * lead.std + SLACK:
            assert (gain > 0) == (lead.probability > 0.5), "compare contradicts itself"
        difference = predicted.mean[0] - predicted.mean[1]
        assert abs(difference - lead.mean) <= near, "compare contradicts predict"
        if not best.relative:
            assert abs(predicted.mean[0] - best.mean) <= near, "best contradicts predict"
        if set(self.space) <= set(FINITE):
            self.check_ranking(self.study.ranking(context=context, voter=voter))

    def check_ranking(self, ranking):
        assert np.isfinite(ranking.to_numpy(float)).all(), "ranking is not finite"
        means = ranking["mean"] if self.plan.minimise else -ranking["mean"]
        assert means.is_monotonic_increasing, "ranking is out of order"
        assert ranking.empty or ranking.p_best.sum() == pytest.approx(1, abs=0.01), "p_best is off"


def content(study):
    """What a table holds of the results that count, and of the failures."""
    names = "feedback", "points", "result", "noise", "voter", "shown", "readings", "note"
    records = study.observations + [each for each in study.history if each.status == "failed"]
    return [[getattr(record, name) for name in names] for record in records]


def run(plan, folder):
    """Whether the study could be made. One that cannot is refused by a message of kpm's own."""
    try:
        study = plan.study(folder / "study.db")
    except ValueError as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        if Path(kpm.__file__).parent in Path(last.filename).parents and "raise" in last.line:
            return False
        raise
    trial = Trial(plan, study, folder)
    triples = min(kind.points for kind in study._core.definition.feedback) > 2
    if plan.parameters == ["option"] and "function" in plan.constraints and triples:
        with pytest.raises(ValueError, match="only 2 settings are allowed"):
            trial.ask()  # a function is first called here, since it may need the context
        return False
    for event in ("tell", "tell", "tell", *plan.events, "tell", "judge"):
        getattr(trial, event)()
    return True


def place(error):
    """Failures that end on the same line of kpm or of this test are the same."""
    ours = Path(kpm.__file__).parent, Path(__file__).parent
    frames = traceback.extract_tb(error.__traceback__)
    last = [f for f in frames if any(Path(f.filename).is_relative_to(each) for each in ours)][-1]
    return f"{type(error).__name__} at {last.filename}:{last.lineno}"


def test_random_studies_keep_the_promises():
    made, failures = [], {}
    for number in range(SEED, SEED + STUDIES):
        plan = plans.drawn(number)
        with TemporaryDirectory() as folder:
            try:
                made.append(run(plan, Path(folder)))
            except Exception as error:
                trace = "".join(traceback.format_exception(error, limit=-6))
                failures.setdefault(place(error), []).append(f"seed {number}: {plan}\n{trace}")
    found = [f"{len(same)} x {where}\n{same[0]}" for where, same in failures.items()]
    if found:
        pytest.fail("\n".join([f"{len(made)} of {STUDIES} studies passed.", *found]), pytrace=False)
    assert made.count(True) >= len(made) // 2, "most studies were refused, so little was tested"
