"""The tables that docs/tables.py generates."""

import runpy
from pathlib import Path

import pytest

from tosaref.dialects import installed

DOCS = Path(__file__).parent.parent / "docs"
current = runpy.run_path(str(DOCS / "tables.py"))["current"]


@pytest.mark.parametrize("page", sorted(DOCS.glob("*.md")), ids=lambda page: page.name)
def test_generated_tables_are_current(page):
    text = page.read_text("utf-8")
    assert current(text) == text, "run `python docs/tables.py`"


def test_a_stale_table_is_replaced_by_one_with_every_operator():
    text = current("before\n<!-- table: operators -->\nstale\n<!-- end -->\nafter\n")
    assert text.startswith("before\n") and text.endswith("after\n") and "stale" not in text
    operators = [name for name in (spec.name for spec in installed()) if name.startswith("tosa.")]
    assert [name for name in operators if f"| `{name.removeprefix('tosa.')}` |" not in text] == ["tosa.yield"]
