"""A compiled binary takes what its program took, and fails as it did."""

import attrs
import numpy as np
import pytest

import gen9
import ir
import sim
from gen9.compiler.metadata import build_binary
from ir.declarations import Extent, PrivateArray
from tests.gen9.validation.machine_code import assembled


def with_fields(declarations, **changes):
    return [attrs.evolve(each, **changes.get(each.name, {})) for each in declarations]


def every_kind_of_argument():
    k = ir.KernelBuilder("sums", workgroup_size=4)
    out = k.buffer("out", ir.u32, binding=5)
    names = ("far", "first", "second", "maybe", "own")
    buffers = [k.buffer(name, ir.u32, binding=10 + n) for n, name in enumerate(names)]
    values = [k.uniform(name, ir.u32) for name in ("base", "extra", "fixed")]
    i = k.global_id(0)
    with k.if_(i < out.length):
        total = sum(values[1:], values[0])
        for buffer in buffers:
            with k.if_(i < buffer.length):
                out[i] += buffer[i]
        out[i] += total
    program = k.finish()
    return attrs.evolve(
        program,
        buffers=with_fields(
            program.buffers,
            far={"set": 2, "binding": 1, "aliases": ["Far"]},
            first={"binding": 7, "element": 0, "aliases": ["pair"]},
            second={"binding": 7, "element": 1},
            maybe={"optional": True},
            own={"contents": np.uint32([5000, 6000]).tobytes()},
        ),
        uniforms=with_fields(
            program.uniforms,
            base={"offset": 8},
            extra={"offset": 20, "optional": True},
            fixed={"offset": 24, "contents": [70000]},
        ),
    )


@pytest.fixture(scope="module")
def kernels():
    program = every_kind_of_argument()
    return program, gen9.load_binary(gen9.compile(program).to_bytes())


A = np.arange(4, dtype=np.uint32)
A.flags.writeable = False
GIVEN = {"far": A, "first": 10 * A, "second": 100 * A, "base": 3}
SUMS = 111 * A + 70003 + [5000, 6000, 0, 0]


def without(*names):
    return {name: value for name, value in GIVEN.items() if name not in names}


@pytest.mark.parametrize(
    ("key", "args", "pushed", "more"),
    [
        ("out", GIVEN, None, 0),
        (5, {(2, 1): A, 7: [10 * A, 100 * A], "base": 3}, None, 0),
        ((0, 5), {"Far": A, "pair": (10 * A, 100 * A), "base": 3}, None, 0),
        ("out", {**GIVEN, "maybe": A[:3], "extra": 9}, None, [9, 10, 11, 9]),
        ("out", without("base"), np.uint32([1, 1, 3]).tobytes(), 0),
        ("out", GIVEN, np.uint32([1, 1, 1, 1, 1, 40, 1]).tobytes(), 40),
    ],
)
def test_the_same_keys(kernels, key, args, pushed, more):
    for kernel in kernels:
        out = np.zeros(4, np.uint32)
        sim.run(kernel, {key: out, **args}, push_constants=pushed)
        np.testing.assert_array_equal(out, SUMS + more)


@pytest.mark.parametrize(
    ("args", "options"),
    [
        *((without(name), {}) for name in GIVEN),
        *(({**GIVEN, key: A}, {}) for key in (0, 1, 5, 6, 7, 14, "own", "fixed", "bass", "Far")),
        ({**GIVEN, "far": A.astype(np.float32)}, {}),
        ({**GIVEN, "out": A}, {}),
        ({**GIVEN, "base": -1}, {}),
        ({**without("first", "second"), 7: [A, A, A]}, {}),
        (without("base"), {"push_constants": bytes(11)}),
        (GIVEN, {"workgroup_size": 8}),
    ],
)
def test_the_same_errors(kernels, args, options):
    messages = set()
    for kernel in kernels:
        with pytest.raises(sim.ArgumentError) as caught:
            sim.run(kernel, {"out": np.zeros(4, np.uint32), **args}, **options)
        messages.add(str(caught.value))
    assert len(messages) == 1


def test_an_indexed_uniform_with_padding():
    b = ir.Builder(workgroup_size=8)
    out, table = b.add_buffer("out", ir.u32), b.add_uniform("t", ir.u32, length=8, padding=[3, 7])
    block, i, value = b.add_block("entry"), b.add_register(ir.u32), b.add_register(ir.u32)
    b.emit(block, "global_id", i, ir.Imm.of(0))
    b.emit(block, "mul", i, i, ir.Imm.of(4))
    b.emit(block, "load", value, table, i)
    b.emit(block, "store", (), out, i, value)
    b.set_terminator(block, ir.EndThread())
    result = np.ones(8, np.uint32)
    sim.run(gen9.compile(b.finish()), {"out": result, "t": [1, 2, 3, 4, 5, 6]})
    assert result.tolist() == [1, 2, 3, 0, 4, 5, 6, 0]


def test_a_full_binding_table():
    k = ir.KernelBuilder("many", workgroup_size=1)
    for n in range(240):
        k.buffer(f"b{n}", ir.u32, binding=239 - n)[0] = n
    arrays = np.zeros((240, 1), np.uint32)
    sim.run(gen9.compile(k.finish()), dict(enumerate(arrays)), engine="interpreter")
    assert arrays.ravel().tolist() == list(range(239, -1, -1))


def test_arguments_may_have_the_names_that_lifting_uses():
    k = ir.KernelBuilder("names", workgroup_size=2)
    out, tile, i = k.buffer("shared memory", ir.u32), k.shared("tile", ir.u32, 2), k.local_id(0)
    tile[i] = i + 5
    k.barrier()
    out[i] = tile[1 - i]
    binary, result = gen9.compile(k.finish()), np.zeros(2, np.uint32)
    sim.run(binary, {"shared memory": result})
    assert result.tolist() == [6, 5]
    assert (binary.shared_bytes, binary.debug.shared_arrays) == (8, (Extent("tile", ir.u32, 0, 8),))


SOURCE = """\
k = ir.KernelBuilder("faulty", workgroup_size=8)
data = k.buffer("data", ir.u32)
data[k.global_id(0)] = 1
with k.while_(lambda: data[0] == k.uniform("stuck", ir.u32)):
    data[1] += 1
"""


def faulty(file):
    names = {"ir": ir}
    exec(compile(SOURCE, file, "exec"), names)
    return gen9.compile(names["k"].finish())


def test_a_run_names_the_source_line_and_the_byte():
    binaries = {file: faulty(file) for file in ("one.py", "two.py")}
    assert len(set(binaries.values())) == 1
    for file, binary in binaries.items():
        with pytest.warns(sim.OutOfBoundsWarning, match=rf"^{file}:3: .*'data'.*send.* at byte \d"):
            sim.run(binary, {"data": np.zeros(4, np.uint32), "stuck": 0})
        with pytest.raises(sim.StepLimitError, match=r"at byte \d") as caught:
            sim.run(binary, {"data": np.zeros(8, np.uint32), "stuck": 1}, max_steps=500)
        assert caught.value.location in (ir.Location(file, 4), ir.Location(file, 5))


def test_unreachable_code_is_named():
    b = ir.Builder(workgroup_size=8)
    b.set_terminator(b.add_block("entry"), ir.Unreachable())
    with pytest.raises(sim.ExecutionError, match=r"test_metadata\.py:.*byte \d.*unreachable"):
        sim.run(gen9.compile(b.finish()))


def test_source_lines_are_comments_that_iga64_skips():
    binary = faulty("odd\nname.py")
    plain, noted = binary.disassemble(), binary.disassemble(source=True)
    assert "name.py" not in plain
    assert [line for line in noted.splitlines() if line[:2] != "//"] == plain.splitlines()
    before_first_store = noted[: noted.index(" send")].splitlines()
    assert [line for line in before_first_store if line[:2] == "//"][-1].startswith(
        "// odd?name.py:3, block "
    )
    assert assembled(noted) == assembled(plain)


def test_a_program_that_is_not_the_last_ir_is_refused():
    program = every_kind_of_argument()
    for changes in (
        {"private_arrays": [PrivateArray("own", ir.u32, 4)]},
        {"payload": ir.PayloadLayout(local_id_x=ir.VReg(0, ir.u16))},
        {"payload": ir.PayloadLayout(header=ir.Grf(1, ir.u32))},
    ):
        with pytest.raises(ir.BuildError):
            build_binary(attrs.evolve(program, **changes), b"", [])
