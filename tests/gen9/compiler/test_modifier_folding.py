"""Modifier folding drops instructions, and changes no bit of a result."""

import numpy as np
import pytest

from gen9.compiler.flag_logic import lower_flag_logic
from gen9.compiler.modifier_folding import fuse_modifiers
from gen9.compiler.virtualize import virtualize
from ir.passes.simplify import simplify_instructions
from ir.passes.ssa import build_ssa
from tests.ir.passes.optimising import check_random_program, kernel, names, run, through

FLOATS = np.float32([0.0, -0.0, 0.25, -3, 7, np.inf, np.nan, 1e-45])
INTEGERS = np.uint32([0, 1, 5, 0x7FFF, 0x8000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF])
START = """%id = local_id 0
    %at = shl %id, 2
    %f:f32 = load @floats, %at
    %i:i32 = load @integers, %at
    %w:i16 = load @integers, %at"""
CHOICE = "\n%r:u32 = select $c, 1:u32, 2:u32"


@pytest.mark.parametrize(
    ("code", "left"),
    [
        ("%a = mov |%f|\n%b = mov -%a\n%r = max %b, -1.0", "max"),
        ("%a = mov -%i\n%r = mul %a, 3", "mul"),
        ("%a = mov |%i|\n%r = add %a:u32, 3", "add"),
        ("%a = mov -%i\n%r = min %a, 3", "mov min"),
        ("%a = mov -%i\n%r = add.sat %a, 3", "mov add"),
        ("%a = mov -%f\n%r = add %a:i32, 3", "mov add"),
        ("%a = not %i\n%r = and %a, 12", "and"),
        ("%a = mul %f, 2.0\n%r = mov.sat %a", "mul"),
        ("%a = mul %f, 2.0\n%b = max 0.0, %a\n%r = min %b, 1.0", "mul"),
        ("%a = add %f, 0.5\n%b = max %a, 0.0\n%r = min %b, 1.0", "add"),
        ("%a = mul %f, 2.0\n%b = max %a, 0.0\n%r = min %b, 1.0", "mul max min"),  # -0
        ("%a = add %f, 0.5\n%b = min %a, 1.0\n%r = max %b, 0.0", "add min max"),  # NaN
        ("%a = and %i, 4\n$c = cmp.ne %a:u32, 0" + CHOICE, "and select"),
        ("%a = add %f, 3.0\n$c = cmp.le %a, 0.0" + CHOICE, "add select"),
        ("%a = add %i, 1\n$c = cmp.gt %a:u32, 0" + CHOICE, "add cmp select"),
        ("%a = mul %i, 3\n$c = cmp.lt %a, 0" + CHOICE, "mul cmp select"),
        (
            "%a = add %i, 1\n$c = cmp.gt %i, 3\n%b = select $c, %i, 0\n"
            "$c = cmp.lt %a, 0\n%r = select $c, 1:i32, %b",
            "add cmp select cmp select",
        ),
        ("%a:i32 = convert %w\n%r = add %a, %i", "add"),
        ("%a:i32 = convert %w\n%r = mul %a, %i", "mul"),
        ("%a:u32 = convert %w:u16\n%r = mul %a, 40000", "mul"),
        ("%a:i32 = convert %w\n%r = mul %a, 100000", "convert mul"),
    ],
)
def test_what_fuses(code, left):
    buffers = "buffer @floats: f32\nbuffer @integers: u32\nbuffer @out: u32"
    program = kernel(f"{START}\n{code}\nstore @out, %at, %r", buffers)
    fused = through(program, fuse_modifiers)
    assert names(fused)[5:-1] == left.split()
    arguments = {"floats": FLOATS, "integers": INTEGERS, "out": np.zeros(8, np.uint32)}
    np.testing.assert_array_equal(run(fused, arguments)["out"], run(program, arguments)["out"])


@pytest.mark.parametrize("seed", range(6))
def test_random_programs(seed):
    passes = (virtualize, simplify_instructions, build_ssa, lower_flag_logic, fuse_modifiers)
    check_random_program(seed, passes)
