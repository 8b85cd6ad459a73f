import runpy

import pytest

from tests.conftest import ROOT


def test_batches_of_one_are_the_sequential_run(capsys):
    main = runpy.run_path(ROOT / "examples" / "benchmarks" / "quality" / "batches.py")["main"]
    main(["--problems", "branin", "--seeds", "2", "--budget", "2", "--size", "1"])
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
    assert [row[0] for row in rows] == ["duel", "gradient", "value"]
    for _, sequential, batched, longer, ratio in rows:
        assert sequential == batched
        assert float(ratio.split()[0]) == pytest.approx(
            float(longer) / float(sequential), rel=0.1, abs=0.01
        )
