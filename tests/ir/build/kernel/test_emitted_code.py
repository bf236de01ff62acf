"""The shape of the programs that the builder makes."""

import contextlib
import inspect
import runpy
from pathlib import Path

import pytest

import gen9
import ir
from ir.opcodes import OPCODES

EXAMPLES = Path(__file__).parents[4] / "examples"


def names(program):
    return [instruction.opcode.name for instruction in program.instructions()]


def test_saxpy_has_no_spare_instruction():
    k = ir.KernelBuilder("saxpy", workgroup_size=64)
    x, y, a = k.buffer("x", ir.f32), k.buffer("y", ir.f32), k.uniform("a", ir.f32)
    i = k.global_id(0)
    with k.if_(i < y.length):
        y[i] = a * x[i] + y[i]
    program = k.finish()
    gen9.validate(program)
    expected = "global_id array_length cmp uniform index load mul load add store"
    assert " ".join(names(program)) == expected
    assert program.blocks[0].merge == ir.SelectionMerge(program.blocks[2].name)
    assert ir.parse(str(program)) == program == k.finish()


def test_updates_and_constant_indices_cost_nothing_extra():
    k = ir.KernelBuilder()
    out = k.buffer("out", ir.f32)
    v = k.var(out[3])
    v += 1
    v.set(v * v)
    out[k.const(2)] = v
    out.atomic_add(0, v)
    program = k.finish()
    load, _, _, store, atomic = program.instructions()
    assert (load.sources[1], store.sources[1]) == (ir.Imm.of(12), ir.Imm.of(8))
    assert atomic.results == (ir.Null(ir.f32),)
    assert len(program.registers) == 1


def test_a_loop_has_one_back_edge_from_its_latch_and_passes_the_baseline():
    k = ir.KernelBuilder()
    n = k.uniform("n", ir.i32)
    with k.range(n, -n, n // 3) as i:
        with k.if_(i % n == 1):
            k.continue_()
        with k.if_(i == 5):
            k.break_()
    program = k.finish()
    gen9.validate(program)
    order = {block.name: position for position, block in enumerate(program.blocks)}
    (head,) = [block for block in program.blocks if isinstance(block.merge, ir.LoopMerge)]
    backward = [
        (block.name, edge.target)
        for block in program.blocks
        for edge in block.edges
        if order[edge.target] <= order[block.name]
    ]
    assert backward == [(head.merge.continue_at, head.name)]
    assert order[head.merge.merge] == order[head.merge.continue_at] + 1


def test_each_instruction_has_the_line_that_made_it():
    k = ir.KernelBuilder()
    first = inspect.currentframe().f_lineno
    n = k.uniform("n", ir.u32)
    v = k.var(0)
    with contextlib.ExitStack() as stack:
        i = stack.enter_context(k.range(n))
        v += i
    found = [(i.opcode.name, i.location.line - first) for i in k.finish().instructions()]
    loop = [("mov", 4), ("cmp", 4), ("add", 5), ("add", 4), ("cmp", 4)]
    assert found == [("mov", 2), ("uniform", 1), *loop]
    assert {i.location.file for i in k.finish().instructions()} == {__file__}


def test_deep_nests_and_long_chains_need_no_recursion():
    k = ir.KernelBuilder()
    out, i = k.buffer("out", ir.u32), k.global_id(0)
    with contextlib.ExitStack() as stack:
        for depth in range(2000):
            stack.enter_context(k.if_(i > depth))
        out[0] = i
    for arm in range(2000):
        with k.elif_(lambda arm=arm: i == arm):
            out[1] = arm
    program = k.finish()
    ir.validate(program)
    assert names(program).count("cmp") == 4000


def test_every_opcode_on_values_has_a_spelling():
    by_operator = "mov convert add sub mul div and or xor not cmp array_length call"
    by_operator += " index assert"  # the last is a keyword, so it is k.assert_
    by_operator += " buffer_address"  # a.address
    block_level = "parallel_copy surface_read surface_write surface_message"
    block_level += " domain forget forget_array"
    block_level += " buffer_length"  # for SPIR-V's arrays of buffers, which the builder lacks
    k = ir.KernelBuilder()
    array = k.buffer("a", ir.u32)
    rest = {n for n in OPCODES if not (hasattr(k, n) or hasattr(array, n) or n.startswith("flag_"))}
    rest -= {n for n, row in OPCODES.items() if row.has(ir.opcodes.Trait.IMAGE)}  # k.image has them
    assert rest == {*by_operator.split(), *block_level.split()}


def test_numbers_alone_have_a_default_type():
    k = ir.KernelBuilder()
    values = k.var(0), k.var(-1), k.var(0.0), k.var(True), k.select(True, 1, -1), k.sqrt(2)
    assert [v.type for v in values] == [ir.u32, ir.i32, ir.f32, bool, ir.i32, ir.f32]
    k.var(k.undef(ir.i16)).set(k.const(ir.i16.dtype.type(3)))
    ir.validate(k.finish())


@pytest.mark.parametrize(("name", "shown"), [("saxpy", "equals numpy"), ("demo", "SIMD32")])
def test_examples(name, shown, capsys):
    try:
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    except SystemExit as end:
        assert end.code == 0
    assert shown in capsys.readouterr().out


@pytest.mark.parametrize("contract", [False, True])
def test_contract_marks_the_float_sums_and_products(contract):
    k = ir.KernelBuilder(contract=contract)
    x, i = k.buffer("x", ir.f32), k.uniform("i", ir.u32)
    x[i * i + i] = (x[0] * x[1] + x[2] - x[3]) / x[4]
    marked = [i.opcode.name for i in k.finish().instructions() if i.contract]
    assert marked == (["mul", "add", "sub"] if contract else [])
