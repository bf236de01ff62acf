"""Runs a few lines of iga64 assembly on registers that a test fills and reads back."""

import re

import numpy as np

import gen9
import ir
import sim
from tests.gen9.machine.iga_judge import assemble

KEEP_DENORMALS = "(W) or (1) cr0.0<1>:ud cr0.0<0;1,0>:ud 0x4C0:uw {Switch}"
_SAVE = "\n".join(
    f"""(W) mov (8) r100.0<1>:uw 0x76543210:v
        (W) shl (8) r101.0<1>:ud r100.0<8;8,1>:uw 2:uw
        (W) add (8) r101.0<1>:ud r101.0<8;8,1>:ud {32 * n}:uw
        (W) sends (8) null r101 r{40 + n} 0x4C 0x02026E00"""
    for n in range(4)
)
_END = """(W) mov (8) r127.0<1>:ud r0.0<8;8,1>:ud
          (W) send (8) null r127 0x27 0x02000010 {EOT}"""


def assembled(text):
    return assemble(re.sub(r"([A-Z]+:) ", "\\1\n", text) + "\n")  # a label takes a line


def snippet(code, subroutines="", width=8, invocations=None, setup=KEEP_DENORMALS):
    """Its inputs are in r10, r20 and r30, and its output in r40; each has four registers."""
    return gen9.Binary(
        assembled("\n".join((setup, code, _SAVE, _END, subroutines))),
        width=width,
        workgroup_size=invocations or width,
        arguments=[
            gen9.BufferArgument("out", surface=0),
            *(gen9.ValueArgument(name, ir.u8, 128) for name in "abc"),
        ],
        payload=[
            gen9.PayloadField("argument", 320 * (n + 1), 128, argument=name)
            for n, name in enumerate("abc")
        ],
    )


def run(binary, dtype, *inputs):
    """The output, once both engines have given the same."""
    padded = [array.tobytes().ljust(128, b"\0") for array in inputs] + [bytes(128)] * 3
    outputs = [np.zeros(128, np.uint8).view(dtype) for _ in range(2)]
    for out, engine in zip(outputs, ("interpreter", "native"), strict=True):
        sim.run(binary, {"out": out, **dict(zip("abc", padded, strict=False))}, engine=engine)
    np.testing.assert_array_equal(*outputs)
    return outputs[0]
