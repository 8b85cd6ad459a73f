"""The generator that Xopt can write to YAML and read again."""

import pickle
from copy import deepcopy

import numpy as np
import pytest
import torch
from gest_api.vocs import VOCS

import kpm
from kpm.integrations.gest import Generator

YAML = """
generator:
  name: kpm
  seed: 0
  goal: best
  targets: {x: 0.5, width: 0.2}
  vocs:
    variables: {a: [-1, 1], b: [0, 4]}
    objectives: {miss: MINIMIZE}
    observables: [x, width]
evaluator:
  function: tests.integrations.test_xopt_registry.screen
"""


def screen(p):
    x, width = 2 * p["a"] + 0.1 * p["b"], 0.2 + 0.3 * (p["b"] - 1) + 0.05 * p["a"] ** 2
    return {"x": x, "width": width, "miss": float(np.hypot(x - 0.5, width - 0.2))}


@pytest.fixture
def xopt():
    """Importing Xopt changes torch's default type."""
    before = torch.get_default_dtype()
    import kpm.integrations.xopt

    yield kpm.integrations.xopt.xopt
    torch.set_default_dtype(before)


def test_a_run_is_read_from_yaml_and_goes_on_after_a_dump(xopt):
    run = xopt.Xopt.from_yaml(YAML)
    for _ in range(4):
        run.step()
    run = xopt.Xopt.from_yaml(run.yaml())
    for _ in range(6):
        run.step()
    study = run.generator.study
    assert len(study.history) == 10 and screen(study.best().params)["miss"] < 0.01
    run.remove_data([0])
    assert len(run.generator.study.observations) == 9
    assert xopt.generators.get_generator_defaults("kpm")["goal"] == "cumulative"


def test_it_takes_typed_options_and_is_sent_between_processes_as_in_badger(xopt):
    run = xopt.Xopt.from_yaml(YAML)
    typed = {"targets": "{'x': 0.5, 'width': 0.2}", "max_step": "{a: 0.1}", "safe": "", "seed": "3"}
    run.generator = made = type(run.generator)(vocs=run.vocs, **typed)
    assert (made.targets, made.max_step, made.safe) == ({"x": 0.5, "width": 0.2}, {"a": 0.1}, None)
    for _ in range(3):
        run.step()
    assert pickle.loads(pickle.dumps(deepcopy(made))).generate(1) == made.generate(1)
    with pytest.raises(ValueError, match="is no list"):
        type(made)(vocs=run.vocs, start="{a: 0.1")


def test_observables_become_outputs():
    vocs = VOCS(
        variables={"a": [-1, 1], "b": [0, 4]}, objectives={"miss": "MINIMIZE"},
        observables=["x", "width"],
    )  # fmt: skip
    generator = Generator(vocs, objective=kpm.Match({"x": 0.5, "width": 0.2}), seed=0)
    for _ in range(10):
        generator.ingest([point | screen(point) for point in generator.suggest(1)])
    assert screen(generator.study.best().params)["miss"] < 0.01
