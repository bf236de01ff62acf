import runpy
from pathlib import Path

DOCS = Path(__file__).parents[3] / "docs"


def test_the_opcode_page_is_current():
    page = runpy.run_path(str(DOCS / "make_opcodes.py"))["page"]()
    assert (DOCS / "reference/opcodes.md").read_text() == page, "run `python docs/make_opcodes.py`"
