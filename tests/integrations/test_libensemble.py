"""The generator under the real libEnsemble, with its workers as threads."""

from functools import partial
from threading import Thread

import numpy as np
import pytest
from gest_api.vocs import VOCS, ContextualVariable
from libensemble import Ensemble
from libensemble.alloc_funcs.start_only_persistent import only_persistent_gens
from libensemble.comms import comms
from libensemble.specs import AllocSpecs, ExitCriteria, GenSpecs, LibeSpecs, SimSpecs

from kpm.integrations.gest import Generator

HOUR = {"x": [-1, 1], "hour": ContextualVariable(domain=[0, 24])}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["run"])
    # After an error libEnsemble waits for its threads for ever. A failing test must not.
    monkeypatch.setattr(comms.QCommThread, "terminate", lambda *_, **__: None)
    monkeypatch.setattr(comms, "Thread", partial(Thread, daemon=True))


def vocs(variables=None, **more):
    return VOCS(variables=variables or {"x": [-1, 1]}, objectives={"f": "MINIMIZE"}, **more)


def run(generator, simulate=lambda point: {"f": point["x"] + 5}, **options):
    ensemble = Ensemble(
        sim_specs=SimSpecs(simulator=simulate, vocs=generator.vocs),
        gen_specs=GenSpecs(generator=generator, vocs=generator.vocs, batch_size=2),
        alloc_specs=AllocSpecs(alloc_f=only_persistent_gens),
        exit_criteria=ExitCriteria(sim_max=2),
        libE_specs=LibeSpecs(
            comms="threads", nworkers=2, final_gen_send=True, disable_log_files=True
        ),
        **options,
    )
    return ensemble.run()[0]


def told(generator):
    return [(o.params["x"], o.result) for o in generator.study.observations]


def rows(array):
    """As libEnsemble hands them over."""
    return [{name: row[name] for name in array.dtype.names} for row in array]


def test_a_warm_start_from_a_history_or_a_bare_array():
    history = run(first := Generator(vocs(), seed=0))
    bare = np.array([(0.5, 7.0), (0.25, 8.0)], [("x", float), ("f", float)])
    for given, expected in [(history[history["sim_ended"]], told(first)), (bare, bare.tolist())]:
        run(second := Generator(vocs(), seed=1), H0=given)
        assert len(expected) == 2 and told(second)[:2] == expected and len(told(second)) == 4


def test_points_of_a_history_that_were_never_simulated_are_no_readings():
    fields = [("x", float), ("f", float), ("_id", int), ("sim_ended", bool)]
    history, generator = np.array([(0.5, 7, 1, 1), (0.25, 0, 2, 0)], fields), Generator(vocs())
    with pytest.raises(ValueError, match="never simulated"):
        generator.ingest(rows(history[GenSpecs(generator=generator, vocs=vocs()).inputs]))
    generator.ingest(rows(history))
    assert told(generator) == [(0.5, 7)]


def test_a_context_is_the_one_given_or_reported_and_never_a_filled_in_zero():
    run(given := Generator(vocs(HOUR), context=lambda: {"hour": 7}))
    assert [o.params["hour"] for o in given.study.observations] == [7, 7]
    reported, fields = Generator(vocs(HOUR)), [("_id", int), ("hour", float), ("f", float)]
    reported.suggest(2)
    reported.ingest(rows(np.array([(1, 0, 1), (2, 3, 1)], fields)))
    assert [o.params["hour"] for o in reported.study.observations] == [0, 3]
    (neither := Generator(vocs(HOUR))).suggest()
    with pytest.raises(ValueError, match=r"'hour' at 0.*context="):
        neither.ingest(rows(np.array([(1, 0, 1)], fields)))
