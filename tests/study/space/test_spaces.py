import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kpm
from kpm.space.space import Space
from tests.study.helpers import play

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
sizes = st.floats(1e-9, 1e9)
TEAS = pd.DataFrame(
    {"strength": [1, 2, 3, 3], "leaf": ["green", "black", "black", "black"]},
    index=["sencha", "ceylon", "assam", "kenya"],
)


@st.composite
def numeric(draw):
    low, steps = draw(sizes), draw(st.integers(1, 1000))
    high, log = low * draw(st.floats(1.001, 1e6)), draw(st.booleans())
    step = draw(st.sampled_from([None, (high - low) / steps, (high - low) / (steps + 0.5)]))
    return kpm.Real(low, high, log, step) if log else kpm.Real(-high, -low, step=step)


@quick
@given(numeric(), st.floats(-1, 2))
def test_any_code_gives_a_possible_value_that_survives_storage(real, code):
    space = Space.restore(json.loads(json.dumps(Space({"x": real}).describe())))
    (point,) = space.decode(space.snap(np.array([[code]]), {}), {})
    assert real.low <= point["x"] <= real.high
    if real.step:
        steps = (point["x"] - real.low) / real.step
        assert steps == pytest.approx(round(steps), abs=1e-6)
    again = space.decode(space.encode([space.check(point)]), {})[0]
    assert again["x"] == pytest.approx(point["x"], rel=1e-9, abs=1e-11 * real._span)


@pytest.mark.parametrize(
    ("parameter", "values"),
    [
        (kpm.Real(0, 0.3, step=0.1), [0.0, 0.1, 0.2, 0.3]),
        (kpm.Real(-0.2, 0.25, step=0.2), [-0.2, 0.0, 0.2]),
        (kpm.Real(1, 4, log=True, step=1), [1.0, 2.0, 3.0, 4.0]),
        (kpm.Integer(-1, 2), [-1, 0, 1, 2]),
        (kpm.Choice([False, 2, 2.5, "3"]), [False, 2, 2.5, "3"]),
        (kpm.Items(TEAS), list(TEAS.index)),
        (kpm.Items(TEAS[[]]), list(TEAS.index)),
    ],
)
def test_every_value_is_equally_likely_and_reads_as_typed(parameter, values):
    quantiles = (np.arange(12) + 0.5) / 12
    drawn = parameter._decode(parameter._snap(parameter._draw(quantiles)))
    assert repr(drawn) == repr([value for value in values for _ in range(12 // len(values))])


def test_a_mixed_space_is_optimised_from_values_and_the_reals_slopes():
    def measure(query):
        rate, dose, layers, kind = query.params.values()
        assert 1e-5 <= rate <= 1 and dose in np.arange(9) / 4 and layers in range(1, 6)
        assert type(layers) is int
        miss = math.log10(rate) + 3
        value = -(miss**2) - 4 * (dose - 1.25) ** 2 - (layers - 4) ** 2 + 3 * (kind == "b")
        return value, {"rate": -2 * miss / (rate * math.log(10)), "dose": -8 * (dose - 1.25)}

    space = {
        "rate": kpm.Real(1e-5, 1, log=True),
        "dose": kpm.Real(0, 2, step=0.25),
        "layers": kpm.Integer(1, 5),
        "kind": kpm.Choice(["a", "b", "c"]),
    }
    study = kpm.Study(space, kpm.Gradient(with_value=True), goal="best", seed=0)
    play(study, 25, measure)
    assert measure(study.best())[0] > 1.5  # of 3, which needs "b", and layers within one of 4


def differences(study, point, name, h):
    low, middle, high = study.predict([{**point, name: point[name] + d} for d in (-h, 0, h)]).mean
    return (high - low) / (2 * h), (high - 2 * middle + low) / h**2


@pytest.mark.parametrize("maximize", [True, False])
def test_slopes_are_in_the_users_units(maximize):
    space = {"x": (0, 1), "y": (0, 5000)}
    study = kpm.Study(space, kpm.Gradient(with_value=True, noise=0), maximize=maximize)
    for x, y in np.random.default_rng(0).random((6, 2)) * [1, 5000]:
        study.add({"x": x, "y": y}, (3 * x + 0.002 * y, [3, 0.002]))
    for point in [study.observations[0].params, {"x": 0.5, "y": 2500}]:
        slopes = [differences(study, point, n, high / 1e4)[0] for n, (_, high) in space.items()]
        assert slopes == pytest.approx([3, 0.002], rel=0.03)
    assert study.predict({"x": 0.5, "y": 2500}).mean == pytest.approx([6.5], rel=0.01)


def test_the_chain_rule_holds_for_curvature_on_a_log_scale():
    kind = kpm.Hessian(with_value=True, with_gradient=True, noise=0)
    study = kpm.Study({"r": kpm.Real(0.1, 1000, log=True)}, kind)
    for r in (0.5, 30, 400):
        study.add({"r": r}, (r**0.3, [0.3 * r**-0.7], [[-0.21 * r**-1.7]]))
    expected = 0.3 * 30**-0.7, -0.21 * 30**-1.7
    assert differences(study, {"r": 30}, "r", 0.03) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("kind", [kpm.Value(), kpm.Gradient(with_value=True), kpm.Duel()])
def test_units_do_not_change_the_queries(kind):
    def queries(widths, gain):
        def height(point):
            return -gain * np.sum((np.array([*point.values()]) / widths - 0.4) ** 2)

        def measure(query):
            if query.other:
                return "a" if height(query.params) > height(query.other) else "b"
            slopes = -2 * gain * (np.array([*query.params.values()]) / widths - 0.4) / widths
            return (
                (height(query.params), slopes) if kind.name == "gradient" else height(query.params)
            )

        study = kpm.Study({n: (-w, w) for n, w in zip("xy", widths, strict=True)}, kind, seed=0)
        return np.array([[*q.params.values()] for q in play(study, 6, measure)]) / widths

    np.testing.assert_allclose(queries([30, 0.006], 1), queries([1, 1e6], 1e-6), atol=1e-3)


def test_a_result_informs_the_place_where_it_was_measured():
    study = kpm.Study({"x": (100, 200)}, kpm.Value(noise=0.01))
    study.add({"x": 100}, 0)
    study.add({"x": 200}, 1)
    before = study.predict({"x": 150}).std
    study.add({"x": 150}, 0.7)
    assert study.predict({"x": 150}).std < min(before / 3, 0.011)


def test_exact_values_of_an_integer_are_not_asked_twice_while_others_are_unknown():
    study = kpm.Study({"n": kpm.Integer(0, 3)}, kpm.Value(noise=0), seed=0)
    asked = [q.params["n"] for q in play(study, 6, lambda q: -abs(q.params["n"] - 2))]
    assert sorted(asked[:4]) == [0, 1, 2, 3]
    assert asked[4:] == [2, 2]


@pytest.mark.parametrize("table", [TEAS[:3], TEAS[2:]])
def test_an_item_never_duels_itself(table):
    study = kpm.Study(kpm.Items(table), kpm.Duel(), seed=0)
    queries = play(study, 10, lambda q: "a" if q.params["item"] < q.other["item"] else "b")
    assert all(query.params != query.other for query in queries + study.ask(4))
    assert study.best().params == {"item": "assam"}


def test_contexts_are_given_and_move_the_optimum():
    space = {"x": (0, 1), "t": kpm.Context((10, 30)), "rig": kpm.Context(kpm.Choice(["p", "q"]))}
    study, rng = kpm.Study(space, kpm.Gradient(), seed=0), np.random.default_rng(0)
    for t in rng.uniform(8, 32, 24):
        context = {"t": t, "rig": "pq"[rng.integers(2)]}
        query = study.ask(context=context)
        assert context.items() <= query.params.items()
        study.tell(query, [t / 40 - query.params["x"]])
    for t in (12, 28):
        best = study.best(context=pd.Series({"t": t, "rig": "p"}))
        assert best.params == {"x": pytest.approx(t / 40, abs=0.08), "t": t, "rig": "p"}
    with pytest.raises(ValueError, match="context 't' is missing"):
        study.ask()


def test_a_space_at_the_limit_can_be_asked():
    study = kpm.Study({f"x{i}": (0, 1) for i in range(2000)}, kpm.Value(), seed=0)
    assert len(study.ask().params) == 2000


def test_numbers_in_a_column_of_objects_are_features_not_categories():
    table = pd.DataFrame({"p": [1.0, "green"], "q": [2.0, "green"], "r": [5.0, "black"]}).T
    codes = Space(kpm.Items(table)).encode([{"item": name} for name in "pqr"])
    assert codes.tolist() == [[0, 0, 1], [0.25, 0, 1], [1, 1, 0]]


def test_an_integers_bounds_are_integers():
    layers = kpm.Integer(1.0, np.int64(3))
    assert [*range(layers.low, layers.high + 1)] == [1, 2, 3]
