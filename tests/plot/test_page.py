import base64
import re
from html import unescape
from xml.etree import ElementTree

import pytest

import kpm
from kpm.app.cli import main
from tests.plot.studies import BOX, awkward, filled, vote


def words_in_pictures(page):
    sources = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)
    pictures = [ElementTree.fromstring(base64.b64decode(source)) for source in sources]
    return {text.text for svg in pictures for text in svg.iterfind(".//{*}text")}


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_report_needs_nothing_else_and_shows_names_as_text(tmp_path):
    page = kpm.plot.report(awkward(), tmp_path / "new" / "page.html").read_text("utf-8")
    assert re.findall("<h2>(.*?)</h2>", page) == [
        "The answer", "Latest queries", "How the study reasons",
    ]  # fmt: skip
    assert {"Ranking: _mode", "Changing $a_b$", "Progress"} < {*re.findall("<h3>(.*?)</h3>", page)}
    assert not re.search(r"<script|<link|<img (?!src=\"data:)|https?:|url\(", page)
    assert "failed: <img src=x>" in unescape(page)
    assert {"<script>", "$a_b$", "$5 or $\\6", "色", "_$v^$"} <= words_in_pictures(page)


def test_the_command_reports_a_relative_study_without_an_absolute_value(tmp_path, capsys):
    space = {**BOX, "hour": kpm.Context((0, 24))}
    study = filled(kpm.Study(space, kpm.Duel(), storage=tmp_path / "a&b.db"), vote)
    assert main(["report", str(tmp_path / "a&b.db"), "--context", "hour=7.5"]) == 0
    assert capsys.readouterr().out.strip() == str(tmp_path / "a&b.html")
    page = (tmp_path / "a&b.html").read_text("utf-8")
    assert "a&amp;b.db" in page and "of the votes" in page and "expected to give" not in page
    words = words_in_pictures(page)
    assert "difference from the best" in words and "objective" not in words
    assert "at hour = 7.5" in words
    assert len(study.history) == 12


def test_an_empty_study_has_a_report_and_a_study_is_never_overwritten(tmp_path, capsys):
    file, out = tmp_path / "study.html", tmp_path / "page.html"
    kpm.Study(BOX, kpm.Duel(), storage=file)
    assert main(["report", str(file), "--out", str(out)]) == 0
    assert "no answer yet" in out.read_text("utf-8")
    for more in ([], ["--overwrite"], ["--out", str(tmp_path / "other.db")]):
        assert main(["report", str(file), *more]) == 1
        assert "a file of its own" in capsys.readouterr().err
    assert kpm.Study.load(file).history == []


def test_a_report_replaces_only_a_report_unless_told_to_and_keeps_the_mode(tmp_path, capsys):
    file, page = tmp_path / "index.db", tmp_path / "index.html"
    study = kpm.Study(BOX, kpm.Duel(), storage=file)
    page.write_text("<title>My site</title>")
    page.chmod(0o600)
    with pytest.raises(ValueError, match="not a report by kpm"):
        kpm.plot.report(study, page)
    assert main(["report", str(file)]) == 1 and "overwrite" in capsys.readouterr().err
    assert page.read_text() == "<title>My site</title>"
    assert main(["report", str(file), "--overwrite"]) == main(["report", str(file)]) == 0
    assert "no answer yet" in page.read_text("utf-8") and page.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("goal", ["local", kpm.search.Optimum(local=True)])
def test_a_local_goal_claims_only_its_own_basin_however_it_was_given(goal, tmp_path):
    study = kpm.Study({"x": (0, 1)}, kpm.Value(noise=0.1), goal=goal, seed=0)
    for x in (0.2, 0.3, 0.4):
        study.add({"x": x}, x)
    page = kpm.plot.report(study, tmp_path / "page.html").read_text("utf-8")
    assert "The best setting nearby is expected" in page
