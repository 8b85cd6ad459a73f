import numpy as np
import pytest

import kpm
from tests.plot.studies import AT, BOX, axes, drawn, filled, hill


def picture(feedback, result, other=None, space=BOX, at=AT, **options):
    study = kpm.Study(space, feedback, seed=0, **options)
    study.add(at, result, other=other)
    return kpm.plot.posterior(study, axes())


@pytest.mark.parametrize("maximize", [True, False])
def test_an_arrow_points_the_way_of_improvement_on_the_cube(maximize):
    arrow = drawn(picture(kpm.Gradient(), [3.0, -0.2], maximize=maximize), "arrow")[0]
    move = np.array([arrow.U[0] / 10, arrow.V[0] / 200])
    assert (arrow.X[0], arrow.Y[0]) == pytest.approx((2, 150))
    sign = 1 if maximize else -1
    assert move / np.linalg.norm(move) == pytest.approx(sign * np.array([30, -40]) / 50)


def test_a_missing_partial_or_a_zero_gradient_moves_nothing():
    arrow = drawn(picture(kpm.Gradient(), [None, 1.0]), "arrow")[0]
    assert arrow.U[0] == pytest.approx(0) and arrow.V[0] > 0
    arrow = drawn(picture(kpm.Gradient(), [0, 0]), "arrow")[0]
    assert (arrow.U[0], arrow.V[0]) == pytest.approx((0, 0))


def test_on_a_curve_a_reading_stands_at_its_height_and_an_arrow_has_its_slope():
    kind = kpm.Hessian(with_value=True, with_gradient=True)
    ax = picture(kind, (7.0, [0.5], [[-1.0]]), space={"x": (0, 10)}, at={"x": 2})
    arrow = drawn(ax, "arrow")[0]
    assert drawn(ax, "dot")[0].get_offsets().tolist() == [[2, 7]]
    assert arrow.V[0] / arrow.U[0] == pytest.approx(0.5)
    assert drawn(ax, "ring")[0].get_facecolors()[:, 3].tolist() == [0]  # hollow


@pytest.mark.parametrize(("result", "winners"), [("a", [[2, 150]]), ("b", [[8, 250]]), ("tie", [])])
def test_a_duel_is_a_segment_with_the_winner_filled_even_when_minimising(result, winners):
    ax = picture(kpm.Duel(), result, {"x": 8, "y": 250}, maximize=False)
    line, ends = drawn(ax, "segment")
    assert line.get_segments()[0].tolist() == [[2, 150], [8, 250]]
    solid = (ends.get_facecolors()[:, :3] < 1).any(1)
    assert ends.get_offsets()[solid].tolist() == winners


def test_a_screen_is_a_grid_of_the_pixels_read_and_the_objective_one_dot():
    offsets = [[-1, 0], [1, 0], [0, 20]]
    kinds = [kpm.Value(), kpm.Screen(offsets), kpm.Silent()]
    study = kpm.Study(BOX, kinds, objective=kpm.Stencil(offsets), seed=0)
    for name, result in {"screen": [1, None, 2], "value": 1.5, "silent": None}.items():
        study.add(AT, result, feedback=name)
    ax = kpm.plot.posterior(study, axes())
    assert np.allclose(drawn(ax, "grid")[0].get_offsets(), [[1, 150], [2, 170]])
    for shape in ("dot", "visit"):
        assert drawn(ax, shape)[0].get_offsets().tolist() == [[2, 150]]


def test_a_users_own_kinds_are_drawn_from_their_functionals():
    class Line(kpm.Feedback):
        def observe(self, f, x):
            return f.at(x, [[0, 0], [1, 0], [2, 0]]).mean()

    class Slope(kpm.Feedback):
        def observe(self, f, x):
            return f.gradient(x).sum(x.new_tensor([10.0, 200.0]))

    class Step(kpm.Feedback):
        def observe(self, f, x):
            return f.at(x, [[1, 0]]) - f.value(x)

    points = drawn(picture(Line(), 1.0), "grid")[0].get_offsets()
    assert np.allclose(points, [[2, 150], [3, 150], [4, 150]])
    arrow = drawn(picture(Slope(), -1.0), "arrow")[0]
    assert arrow.U[0] < 0 and arrow.V[0] / arrow.U[0] == pytest.approx(20)
    ends = drawn(picture(Step(), 1.0, maximize=False), "segment")[1].get_offsets()
    assert np.allclose(ends, [[3, 150], [2, 150]])  # the lower one is the better, and on top


def test_failed_and_pending_queries_show_and_retracted_ones_do_not():
    study = filled(kpm.Study(BOX, kpm.Value(), seed=0), hill, 5)
    study.retract(1)
    failed, pending = study.fail(study.ask()), study.ask()
    ax = kpm.plot.posterior(study, axes())
    assert len(drawn(ax, "dot")[0].get_offsets()) == 4
    for shape, query in {"failed": failed, "pending": pending}.items():
        assert np.allclose(drawn(ax, shape)[0].get_offsets(), [[*query.params.values()]])
