"""Intel's assembler as the judge of encodings, and the sample instructions."""

import functools
import re
import subprocess
import tempfile
from pathlib import Path

from tests import oracles


@functools.cache
def samples():
    return bytes.fromhex(oracles.shared("encodings", "gen9.hex").read_text())


def assemble(text, *options):
    code, errors = _run(text.encode(), "-a", *options)
    assert code is not None, errors[:2000]
    return code


def disassemble(code, *options):
    text, errors = _run(code, "-d", *options)
    assert text is not None, errors[:2000]
    return text.decode()


def assemble_each(lines, *options):
    """The bytes of each line, or None where iga64 refuses it."""
    lines, refused = list(lines), set()
    while True:
        code, errors = _run("\n".join([*lines, ""]).encode(), "-a", "-n", *options)
        if code is not None:
            return [None if n in refused else raw for n, raw in enumerate(split(code))]
        found = {int(line) - 1 for line in re.findall(r"line (\d+)\.\d+: error", errors)}
        assert found - refused, errors[:2000]
        refused |= found
        for n in found:
            lines[n] = "nop"


def split(code):
    pieces, at = [], 0
    while at < len(code):
        size = 8 if code[at + 3] & 0x20 else 16
        pieces.append(code[at : at + size])
        at += size
    return pieces


def _run(data, *options):
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "in"), Path(folder, "out")
        source.write_bytes(data)
        command = [oracles.program("iga64"), "-p=9", *options, source, "-o", result]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        return result.read_bytes() if result.exists() else None, done.stdout + done.stderr
