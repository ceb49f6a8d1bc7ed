"""The tables that docs/tables.py generates."""

import runpy
from pathlib import Path

import pytest

from tosaref.dialects import installed

DOCS = Path(__file__).parent.parent / "docs"
SCRIPT = runpy.run_path(str(DOCS / "tables.py"))


@pytest.mark.parametrize("name", SCRIPT["TABLES"])
def test_each_generated_table_is_current_and_on_one_page(name):
    table = f"<!-- table: {name} -->\n\n{SCRIPT['TABLES'][name]()}\n<!-- end -->"
    pages = [page.name for page in DOCS.glob("*.md") if table in page.read_text("utf-8")]
    assert len(pages) == 1, "run `python docs/tables.py`"


def test_a_stale_table_is_replaced_by_one_with_every_operator():
    text = SCRIPT["current"]("before\n<!-- table: operators -->\nstale\n<!-- end -->\nafter\n")
    assert text.startswith("before\n") and text.endswith("after\n") and "stale" not in text
    listed = "".join(line.split("|")[1] for line in text.splitlines() if line.startswith("|"))
    operators = [spec.name for spec in installed() if spec.name.startswith("tosa.")]
    assert [name for name in operators if f"`{name.removeprefix('tosa.')}`" not in listed] == ["tosa.yield"]
