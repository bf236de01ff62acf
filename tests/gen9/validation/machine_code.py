"""Small binaries from iga64, for tests to spoil."""

import subprocess
import tempfile
from pathlib import Path

import gen9
from tests import oracles
from tests.ir.validation.bench import diagnostics

END = "(W) send (8) null r127 0x27 0x02000010 {EOT}"


def assembled(*lines):
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "k.asm"), Path(folder, "k.bin")
        source.write_text("\n".join(lines) + "\n")
        command = [oracles.program("iga64"), "-p=9", "-a", source, "-o", output]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return output.read_bytes()


def faults(code, device="skl", **fields):
    return diagnostics(gen9.Binary(code, device=gen9.device(device), **fields), gen9.validate)


def codes(code, device="skl"):
    return {fault.code for fault in faults(code, device)}
