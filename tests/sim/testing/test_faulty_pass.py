import subprocess
import sys

import attrs
import numpy as np
import pytest

import gen9
import ir
import sim
from sim.testing import find_faulty_pass
from sim.tools.differences import buffers_of, first_difference


def kernel():
    k = ir.KernelBuilder("falling", workgroup_size=8)
    x, y = k.buffer("x", ir.f32), k.buffer("y", ir.f32)
    i = k.global_id(0)
    y[i] = x[i] * k.uniform("a", ir.f32) - y[i]
    return k.finish()


def arguments():
    y = np.zeros(16, np.float32)
    y[11:] = 5
    return {"x": np.arange(16, dtype=np.float32), "y": y, "a": 2.0}


def rewriting(name, change):
    def transform(program):
        blocks = [
            attrs.evolve(block, instructions=map(change, block.instructions))
            for block in program.blocks
        ]
        return attrs.evolve(program, blocks=blocks)

    return ir.Pass(name, transform)


def add_for_sub(instruction):
    return (
        attrs.evolve(instruction, opcode="add") if instruction.opcode.name == "sub" else instruction
    )


def with_pass(step):
    return gen9.PIPELINE.insert(step, after="fold-constants")


def ending_in(make_terminator):
    def transform(program):
        *blocks, last = program.blocks
        spin = ir.Block("spin", terminator=make_terminator("spin"))
        last = attrs.evolve(last, terminator=ir.Jump("spin"))
        return attrs.evolve(program, blocks=[*blocks, last, spin])

    return ir.Pass("bad-end", transform)


def test_the_pipeline_has_no_faulty_pass_and_the_arguments_stay():
    args = arguments()
    assert find_faulty_pass(kernel(), args, groups=2) is None
    np.testing.assert_equal(args, arguments())


@pytest.mark.parametrize("engine", ["interpreter", "native"])
def test_a_wrong_pass_is_named_with_the_element_and_the_ir(engine):
    pipeline = with_pass(rewriting("add-for-sub", add_for_sub))
    fault = find_faulty_pass(kernel(), arguments(), groups=2, pipeline=pipeline, engine=engine)
    assert (fault.name, fault.buffer, fault.element) == ("add-for-sub", "y", 11)
    assert (fault.expected, fault.found, fault.error) == (22 - 5, 22 + 5, None)
    assert " = sub" in str(fault.before)
    assert " = sub" not in str(fault.after)
    headline, *diff = str(fault).splitlines()
    assert headline == "pass 'add-for-sub' changes y[11] from 17.0 to 27.0"
    assert any(line.startswith("-") and " = sub" in line for line in diff)
    assert any(line.startswith("+") and " = add" in line for line in diff)


def test_a_buffer_bound_by_number_or_as_bytes_is_named_and_typed():
    x, y, a = arguments().values()
    pipeline = with_pass(rewriting("add-for-sub", add_for_sub))
    fault = find_faulty_pass(kernel(), {0: x, 1: y.view(np.uint8), "a": a}, 2, pipeline=pipeline)
    assert (fault.buffer, fault.element, fault.found) == ("y", 11, 27)


@pytest.mark.parametrize(
    ("terminator", "error"),
    [(ir.Jump, sim.StepLimitError), (lambda _: ir.Unreachable(), sim.ExecutionError)],
)
def test_a_stage_that_does_not_end_is_at_fault(terminator, error):
    pipeline = with_pass(ending_in(terminator))
    fault = find_faulty_pass(kernel(), arguments(), pipeline=pipeline)
    assert (fault.name, type(fault.error), fault.buffer) == ("bad-end", error, None)
    assert str(fault).startswith("after pass 'bad-end', the kernel fails: ")


def test_a_fault_of_the_input_is_raised():
    with pytest.raises(sim.StepLimitError):
        find_faulty_pass(ending_in(ir.Jump)(kernel()), arguments(), max_steps=1000)
    with pytest.raises(sim.ArgumentError, match="'y'"):
        find_faulty_pass(kernel(), {"x": np.zeros(8, np.float32), "a": 1.0})
    with pytest.raises(sim.ArgumentError, match="give a mapping"):
        find_faulty_pass(kernel(), [1, 2])


def test_contraction_sets_a_new_baseline():
    program = ir.parse("""gir 1
    kernel square
    buffer @x: f32
    entry:
      %x:f32 = load @x, 0
      %y = mul %x, %x
      %z = sub %y, 1.0
      store @x, 0, %z
      end_thread
    """)
    program = rewriting(
        "allow", lambda i: attrs.evolve(i, contract=i.opcode.name in ("mul", "sub"))
    )(program)
    x = np.array([1 + 2**-12], np.float32)
    rounded_twice, rounded_once = x.copy(), x.copy()
    sim.run(program, {"x": rounded_twice})
    sim.run(gen9.compile(program), {"x": rounded_once})
    assert (rounded_twice[0], rounded_once[0]) == (2**-11, 2**-11 + 2**-24)
    assert find_faulty_pass(program, {"x": x}) is None


def test_a_wrong_encoding_is_blamed_on_encode(monkeypatch):
    from gen9.compiler import emit

    def clamped(instruction):
        clamps = instruction.opcode.name in ("mul", "fma") and instruction.results[0].type.is_float
        return attrs.evolve(instruction, saturate=clamps)

    real = emit.emit
    monkeypatch.setattr(emit, "emit", lambda p: real(rewriting("clamp", clamped)(p)))
    fault = find_faulty_pass(kernel(), arguments())
    assert (fault.name, fault.buffer, fault.element, fault.expected) == ("encode", "y", 1, 2)
    assert fault.after.disassemble().splitlines()[0] in str(fault)


def test_nan_payloads_do_not_count_and_the_sign_of_zero_does():
    def floats(*bits):
        return {"y": np.array(bits, np.uint32).view(np.float32)}

    assert first_difference(floats(0x7FC00000, 0), floats(0xFFC00001, 0)) is None
    assert first_difference(floats(0x7FC00000, 0), floats(0x7FC00001, 1 << 31)).element == 1
    assert first_difference(floats(0x7FC00000), floats(0x7F800000)).element == 0


def test_records_are_compared_field_by_field():
    old = np.zeros((2, 2), [("position", np.float32, 3), ("count", np.uint32)])
    old["position"] = np.nan
    new = old.copy()
    new["position"] = -np.nan
    new["count"][1, 0] = 7
    runs = (buffers_of(kernel(), {"x": np.zeros(0, np.float32), "y": y}) for y in (old, new))
    assert first_difference(*runs)[:2] == ("y", 2)


def test_it_is_there_without_hypothesis_numba_or_the_passes():
    code = (
        "import sys, sim.testing.generator.programs; sim.testing.find_faulty_pass; "
        "assert not {'hypothesis', 'numba', 'gen9.compiler.pipeline'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_case_brings_its_own_arguments_and_grid():
    case = sim.testing.Case(kernel(), arguments(), 2)
    fault = find_faulty_pass(case, pipeline=[rewriting("flip", add_for_sub), *gen9.PIPELINE])
    assert (fault.name, fault.element) == ("flip", 11)
    with pytest.raises(sim.ArgumentError, match="its own args"):
        find_faulty_pass(case, arguments())
