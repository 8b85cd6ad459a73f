import numpy as np
import pytest
from gest_api.vocs import VOCS, ContextualVariable, ContinuousVariable
from xopt import AsynchronousXopt, Evaluator, Xopt
from xopt.evaluator import DummyExecutor

import kpm
from kpm.integrations.gest import Generator
from kpm.problems import Laser

BOX = {"x": [-1, 1], "y": [0, 10]}


def vocs(**changes):
    return VOCS(**{"variables": BOX, "objectives": {"f": "MINIMIZE"}, **changes})


def bowl(point):
    x, y = point["x"] - 0.3, (point["y"] - 6) / 5
    return {"f": x**2 + y**2, "d_x": 2 * x, "d_y": 2 * y / 5}


def drive(generator, function, steps, workers=1, **options):
    evaluator = Evaluator(function=function, max_workers=workers, executor=DummyExecutor())
    xopt = Xopt(generator=generator, evaluator=evaluator, **options)
    for _ in range(steps):
        xopt.step()
    return xopt, xopt.generator.study


def test_a_constraint_on_an_output_is_learned():
    generator = Generator(vocs(constraints={"c": ["GREATER_THAN", 0.5]}), kpm.Gradient(), seed=0)
    _, study = drive(generator, lambda point: {**bowl(point), "c": point["x"]}, 10)
    assert study.best().params == pytest.approx({"x": 0.5, "y": 6}, abs=0.15)
    assert study.best().params["x"] >= 0.5


def test_xopt_minimises_from_gradients_in_batches():
    generator = Generator(vocs(constants={"c": 2.0}), kpm.Gradient(with_value=True), seed=0)
    xopt, study = drive(generator, bowl, steps=4, workers=2)
    assert bowl(study.best().params)["f"] < 0.01
    assert xopt.data["_id"].tolist() == [o.id for o in study.observations] == [*range(1, 9)]
    assert (xopt.data["c"] == 2).all() and not study.pending


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("container", [tuple, list, np.array])
def test_a_gradient_that_xopt_spreads_over_rows_is_one_result(container, workers):
    def evaluate(point):
        f, *gradient = bowl(point).values()
        return {"f": f, "gradient": container(gradient)}

    xopt, study = drive(Generator(vocs(), kpm.Gradient(with_value=True)), evaluate, 1, workers)
    xopt.evaluate_data([{"x": 0.0, "y": 1.0}] * 2)
    assert len(study.observations) == workers + 2
    for observation in study.observations:
        f, *gradient = bowl(observation.params).values()
        assert observation.result == [f, gradient]


def test_a_list_of_values_is_repeated_shots():
    _, study = drive(Generator(vocs()), lambda point: {"f": [1.0, 2.0, 3.0]}, 1)
    first = study.observations[0].params
    assert [(o.params, o.result) for o in study.observations] == [(first, v) for v in (1, 2, 3)]


def test_xopt_aligns_a_laser_with_a_screen():
    laser = Laser((0.6, -0.4))
    problem = VOCS(variables={"x": [-1, 1], "y": [-1, 1]}, objectives={"power": "MAXIMIZE"})

    def evaluate(point):
        if point.get("feedback") == "screen":
            return {"screen": laser.screen(point)}
        return {"power": laser.power(point)}

    feedback = [kpm.Value(noise=0.3), kpm.Screen(laser.offsets, noise=0.05)]
    generator = Generator(problem, feedback, objective=kpm.Stencil(laser.offsets), seed=0)
    xopt, study = drive(generator, evaluate, 8)
    xopt.random_evaluate(1)
    assert {o.feedback for o in study.observations} == {"screen", "value"}
    assert len(study.observations) == 9 and laser.regret(study.best().params) < 0.05


def test_rows_as_libensemble_sends_them_have_every_output():
    problem = vocs(variables={**BOX, "feedback": {"value", "gradient"}})
    generator = Generator(problem, [kpm.Value(), kpm.Gradient()])
    (point,) = generator.suggest(1)
    outputs = {"f": np.float64(0), "gradient": np.array([1.0, 2.0])}
    generator.ingest([{key: np.array(v)[()] for key, v in point.items()} | outputs])
    (observation,) = generator.study.observations
    assert (point["feedback"], observation.result) == ("gradient", [1, 2])
    assert observation.params.keys() == BOX.keys()


def test_errors_and_nan_are_failed_queries():
    outputs = iter([{"f": np.nan}, None, {"f": 1.0}])
    _, study = drive(Generator(vocs()), lambda point: dict(next(outputs)), 3, strict=False)
    assert [o.status for o in study.history] == ["failed", "failed", "done"]


def test_a_run_goes_on_from_its_table_or_its_file(tmp_path):
    stored = {"storage": tmp_path / "study.kpm"}
    xopt, study = drive(Generator(vocs(), **stored), bowl, 2)
    _, from_table = drive(Generator(vocs()), bowl, 1, data=xopt.data)
    _, from_file = drive(Generator(vocs(), **stored), bowl, 1)
    for resumed in (from_table, from_file):
        assert len(resumed.observations) == 3
        assert [o.result for o in resumed.observations[:2]] == xopt.data["f"].tolist()
    assert len(study.observations) == 3


def test_the_evaluator_reports_the_context():
    hours = iter([3.0, 4.0])
    problem = vocs(variables={**BOX, "hour": ContextualVariable(domain=[0, 24])})
    _, study = drive(Generator(problem), lambda point: {**bowl(point), "hour": next(hours)}, 2)
    assert [o.params["hour"] for o in study.observations] == [3, 4] and not study.pending
    assert [o.params["hour"] for o in study.history if o.status == "retracted"] == [12, 3]
    told = Generator(problem, context=lambda: {"hour": 7})
    told.ingest([point | {"f": 1.0} for point in told.suggest()])
    assert [o.params["hour"] for o in told.study.history] == [7]


def test_discrete_variables_keep_their_values():
    sets = {"gain": {1, 10, 100}, "mode": {"a", "b"}, "only": {7}}
    problem = vocs(variables={**sets, "n": ContinuousVariable(domain=[0, 5], dtype=int)})
    generator = Generator(problem)
    points = generator.suggest(4)
    assert all(p[name] in values for p in points for name, values in sets.items())
    assert all(isinstance(p["n"], int) for p in points)
    generator.ingest([p | {"f": p["gain"]} for p in points])
    assert len(generator.study.history) == len(generator.study.observations) == 4


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"_id": 9, "f": 1.0}, "unknown query id 9"),
        ({"_id": 2}, "must return 'f'"),
        ({"x": 0.0, "f": 1.0}, "'y' is missing"),
        ({"_id": 2, "f": (1.0, 2.0)}, "must be a number"),
    ],
)
def test_a_bad_row_leaves_the_study_as_it_was(bad, message):
    generator = Generator(vocs())
    first, _ = generator.suggest(2)
    with pytest.raises(ValueError, match=message):
        generator.ingest([first | {"f": 1.0}, bad])
    assert len(generator.study.pending) == 2


@pytest.mark.parametrize(
    ("problem", "feedback", "message"),
    [
        (vocs(objectives={"f": "MINIMIZE", "g": "MAXIMIZE"}), None, "one objective"),
        (vocs(objectives={"f": "EXPLORE"}), None, "one objective"),
        (vocs(variables={**BOX, "hour": "CONTEXTUAL"}), None, "'hour'.*finite domain"),
        (vocs(), kpm.Duel(), "duels"),
    ],
)
def test_what_kpm_cannot_do_is_refused(problem, feedback, message):
    with pytest.raises(ValueError, match=message):
        Generator(problem, feedback)


def test_nan_in_part_of_a_result_is_a_missing_number():
    generator = Generator(vocs(), kpm.Gradient(with_value=True))
    generator.ingest([{"x": 0.0, "y": 1.0, "f": np.nan, "d_x": 2.0, "d_y": np.nan}])
    assert generator.study.observations[0].result == [None, [2, None]]


def test_only_the_vocs_says_whether_to_maximise():
    vocs = VOCS(variables={"x": [0, 1]}, objectives={"f": "MINIMIZE"})
    with pytest.raises(ValueError, match="leave out maximize"):
        Generator(vocs, maximize=True)


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("kind", [kpm.Value(), kpm.Gradient(with_value=True)], ids=str)
def test_an_unrelated_waveform_makes_no_copies_of_a_reading(kind, workers):
    def evaluate(point):
        return {**bowl(point), "waveform": np.arange(50.0)}

    xopt, study = drive(Generator(vocs(), kind), evaluate, 1, workers)
    xopt.evaluate_data([{"x": 0.0, "y": 1.0}] * 2)
    assert len(xopt.data) == 50 * (workers + 2) and len(study.history) == workers + 2
    _, resumed = drive(Generator(vocs(), kind), evaluate, 0, data=xopt.data)
    assert [o.result for o in resumed.history] == [o.result for o in study.history]


def test_a_number_beside_repeated_shots_was_read_once():
    outputs = {"f": [1.0, 2.0], "d_x": 3.0, "d_y": [4.0, 5.0]}
    _, study = drive(Generator(vocs(), kpm.Gradient(with_value=True)), lambda _: outputs, 1)
    assert [o.result for o in study.history] == [[1, [3, 4]], [2, [None, 5]]]


def test_asynchronous_xopt_which_spreads_no_list():
    outputs = {"f": [1.0, 2.0], "gradient": [3.0, 4.0], "waveform": [0.0] * 5}
    evaluator = Evaluator(function=lambda _: outputs, executor=DummyExecutor())
    generator = Generator(vocs(), kpm.Gradient(with_value=True))
    xopt = AsynchronousXopt(generator=generator, evaluator=evaluator, strict=False, data=None)
    xopt.step()
    assert [o.result for o in xopt.generator.study.history] == [[1, [3, 4]], [2, [None, None]]]


def test_the_ids_of_an_earlier_run_answer_no_query_of_this_one():
    earlier, first = drive(Generator(vocs(), seed=0), bowl, 1, workers=3)
    xopt, study = drive(Generator(vocs(), seed=1), bowl, 0)
    xopt.generator.suggest(2)
    for _ in range(2):
        xopt.add_data(earlier.data)
        assert [o.result for o in study.observations] == [o.result for o in first.observations]
        assert [query.id for query in study.pending] == [1, 2]


def test_a_run_given_both_its_file_and_its_table_counts_each_result_once(tmp_path):
    stored = {"storage": tmp_path / "study.kpm"}
    xopt, _ = drive(Generator(vocs(), **stored), bowl, 1, workers=2)
    _, study = drive(Generator(vocs(), **stored), bowl, 0, data=xopt.data)
    assert len(study.history) == 2


@pytest.mark.parametrize("loss", [np.nan, np.inf, -np.inf, [0.1, 0.1, np.inf]], ids=str)
def test_a_constraint_that_is_not_finite_fails_the_query_and_keeps_the_rest(loss):
    problem = vocs(constraints={"loss": ["LESS_THAN", 0.4], "heat": ["LESS_THAN", 9]})
    xopt, study = drive(Generator(problem), lambda _: {"f": 2.5, "loss": loss, "heat": 3.0}, 1)
    xopt.generator.add_data(xopt.data)
    (record,) = study.history
    assert (record.status, record.readings) == ("failed", {"heat": 3})
    assert record.note == "loss was not finite, and f read 2.5"


def test_a_failed_objective_keeps_the_reading_of_a_constraint():
    problem = vocs(constraints={"loss": ["LESS_THAN", 0.4]})
    _, study = drive(Generator(problem), lambda _: {"f": np.nan, "loss": [4.0, 6.0]}, 1)
    assert [(o.status, o.readings) for o in study.history] == [("failed", {"loss": 5})]


@pytest.mark.parametrize("container", [tuple, list])
def test_a_limit_may_have_a_gradient(container):
    limit = kpm.Limit("c", high=1, with_gradient=True)
    generator = Generator(vocs(constraints={"c": ["LESS_THAN", 1]}), constraints=limit)
    _, study = drive(generator, lambda _: {"f": 1.0, "c": 0.5, "c_gradient": container([2, 3])}, 1)
    assert [o.readings for o in study.history] == [{"c": [0.5, [2, 3]]}]


def test_changes_to_the_vocs_are_followed_or_refused():
    xopt, _ = drive(Generator(vocs(constants={"c": 1.0}), seed=0), bowl, 3)
    xopt.vocs.variables["x"] = [-1, -0.6]
    xopt.vocs.variables["y"].domain = [0, 2]
    xopt.vocs.constants["c"] = 2.0
    points = [xopt.generator.study.best().params, *xopt.generator.suggest(2)]
    assert all(p["x"] <= -0.6 and p["y"] <= 2 for p in points) and points[-1]["c"] == 2
    xopt.vocs.objectives["f"] = "MAXIMIZE"
    with pytest.raises(ValueError, match="make a new Generator"):
        xopt.step()


def test_rows_that_xopt_removes_are_retracted_and_a_reset_retracts_all(tmp_path):
    stored = {"storage": tmp_path / "study.kpm"}
    drive(Generator(vocs(), **stored), bowl, 1)
    xopt, study = drive(Generator(vocs(), **stored), bowl, 1, workers=3)
    xopt.remove_data([xopt.data.index[1]])
    assert [o.id for o in study.observations] == [1, 2, 4]
    xopt.reset_data()
    assert not study.observations and len(study.history) == 4
    xopt.step()
    assert [o.result for o in study.observations] == xopt.data["f"].tolist()


def test_equal_measurements_before_the_first_suggestion_both_count():
    generator = Generator(vocs())
    for _ in range(2):
        generator.ingest([{"x": 0.0, "y": 1.0, "f": 3.0}])
    assert len(generator.study.observations) == 2
