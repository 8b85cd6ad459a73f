"""The programs of the released manuals: the python and bash blocks of each page, in order.

At a release, `python -m tests.released.programs COMMIT` copies them to programs/COMMIT/. Files that
are there never change.
"""

import sys
from pathlib import Path

from tests.test_docs import PAGES

FOLDER = Path(__file__).with_name("programs")

if __name__ == "__main__":
    (folder := FOLDER / sys.argv[1]).mkdir(parents=True)
    for page, blocks in PAGES.items():
        text = "\n".join(f"```{language}\n{code}```\n" for language, code in blocks)
        (folder / page).with_suffix(".txt").write_text(text, "utf-8")
