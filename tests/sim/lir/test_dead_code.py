"""Dead-code elimination keeps what an effect depends on, and nothing else."""

from ir.types import u32
from sim.lir import opcodes as lir
from sim.lir.builder import Builder
from sim.lir.code import Block, Const, Exit, Space, SpaceKind, table
from sim.lir.dead_code import remove_dead_code

OUT = Space(SpaceKind.BUFFER, 0, 0, "out")
FILE = Space(SpaceKind.REGISTERS, 32, 96, "registers")
ONE = Const(1, u32, 8)


def row(number):
    return table(range(32 * number, 32 * number + 32, 4))


def survivors(builder, condition=None):
    """The positions of the ops that stay, in a block that loops."""
    ops = builder.take_ops()
    (block,) = remove_dead_code([Block(ops, 1, Exit.BRANCH, 0, 0, 0, condition)])
    return [ops.index(op) for op in block.ops]


def test_a_variable_that_only_feeds_itself_is_dead():
    b = Builder()
    idle, count = b.variable(u32, 8), b.variable(u32, 8)
    b.write(idle, lir.ADD, idle, ONE)
    condition = b.compare(lir.CMP_LT, count, ONE)
    b.write(count, lir.ADD, count, ONE)  # the next turn reads it
    assert survivors(b, condition) == [1, 2]


def test_an_unread_load_stays_if_it_could_be_out_of_bounds():
    b = Builder()
    b.value(lir.LOAD, u32, 8, b.value(lir.LOCAL_INDEX, u32, 8), space=OUT)
    b.value(lir.LOAD, u32, 8, row(0), space=FILE)
    assert survivors(b) == [0, 1]


def test_a_store_to_the_register_file_stays_if_a_needed_load_overlaps_it():
    b = Builder()
    b.effect(lir.STORE, row(0), ONE, space=FILE)
    b.effect(lir.STORE, row(1), b.value(lir.LOAD, u32, 8, row(0), space=FILE), space=FILE)
    b.effect(lir.STORE, row(2), ONE, space=FILE)
    b.effect(lir.STORE, ONE, b.value(lir.LOAD, u32, 8, Const(92, u32, 8), space=FILE), space=OUT)
    assert survivors(b) == [3, 4, 5]


def test_an_indirect_load_keeps_every_store_to_its_space():
    b = Builder()
    b.effect(lir.STORE, row(0), ONE, space=FILE)
    b.effect(lir.STORE, row(0), ONE, space=Space(SpaceKind.REGISTERS, 0, 32, "flags"))
    b.value(lir.LOAD, u32, 8, b.variable(u32, 8), space=FILE)
    assert survivors(b) == [0, 2]
