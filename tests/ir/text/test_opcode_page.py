import re
import runpy
from pathlib import Path

from ir.opcodes import OPCODES

DOCS = Path(__file__).parents[3] / "docs"


def test_the_opcode_page_is_current():
    page = runpy.run_path(str(DOCS / "make_opcodes.py"))["page"]()
    assert (DOCS / "reference/opcodes.md").read_text() == page, "run `python docs/make_opcodes.py`"


def test_the_page_has_every_opcode_by_its_full_name():
    forms = re.findall(r"^\| ([^|]*)", (DOCS / "reference/opcodes.md").read_text(), re.MULTILINE)
    assert set(OPCODES) - set(re.findall(r"\w+", " ".join(forms))) == set()
