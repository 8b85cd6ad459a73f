import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import kpm
from kpm.plot.limits import draw_limit
from kpm.plot.view import Scale, View
from kpm.study import summary
from tests.plot.studies import BOX, awkward, axes, drawn, filled, hill, texts, vote

SINGLE = ["posterior", "progress", "gap", "tradeoff", "relevance", "ranking"]


@pytest.fixture(scope="module")
def mixed():
    return awkward()


@pytest.fixture(scope="module")
def duels():
    return filled(kpm.Study(BOX, kpm.Duel(), seed=0), vote)


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("name", SINGLE)
def test_each_draws_on_the_axes_given_or_says_that_there_is_nothing(name, mixed):
    ax, draw = axes(), getattr(kpm.plot, name)
    assert draw(mixed, ax) is ax and ax.has_data()
    ax.figure.draw_without_rendering()  # which would fail on names taken for mathematics
    empty = kpm.Study({"c": kpm.Choice([1, 2]), "t": kpm.Context((0, 1))}, kpm.Value())
    assert texts(draw(empty, axes())) == ["No results yet"]


def test_every_pair_of_parameter_types_makes_a_map_with_the_best_on_it(mixed):
    best = mixed.best(context={"hour": 6}).params
    for x, y in itertools.combinations(["<script>", "$a_b$", "_mode", "hour"], 2):
        ax = kpm.plot.posterior(mixed, axes(), over=[x, y])
        assert ax.get_xscale() == ("log" if x == "<script>" else "linear")
        place = {**best, "_mode": ["$^$", 2.5, "a\x00b"].index(best["_mode"])}
        assert np.allclose(drawn(ax, "best")[0].get_xydata(), [[place[x], place[y]]])


def test_slices_are_the_studys_predictions_through_its_best(mixed, duels):
    for study, context, name in [(mixed, {"hour": 20}, "<script>"), (duels, None, "y")]:
        (ax,) = kpm.plot.slices(study, [axes()], over=name, context=context)
        at, mean = drawn(ax, "mean")[0].get_data()
        best = study.best(context=context).params
        expected = study.predict([{**best, name: x} for x in at])
        assert mean == pytest.approx(expected.mean, abs=1e-6)
        band = ax.collections[0].get_paths()[0].vertices[:, 1]
        assert band.min() == pytest.approx((expected.mean - 1.96 * expected.std).min())
        assert ("difference" in ax.get_ylabel()) == expected.relative


def test_a_map_holds_the_predictions_and_veils_what_is_not_allowed():
    space = {"x": kpm.Integer(0, 10), "y": kpm.Real(100, 300, step=100)}
    limit = kpm.Linear({"x": 1}, upper=7)
    study = filled(kpm.Study(space, kpm.Value(), constraints=limit, seed=0), hill)
    expected = study.predict([{"x": x, "y": y} for y in (100, 200, 300) for x in range(11)])
    for std, heights in [(False, expected.mean), (True, expected.std)]:
        ax = kpm.plot.posterior(study, axes(), std=std)
        assert np.allclose(ax.collections[0].get_array().ravel(), heights)
    assert (~drawn(ax, "barred")[0].get_array().mask == (np.arange(11) > 7)).all()


def test_without_axes_it_makes_its_own_figure(mixed):
    panels = kpm.plot.slices(mixed)
    assert [ax.get_xlabel() for ax in panels] == ["<script>", r"\$a_b\$", "_mode", "thing", "hour"]
    assert kpm.plot.progress(mixed).figure is pyplot.gcf()
    pyplot.close("all")


def test_relevance_recovers_sobol_indices_and_picks_the_axes():
    study = kpm.Study(dict.fromkeys("abc", (0, 1)), kpm.Value(), seed=0)
    filled(study, lambda p: p["a"] + 2 * p["c"], 25)
    ax = kpm.plot.relevance(study, axes())
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["c", "a", "b"]
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([0.8, 0.2, 0], abs=0.08)
    ax = kpm.plot.posterior(study, axes())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "c")


def test_items_are_ranked_best_first_and_their_features_weighed():
    table = pd.DataFrame({"same": 1, "colour": np.arange(40) % 2, "price": np.arange(40)})
    study = kpm.Study(kpm.Items(table), kpm.Value(), maximize=False, seed=0)
    for item in (0, 5, 11, 20, 26, 39):
        study.add({"item": item}, item)
    ax = kpm.plot.ranking(study, axes(), top=5)
    expected = study.predict([{"item": item} for item in range(40)]).mean
    assert [int(tick.get_text()) for tick in ax.get_yticklabels()] == [*expected.argsort()[:5]]
    assert np.allclose(drawn(ax, "mean")[0].get_offsets()[:, 0], np.sort(expected)[:5])
    assert ax.yaxis_inverted() and "5 best of 40" in ax.get_ylabel()
    ax = kpm.plot.relevance(study, axes())
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["price", "colour"]
    assert "25 best of 40" in kpm.plot.posterior(study, axes()).get_xlabel()


def test_progress_follows_the_readings_and_the_best_falls_when_minimising():
    study = kpm.Study({"x": (0, 10)}, kpm.Value(noise=0), maximize=False, seed=0)
    for x, reading in [(1, 5), (3, 7), (6, 2), (9, 4)]:
        study.add({"x": x}, reading)
    ax = kpm.plot.progress(study, axes())
    assert np.allclose(ax.collections[0].get_offsets()[:, 1], [5, 7, 2, 4], atol=1e-3)
    assert ax.lines[0].get_ydata() == pytest.approx([5, 5, 2, 2], abs=1e-3)


def test_the_tradeoff_shows_the_mixture_from_which_the_next_query_is_drawn():
    kinds = [kpm.Value(), kpm.Gradient(cost=3)]
    study, twin = (filled(kpm.Study(BOX, kinds, seed=0), hill, 6, "value") for _ in range(2))
    ax = kpm.plot.tradeoff(study, axes())
    query = study.ask()
    assert query == twin.ask()  # drawing changed nothing
    rate = query.information / (3 if query.feedback == "gradient" else 1)
    assert np.isclose(drawn(ax, "chosen")[0].get_xydata(), [rate, query.gap]).all(1).any()
    rates, gaps = np.vstack([dots.get_offsets() for dots in ax.collections]).T
    along, curve = drawn(ax, "ratio")[0].get_data()
    assert (gaps**2 >= rates * curve[-1] ** 2 / along[-1] * (1 - 1e-9)).all()
    assert kpm.plot.gap(study, axes()).collections[0].get_offsets().tolist() == [[7, query.gap]]


def test_a_round_that_checks_a_screen_has_no_curve_since_it_ignores_the_gap():
    beam = kpm.problems.Laser.random(0)
    study = beam.study(0)
    study.tell(query := study.ask(), beam.measure(query, np.random.default_rng(0)))
    ax = kpm.plot.tradeoff(study, axes())
    assert drawn(ax, "chosen") and not drawn(ax, "ratio")


def test_a_policy_without_gaps_gets_a_note():
    study = filled(kpm.Study(BOX, kpm.Value(), policy=kpm.UCB(), seed=0), hill)
    assert "neither" in texts(kpm.plot.tradeoff(study, axes()))[0]
    assert "No query" in texts(kpm.plot.gap(study, axes()))[0]


def test_bad_arguments_name_the_cause(mixed, duels):
    timed = kpm.Study({**BOX, "t": kpm.Context((0, 1))}, kpm.Gradient(), seed=0)
    filled(timed, lambda p: [1, 1], 2)
    for draw, study, options, message in [
        (kpm.plot.posterior, duels, {"over": "z"}, "unknown parameter 'z'"),
        (kpm.plot.posterior, duels, {"over": ["x", "x"]}, "different parameters"),
        (kpm.plot.posterior, mixed, {"context": {}}, "'hour' is missing"),
        (kpm.plot.posterior, timed, {"over": "t"}, "effect of 't' is unknown"),
        (kpm.plot.posterior, "study.db", {}, "expected a kpm.Study"),
        (kpm.plot.ranking, duels, {}, "needs Items or a Choice"),
        (kpm.plot.ranking, mixed, {"over": "hour"}, "unknown Items or Choice"),
    ]:
        with pytest.raises(ValueError, match=message):
            draw(study, axes(), **options)


def test_a_clock_is_drawn_from_the_first_result_until_now():
    study = kpm.Study({"x": (0, 1), "time": kpm.Clock()}, kpm.Value(), seed=0)
    for i in range(3):
        study.add({"x": i / 2, "time": 1.7e9 + 60 * i}, i)
    (ax,) = kpm.plot.slices(study, [axes()], over="time", context={"time": 1.7e9 + 200})
    assert ax.get_xlabel() == "time since 1700000000"
    assert ax.get_xlim() == pytest.approx((-6, 206), abs=0.01)
    assert [tick.get_text() for tick in kpm.plot.relevance(study, axes()).get_yticklabels()] == [
        "x"
    ]


def test_what_passed_a_limit_is_marked_and_never_the_best():
    cost = kpm.Limit("cost", high=2.5, noise=0)
    study = kpm.Study({"n": kpm.Integer(0, 4)}, kpm.Value(noise=0), constraints=cost, seed=0)
    for n in (0, 4, 2, 3, 1):
        study.add({"n": n}, n, readings={"cost": n})
    ax = kpm.plot.progress(study, axes())
    assert ax.lines[0].get_ydata() == pytest.approx([0, 0, 2, 2, 2], abs=1e-3)
    assert drawn(ax, "exceeded")[0].get_xdata().tolist() == [2, 4]
    view = View(study, None)
    assert drawn(draw_limit(view, axes(), "cost"), "exceeded")[0].get_offsets().tolist() == [
        [2, 4],
        [4, 3],
    ]
    assert view.allowed(Scale(view, "n", 9)).tolist() == [True] * 3 + [False] * 2
    assert list(study.ranking().index) == [2, 1, 0]
    (row,) = summary.limit_rows(view.core, view.best)
    assert row.exceeded == [2, 4] and float(row.expected.split()[0]) == pytest.approx(2, abs=0.01)


def test_a_ranking_says_so_if_every_option_exceeds_a_limit():
    study = kpm.Study(
        {"c": kpm.Choice(["a", "b"])}, kpm.Value(), constraints=kpm.Limit("l", high=0), seed=0
    )
    for option in "ab":
        study.add({"c": option}, 1, readings={"l": 5})
    assert "within the limits" in texts(kpm.plot.ranking(study, axes()))[0]
