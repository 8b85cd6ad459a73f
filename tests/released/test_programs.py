"""Every program of a released manual still runs."""

import pytest

from tests import test_docs
from tests.released.programs import FOLDER

PINNED = {
    f"{page.parent.name}/{page.stem}": test_docs.BLOCK.findall(page.read_text("utf-8"))
    for page in sorted(FOLDER.glob("*/*.txt"))
}


def test_the_second_release_left_its_pages():
    assert sum(name.startswith("f0803f3/") for name in PINNED) == 17


@pytest.mark.parametrize("page", PINNED)
def test_the_blocks_still_run(page, tmp_path, monkeypatch):
    blocks = PINNED[page]
    if any(today[: len(blocks)] == blocks for today in test_docs.PAGES.values()):
        pytest.skip("today's manual has the same blocks, and tests/test_docs.py runs them")
    monkeypatch.setitem(test_docs.PAGES, page, blocks)
    test_docs.test_the_blocks_run(page, tmp_path, monkeypatch)
