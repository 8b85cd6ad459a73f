"""Random studies as plain data, and the simulated world that answers their queries."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from gpytorch.kernels import MaternKernel, RBFKernel, ScaleKernel
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

import kpm

TEAS = pd.DataFrame({"smoke": [0, 1, 9, 0, 2], "leaf": list("gbbwg")}, index=list("vwxyz"))
PARAMETERS = {
    "plain": kpm.Real(0, 1),
    "wide": kpm.Real(-300, 500),
    "log": kpm.Real(1e-3, 10, log=True),
    "stepped": kpm.Real(0, 2, step=0.25),
    "angle": kpm.Real(0, 360, periodic=True),
    "held": kpm.Real(7, 7),
    "whole": kpm.Integer(0, 20),
    "option": kpm.Choice(["red", "green", "blue"]),
    "tea": kpm.Items(TEAS),
}
CONTEXTS = {
    "room": kpm.Context((10, 30)),
    "shift": kpm.Context(kpm.Choice(["day", "night"])),
    "time": kpm.Clock(),
}
START = {
    "plain": 0.2, "wide": -100.0, "log": 0.1, "stepped": 0.5, "angle": 20.0, "held": 7.0,
    "whole": 4, "option": "red", "tea": "v",
}  # fmt: skip
STEPS = {"plain": 0.1, "wide": 150, "log": 2, "stepped": 0.5, "angle": 40, "whole": 3, "extra": 1}
"""The `max_step` of each parameter that can have one. A study may gain the parameter "extra"."""

REALS = "plain", "wide", "log", "stepped", "angle", "held", "extra"
MOVABLE = "plain", "wide"
NOISE = 0.02
FINITE = "stepped", "held", "whole", "option", "tea"
UNITS = {
    "plain": lambda x: x,
    "wide": lambda x: (x + 300) / 800,
    "log": lambda x: (math.log10(max(x, 1e-9)) + 3) / 4,
    "stepped": lambda x: x / 2,
    "angle": lambda x: (1 - math.cos(math.radians(x))) / 2,
    "held": lambda x: x / 14,
    "whole": lambda x: x / 20,
    "option": {"red": 0.1, "green": 0.6, "blue": 1}.get,
    "tea": lambda name: TEAS.smoke[name] / 9,
    "extra": lambda x: x / 5,
}
"""Where each chosen parameter lies between 0 and 1, for the simulated world."""

KINDS = {
    "value": lambda plan, **common: kpm.Value(**common),
    "gradient": lambda plan, **common: kpm.Gradient(**common),
    "both": lambda plan, **common: kpm.Gradient(with_value=True, **common),
    "partial": lambda plan, **common: kpm.Gradient(plan.reals[:1], cost=0.5, **common),
    "hessian": lambda plan, **common: kpm.Hessian(with_gradient=True, cost=3, **common),
    "probe": lambda plan, **common: kpm.Value(invasive=True, **common),
    "screen": lambda plan, **common: kpm.Screen(plan.offsets(5), **common),
    "camera": lambda plan, **common: kpm.Screen(plan.pixels(), **common),
    "outputs": lambda plan, **common: kpm.Outputs(["height", "load"], **common),
    "jacobian": lambda plan, **common: kpm.Outputs(["height"], with_gradient=True, **common),
    "silent": lambda plan, name, noise: kpm.Silent(name=name),
    "duel": lambda plan, name, noise: kpm.Duel(name=name),
    "squares": lambda plan, name, noise: kpm.Duel(
        likelihood="least-squares", reward="first", allow_self=True, name=name
    ),
    "pick": lambda plan, name, noise: kpm.Pick(3, name=name),
    "rank": lambda plan, name, noise: kpm.Rank(3, name=name),
}
VOTES = "duel", "squares", "pick", "rank"
POLICIES = {
    "ucb": kpm.UCB(),
    "paper": kpm.IDS(gap="confidence", information="full"),
    "relaxed": kpm.IDS(gap="relaxed", deterministic=True),
}
KERNELS = {"matern": MaternKernel, "rbf": RBFKernel}
EVENTS = (
    "tell", "batch", "fail", "add", "correct", "retract", "drop", "move", "bounds", "parameter",
    "reopen", "table", "judge",
)  # fmt: skip


@dataclass(frozen=True)
class Plan:
    """A study and what happens to it. Its `repr` is the code that makes it again."""

    parameters: list[str]
    kinds: list[str]
    events: list[str]
    seed: int = 0
    contexts: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    goal: str = "cumulative"
    minimise: bool = False
    policy: str | None = None
    kernel: str | None = None
    fixed: bool = False
    stencil: bool = False
    max_step: bool = False
    start: bool = False
    prior: str | None = None
    voters: bool = False
    noise: str | None = None

    @property
    def reals(self):
        return [name for name in self.parameters if name in REALS]

    @property
    def steps(self):
        return {name: STEPS[name] for name in self.parameters if self.max_step and name in STEPS}

    def offsets(self, count):
        """A line along the parameters that can have offsets."""
        sizes = [STEPS[name] if name in MOVABLE else 0 for name in self.reals]
        return np.linspace(-1, 1, count)[:, None] * np.array(sizes, float)

    def pixels(self):
        """An image whose rows move the first real parameter, and whose columns move the others."""
        line, first = self.offsets(4), np.arange(len(self.reals)) == 0
        return line[:, None] * first + line[None, :] * ~first

    def linear(self):
        """A sum that holds at the start, and leaves out about a third of the space."""
        summed = [name for name in self.parameters if name in ("plain", "stepped", "whole")]
        weights = {name: 1 / PARAMETERS[name].high for name in summed}
        return kpm.Linear(weights, upper=0.65 * len(weights)) if weights else None

    def allows(self, params):
        """The feasibility function."""
        return UNITS[self.parameters[0]](params[self.parameters[0]]) < 0.85

    def is_feasible(self, params):
        if "linear" in self.constraints and (linear := self.linear()):
            total = sum(weight * params[name] for name, weight in linear.coefficients.items())
            if total > linear.upper + 1e-6:
                return False
        return "function" not in self.constraints or self.allows(params)

    def objective(self, params):
        return -worth(params) if self.minimise else worth(params)

    def simulation(self, params):
        return {"right": 1, "wrong": -1}[self.prior] * self.objective(params)

    def code(self):
        """What is given again when the study is reopened."""
        return {
            "kernel": self.kernel and ScaleKernel(KERNELS[self.kernel]()),
            "prior": self.prior and self.simulation,
            "constraints": [self.allows] if "function" in self.constraints else [],
        }

    def study(self, storage=None):
        noise = {"exact": 0, "declared": NOISE}.get(self.noise)
        known = {
            "linear": self.linear(),
            "limit": kpm.Limit("limit", high=0.6, noise=noise),
            "safe": kpm.Limit("safe", high=0.7, safe=True),
            "sloped": kpm.Limit("sloped", low=-1, high=0.8, with_gradient=True),
        }
        code, objective = self.code(), "height" if {"outputs", "jacobian"} & {*self.kinds} else None
        return kpm.Study(
            {name: (PARAMETERS | CONTEXTS)[name] for name in (*self.parameters, *self.contexts)},
            [KINDS[name](self, name=name, noise=noise) for name in self.kinds],
            objective=kpm.Stencil(self.offsets(2) / 4) if self.stencil else objective,
            maximize=not self.minimise,
            goal=self.goal,
            downtime=0 if self.minimise else None,
            policy=POLICIES.get(self.policy),
            kernel=code["kernel"],
            fit=not self.fixed,
            seed=self.seed,
            storage=storage,
            constraints=[*filter(None, map(known.get, self.constraints)), *code["constraints"]],
            max_step=self.steps,
            start={name: START[name] for name in self.parameters} if self.start else None,
            prior=code["prior"],
        )


def worth(params):
    """A hill, whose top moves with the contexts."""
    top = 0.55 + params.get("room", 20) / 200 + params.get("time", 0) / 500
    top -= 0.1 if params.get("shift") == "night" else 0
    return math.exp(-3 * sum((UNITS[n](x) - top) ** 2 for n, x in params.items() if n in UNITS))


def load(params):
    """What every limit reads. It is low at the start."""
    return float(np.mean([UNITS[name](x) for name, x in params.items() if name in UNITS]))


def gradient(function, params):
    """By central differences, along each real parameter."""
    slopes = []
    for name in (name for name in params if name in REALS):
        step = 1e-4 * (params[name] if name == "log" else STEPS.get(name, 1))
        above, below = (function(params | {name: params[name] + h}) for h in (step, -step))
        slopes.append((above - below) / (2 * step))
    return np.array(slopes)


def measure(plan, kind, points, rng):
    """The result of this kind of feedback at these settings."""
    params, f = points[0], plan.objective
    noise = 0 if plan.noise == "exact" else NOISE
    if kind in VOTES:
        order = np.argsort([-worth(each) + rng.normal(0, noise) for each in points]).tolist()
        answers = {"pick": order[0], "rank": order[: rng.integers(1, 4)]}
        return "tie" if rng.random() < 0.1 else answers.get(kind, "ab"[order[0] % 2])
    if kind in ("screen", "camera"):
        offsets = plan.offsets(5) if kind == "screen" else plan.pixels()

        def pixel(offset):
            return f(params | {n: params[n] + x for n, x in zip(plan.reals, offset, strict=True)})

        return np.apply_along_axis(pixel, -1, offsets) + rng.normal(0, noise, offsets.shape[:-1])
    value = f(params) + rng.normal(0, noise)
    slopes = gradient(f, params) * rng.normal(1, noise)
    if kind == "hessian":
        curvature = gradient(lambda at: gradient(f, at), params)
        return slopes, (curvature + curvature.T) / 2
    others = {"gradient": slopes, "both": (value, slopes), "partial": slopes[:1], "silent": None}
    others |= {"outputs": [value, load(params)], "jacobian": ([value], [slopes])}
    return others.get(kind, value)


def readings(plan, points):
    """Those of the limits at these settings."""
    told = {}
    for name in {"limit", "safe", "sloped"}.intersection(plan.constraints):
        each = [(load(p), gradient(load, p)) if name == "sloped" else load(p) for p in points]
        told[name] = each if len(points) > 1 else each[0]
    return dict(sorted(told.items())) or None


def _some(names, least, most):
    return st.lists(st.sampled_from(list(names)), min_size=least, max_size=most, unique=True)


def _rarely(*options, otherwise=None):
    return st.sampled_from([otherwise] * 3 * len(options) + list(options))


@st.composite
def plans(draw):
    """Most of these can be made. The rest must be refused with a reason."""
    parameters = draw(_some(PARAMETERS, 1, 3).filter(lambda names: names != ["held"]))
    has_reals = any(name in REALS for name in parameters)
    movable = any(name in MOVABLE for name in parameters)
    kinds = ["value", "probe", "silent", *VOTES]
    kinds += ["gradient", "both", "partial", "hessian"] if has_reals else []
    kinds += ["screen", "camera"] if movable else []
    kinds = draw(_some(kinds, 1, 3).filter(lambda names: names != ["silent"]))
    if draw(_rarely(True)) and movable:  # a beam is followed only in a study such as this
        parameters, kinds = list(MOVABLE), ["value", "camera"]
    elif draw(_rarely(True)):  # and only these can stand beside outputs
        kinds = [draw(st.sampled_from(["outputs", *["jacobian"] * has_reals]))]
        kinds += draw(_some(["value", "probe", "silent"], 0, 2))
    constraints = ["linear", "function", "limit", "safe", *(["sloped"] if has_reals else [])]
    constraints = draw(_some(constraints, 0, 2))
    contexts = tuple(draw(_some(CONTEXTS, 1, 2))) if draw(_rarely(True)) else ()
    smooth = not contexts and {"plain", "wide", "log", "angle"}.intersection(parameters)
    goal = draw(st.sampled_from(["cumulative", "best", *(["local"] if smooth else [])]))
    flag = _rarely(True, otherwise=False)
    return Plan(
        parameters,
        kinds,
        draw(st.permutations(EVENTS)),
        seed=draw(st.sampled_from(range(1000))),
        contexts=contexts,
        constraints=tuple(constraints),
        goal=goal,
        minimise=draw(st.booleans()),
        policy=draw(_rarely(*POLICIES)),
        kernel=draw(_rarely(*KERNELS)),
        fixed=draw(flag),
        stencil=movable and draw(flag),
        max_step=draw(st.booleans()),
        start="safe" in constraints or draw(st.booleans()),
        prior=draw(_rarely("right", "wrong")),
        voters=draw(st.booleans()),
        noise=draw(st.sampled_from([None, "exact", "declared", "told"])),
    )


def drawn(number):
    """The plan of this seed. Within one run, hypothesis would mostly vary its earlier examples."""
    found = []

    @seed(number)
    @settings(
        max_examples=2,  # the first is always the simplest
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(plans())
    def draw(plan):
        found.append(plan)

    draw()
    return found[-1]
