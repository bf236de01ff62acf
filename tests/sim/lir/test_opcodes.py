"""Holds both engines to the op table."""

import pickle

import llvmlite.binding as llvm
import pytest

from ir.declarations import Buffer
from ir.types import u32
from sim.engines.interpreter.handlers import module_text
from sim.engines.interpreter.packing import pack
from sim.engines.llvm.alu import emit_alu
from sim.engines.llvm.text import Body, Module
from sim.engines.native.plan import ThreadPlan
from sim.engines.native.worker import emit_worker
from sim.lir import opcodes as lir
from sim.lir.code import Block, Const, Exit, Kernel, Op, Space, SpaceKind, Var

ROWS = list(lir.OPCODES.values())


def kernel_of_one(opcode):
    """A kernel with one op, whose arguments are variables."""
    result, types = list(opcode.signatures())[-1]
    variables = tuple(Var(n, type, 8) for n, type in enumerate((result, *types)))
    takes_space = opcode.is_access or opcode is lir.SIZE
    op = Op(
        opcode,
        variables[0] if opcode.result else None,
        variables[1:],
        origin=0,
        enable=Const(1, None, 8) if opcode is lir.HOOK else None,
        space=Space(SpaceKind.BUFFER, 0, 0, "out") if takes_space else None,
    )
    return Kernel(
        blocks=(Block((op,), 2, Exit.END, 0),),
        variables=variables,
        width=8,
        workgroup_size=(16, 1, 1),
        buffers=(Buffer("out", u32, 0),),
        shared_bytes=0,
        private_bytes=0,
        private_channels=8,
        register_bytes=0,
        width_matters=True,
        origins=(),
    )


@pytest.mark.parametrize("opcode", [row for row in ROWS if row.is_lanewise], ids=str)
def test_a_lanewise_row_has_an_emitter_for_each_of_its_types(opcode):
    """If this fails, add the row to the tables of sim/engines/llvm/alu.py."""
    for result, types in opcode.signatures():
        assert emit_alu(Body(Module()), opcode, result, types, 8, ["%a"] * len(types))


@pytest.mark.parametrize("opcode", [row for row in ROWS if not row.is_pseudo], ids=str)
def test_both_engines_take_the_row(opcode):
    kernel = kernel_of_one(opcode)
    pack(kernel)
    llvm.parse_assembly(emit_worker(ThreadPlan(kernel, 8), frozenset())[0]).verify()


def test_the_interpreter_defines_every_handler_that_it_numbers():
    llvm.parse_assembly(module_text(hardware_f16=False)).verify()


@pytest.mark.parametrize("opcode", [row for row in ROWS if row.is_pseudo], ids=str)
def test_a_row_that_no_engine_knows_is_not_run_as_another(opcode):
    kernel = kernel_of_one(opcode)
    with pytest.raises((KeyError, IndexError, AssertionError)):
        pack(kernel)
    with pytest.raises((KeyError, IndexError, AssertionError)):
        emit_worker(ThreadPlan(kernel, 8), frozenset())


def test_rows_keep_their_identity_when_pickled():
    assert all(pickle.loads(pickle.dumps(row)) is row for row in ROWS)
