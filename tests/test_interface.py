"""What `import kpm` offers, and what a missing extra says."""

import re
import subprocess
import sys
import tomllib

import pytest

import kpm
from tests.conftest import ROOT


@pytest.mark.parametrize(
    ("thing", "names"),
    [
        (kpm.Real(0, 1), "high log low periodic step"),
        (kpm.Integer(0, 1), "high log low periodic step"),
        (kpm.Choice([0, 1]), "options"),
        (kpm.Numbers(), "columns has_units labels likelihood name parse readings shape"),
        (kpm.Outcome(), "columns has_units likelihood name parse readings shape"),
        (
            kpm.Study({"x": (0, 1)}, kpm.Value()),
            "add add_parameter ask best calibration compare correct describe export_table fail "
            "history import_table load model observations optimize pending predict ranking "
            "retract seed set_bounds set_position tell",
        ),
    ],
)
def test_no_machinery_is_public(thing, names):
    assert [name for name in dir(thing) if not name.startswith("_")] == names.split()


@pytest.mark.parametrize(
    ("module", "use"),
    [
        ("fastapi", "kpm.serve(kpm.Study({'x': (0, 1)}, kpm.Duel()), port=0)"),
        ("uvicorn", "kpm.serve(kpm.Study({'x': (0, 1)}, kpm.Duel()), port=0)"),
        ("gest_api", "import kpm.integrations.gest"),
    ],
)
def test_a_missing_extra_names_the_one_that_brings_it(module, use):
    code = f"import kpm, sys; sys.modules[{module!r}] = None; {use}"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, timeout=120
    )
    (extra,) = re.findall(r'pip install "kpm-ids\[(\w+)\]"$', done.stderr.splitlines()[-1])
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    needs = project["optional-dependencies"][extra]
    assert any(each.startswith(module.replace("_", "-")) for each in needs)
