import attrs
import numpy as np
import pytest

import ir
from tests.ir.build.kernel.running import assert_gives

HEAD = "gir 1\nkernel k workgroup_size=(8, 1, 1) width=8\nbuffer @out: u32 binding=0\n"


def inlined(program):
    ir.validate(program)
    result = ir.inline_calls(program)
    ir.validate(result)
    assert ir.Property.CALLS in result.properties and not result.functions
    return result


def chain(depth, calls_each):
    k = ir.KernelBuilder(workgroup_size=8)
    f = k.function(ir.u32, returns=ir.u32, name="leaf")(lambda x: x + 1)
    for level in range(depth):

        def body(x, callee=f):
            for _ in range(calls_each):
                x = callee(x)
            return x

        f = k.function(ir.u32, returns=ir.u32, name=f"f{level}")(body)
    i = k.global_id(0)
    k.buffer("out", ir.u32)[i] = f(i)
    return k.finish()


def test_a_program_without_functions_keeps_its_blocks():
    program = ir.KernelBuilder().finish()
    assert inlined(program).blocks is program.blocks


def test_each_call_gets_its_own_copy():
    assert_gives(inlined(chain(3, 2)), {}, {"out": np.arange(8, dtype=np.uint32) + 8})


def test_a_deep_chain_needs_no_recursion_and_keeps_names_short():
    result = inlined(chain(1500, 1))
    assert len(result.blocks) == 1 + 2 * 1501
    assert max(len(block.name) for block in result.blocks) < 30


def test_exponential_growth_is_refused():
    with pytest.raises(ir.UnsupportedError, match="from a loop"):
        ir.inline_calls(chain(60, 2))


def test_recursion_is_refused():
    text = HEAD + "entry:\n call @f\n end_thread\nfunction @f\nstart:\n call @f\n return\n"
    with pytest.raises(ir.BuildError, match="'f' is recursive"):
        ir.inline_calls(ir.parse(text))


def test_arguments_and_results_are_copied_all_at_once():
    text = """
    entry:
      %a:u32 = global_id 0
      %at:u32 = shl %a, 2
      %b:u32 = mov 100:u32
      %b, %a, null:u32 = call @same, %b, %a
      %r:u32 = sub %b, %a
      store @out, %at, %r
      end_thread
    function @same -> u32, u32, u32
    start(%a, %b):
      return %a, %b, %a
    """
    assert_gives(inlined(ir.parse(HEAD + text)), {}, {"out": 100 - np.arange(8, dtype=np.uint32)})


def test_a_function_whose_entry_is_a_loop():
    text = """
    entry:
      %i:u32 = global_id 0
      %at:u32 = shl %i, 2
      %r:u32 = call @triangle, %i, 0:u32
      store @out, %at, %r
      end_thread
    function @triangle -> u32
    start(%n:u32, %sum:u32) loop_merge(done, start):
      %next:u32 = add %sum, %n
      %less:u32 = call @decrement, %n
      $more = cmp.gt %n, 0:u32
      branch $more, start(%less, %next), done
    done:
      return %next
    function @decrement -> u32
    start(%x:u32):
      %y:u32 = sub %x, 1:u32
      return %y
    """
    result = inlined(ir.parse(HEAD + text))
    (head,) = [block for block in result.blocks if block.merge]
    (latch,) = [block for block in result.blocks if isinstance(block.terminator, ir.Branch)]
    assert head.merge == ir.LoopMerge(latch.terminator.otherwise.target, latch.name)
    assert latch.terminator.taken.target == head.name
    assert_gives(result, {}, {"out": np.arange(8).cumsum().astype(np.uint32)})


def test_a_selection_stays_with_its_branch_and_locations_survive():
    k = ir.KernelBuilder()
    is_odd = k.function(ir.u32, returns=bool)(lambda x: x % 2 == 1)
    with k.if_(is_odd(k.global_id(0))):
        k.barrier()
    program = k.finish()
    result = inlined(program)
    (head,) = [block for block in result.blocks if block.merge]
    assert isinstance(head.terminator, ir.Branch) and head.merge == program.blocks[0].merge
    locations = [{i.location for i in p.instructions()} for p in (program, result)]
    assert locations[0] == locations[1]


def test_new_parallel_copies_take_back_that_property():
    program = attrs.evolve(chain(1, 1), properties=ir.Property.PARALLEL_COPIES)
    assert inlined(program).properties == ir.Property.CALLS
