import json

import pytest

from kpm.app.cli import main
from tests.conftest import reference

PENNIES = {
    "losses": [[0, 1], [1, 0], [1, 1]],
    "symbols": [["-", "-"], ["-", "-"], ["h", "t"]],
    "names": ["heads", "tails", "épier"],
}


@pytest.fixture
def classify(tmp_path, capsys):
    def run(content, *options, encoding="utf-8"):
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        (tmp_path / "game.json").write_text(text, encoding)
        return main(["classify", str(tmp_path / "game.json"), *options]), *capsys.readouterr()

    return run


def test_the_reference_games_as_json(classify):
    for case in reference("games"):
        status, out, _ = classify(case, "--json")
        result = json.loads(out)
        assert status == 0 and (result["alignment"] is None) == (case["regime"] == "hopeless")
        assert all(result[key] == case[key] for key in ("regime", "pareto", "neighbours"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_answer_in_words(classify, encoding):
    status, out, _ = classify(PENNIES, encoding=encoding)
    assert status == 0 and out.startswith("global") and "n^(2/3)" in out
    assert "0 (heads) and 1 (tails)" in out and "Playing action 2 (épier) would" in out
    assert "degenerate: none\ndominated: 2\nneighbours: 0-1\nalignment bound: 2\n" in out


def test_noise_enters_the_alignment_bound(classify):
    game = {"rewards": [[1], [0]], "operators": [[[1]], None], "noise": 3}
    assert json.loads(classify(game, "--json")[1])["alignment"] == pytest.approx(9)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is not JSON"),
        ([[1, 0]], "must hold an object"),
        ({"rewards": [[1]], "symbols": [["-"]]}, 'either "rewards" and "operators"'),
        ('{"rewards": [[1], [NaN]], "operators": [[], []]}', "action 1's row of rewards holds nan"),
        ({"rewards": [[1], [2, 3]], "operators": [[], []]}, "action 1's row"),
        ({"rewards": 3, "operators": None}, "rewards must be a list"),
        ({"losses": [[0, 1]], "symbols": [[["a"], {}]]}, "action 0 needs 2 symbols"),
    ],
)
def test_a_bad_file_gets_one_line(classify, content, message):
    status, out, error = classify(content)
    assert (status, out, error.count("\n")) == (1, "", 1) and message in error
