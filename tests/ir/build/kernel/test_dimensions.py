"""Arrays of several dimensions give numpy's elements, and zero outside any one dimension."""

import functools
import pickle

import attrs
import numpy as np
import pytest

import gen9
import ir
import sim
import sim.testing

pytestmark = pytest.mark.filterwarnings("ignore::sim.OutOfBoundsWarning")

LANES = 64


def forms(program):
    """The program on each engine, and compiled."""
    return [(program, "interpreter"), (program, "native"), (gen9.compile(program), "interpreter")]


def numbered(*shape):
    return np.arange(1, np.prod(shape, dtype=int) + 1, dtype=np.int32).reshape(shape)


def element(array, index):
    is_inside = all(0 <= i < length for i, length in zip(index, array.shape, strict=True))
    return array[tuple(index)] if is_inside else 0


def stray_indices(shape):
    """Indices in and around a shape, and some whose offsets would wrap into it."""
    rng = np.random.default_rng(0)
    far = [-(2**31), 2**30, 2**30 + 1, 2**29, 2**31 - 1]
    columns = [rng.choice([*range(n)] * 8 + [-1, n, n + 1, *far], LANES) for n in shape]
    return np.stack(columns, axis=1).astype(np.int32)


@functools.cache
def gather(type):
    k = ir.KernelBuilder("gather", workgroup_size=LANES)
    a, at = k.buffer("a", type), k.buffer("at", ir.i32[:, len(type.shape)])
    i = k.global_id(0)
    k.buffer("out", ir.i32[:])[i] = a[tuple(at[i, axis] for axis in range(a.ndim))]
    return k.finish()


def gather_args(a):
    return {"a": a, "at": stray_indices(a.shape), "out": np.full(LANES, -1, np.int32)}


def gathered(a, at, out=None):
    return [element(a, index) for index in at]


@pytest.mark.parametrize(
    ("type", "arrays"),
    [
        (ir.i32[:, :], [numbered(3, 4), numbered(5, 2).T, numbered(6, 8)[::-2, 1::3]]),
        (ir.i32[:, :], [numbered(0, 4), numbered(4, 0), np.asfortranarray(numbered(2, 3))]),
        (ir.i32[:, 4], [numbered(3, 4), numbered(0, 4)]),
        (ir.i32[2, :, :], [numbered(2, 3, 4), numbered(4, 1, 2).T]),
    ],
)
def test_one_kernel_reads_any_shape(type, arrays):
    for kernel, engine in forms(gather(type)):
        for a in arrays:
            args = gather_args(a)
            sim.run(kernel, args, engine=engine)
            assert args["out"].tolist() == gathered(**args)


@pytest.mark.parametrize("memory", ["buffer", "shared", "private"])
def test_a_write_outside_one_dimension_is_dropped(memory):
    k = ir.KernelBuilder()
    at, out = k.buffer("at", ir.i32[:, 2]), k.buffer("out", ir.i32[:, :])
    a = out if memory == "buffer" else getattr(k, memory)("a", ir.i32, (3, 4))
    with k.range(3) as y, k.range(4) as x:
        a[y][x] = 0
    with k.range(at.length) as n:
        if memory == "private":
            a[at[n, 0], at[n, 1]] += 1
        else:
            a.atomic_add((at[n, 0], at[n, 1]), 1)
    with k.range(3) as y, k.range(4) as x:
        out[y, x] = a[y, x]
    indices = stray_indices((3, 4))
    counts = [[indices.tolist().count([y, x]) for x in range(4)] for y in range(3)]
    for kernel, engine in forms(k.finish())[::2]:
        found = numbered(4, 3).T
        with pytest.warns(sim.OutOfBoundsWarning):
            sim.run(kernel, {"at": indices, "out": found}, engine=engine)
        assert found.tolist() == counts


def test_lengths_follow_the_uniforms_that_push_constants_give():
    k = ir.KernelBuilder()
    a, out = k.buffer("a", ir.i32[:, 3, :]), k.buffer("out", ir.u32[7])
    for n, value in enumerate([*a.shape, a.size, a.length, a[0].size, k.uniform("u", ir.u32)]):
        out[n] = value
    assert (a.ndim, a[0].ndim, a.shape[1], out.shape) == (3, 2, 3, (7,))
    found = np.zeros(7, np.uint32)
    sim.run(k.finish(), {"a": numbered(2, 3, 5), "out": found}, push_constants=b"\x09\0\0\0")
    assert found.tolist() == [2, 3, 5, 30, 2, 15, 9]


def test_a_row_keeps_the_index_that_a_variable_had():
    k = ir.KernelBuilder()
    a, y = k.buffer("a", ir.i32[:, :]), k.var(0)
    row = a[y]
    y += 1
    row[1] = a[y, 0]
    found = numbered(2, 2)
    sim.run(k.finish(), {"a": found})
    assert found.tolist() == [[1, 3], [3, 4]]


def test_findings_name_the_dimension_and_the_element():
    k = ir.KernelBuilder(workgroup_size=4)
    a, tile = k.buffer("a", ir.i32[:, :]), k.shared("tile", ir.i32, (2, 3))
    tile[1, 2] = a[0, k.global_id(0)]
    program = k.finish()
    for kernel in (program, gen9.compile(program)):
        report = str(sim.check(kernel, {"a": numbered(2, 3)}))
        assert "index 3 is outside dimension 1 of a, which has length 3" in report
        assert "tile[1, 2]" in report


def test_a_finding_names_an_index_whose_offset_is_all_ones():
    k = ir.KernelBuilder()
    k.buffer("a", ir.u8[:, :])[0, k.uniform("x", ir.i32)] = 1
    report = sim.check(k.finish(), {"a": np.zeros((2, 3), np.uint8), "x": -1})
    assert "index -1 is outside dimension 1 of a" in str(report)


def test_shapes_survive_text_pickles_binaries_and_cases(tmp_path):
    program = gather(ir.i32[:, :])
    gen9.compile(program).save(tmp_path / "k.g9bin")
    kernels = ir.parse(str(program)), pickle.loads(pickle.dumps(program))
    for kernel in (*kernels, gen9.load_binary(tmp_path / "k.g9bin")):
        args = gather_args(numbered(5, 3).T)
        sim.run(kernel, args, engine="interpreter")
        assert args["out"].tolist() == gathered(**args)
    assert sim.testing.Case.parse(str(sim.testing.Case(program, args))).run()["out"].tolist() == (
        gathered(**args)
    )


@pytest.mark.slow
def test_the_tools_take_shapes():
    program, args = gather(ir.i32[:, :]), gather_args(numbered(5, 3).T)
    args["at"] %= 3
    sim.testing.assert_matches(program, lambda **given: {"out": gathered(**given)}, args)
    assert sim.profile(program, args).instructions
    assert len(sim.compare_widths(program, args).rows) == 3
    case = sim.testing.reduce(sim.testing.Case(program, args), lambda c: np.any(c.run().get("out")))
    assert case.run()["out"].any()
    assert all(case.args[b.name].ndim == len(b.shape) for b in case.program.buffers)
    assert sum(array.size for array in case.args.values()) < 16


@pytest.mark.slow
def test_the_debugger_takes_an_index_for_each_dimension():
    k = ir.KernelBuilder(workgroup_size=3)
    a = k.buffer("a", ir.i32[:, :])
    with k.range(2) as y:
        a[y, k.global_id(0)] = 0
    with sim.Debugger(k.finish(), {"a": numbered(2, 3)}) as debugger:
        with pytest.raises(sim.ArgumentError, match="no element 0, 3; it has 2 by 3"):
            debugger.watch("a", (0, 3))
        debugger.break_at(block="entry", condition="a[1, 2] != 6")
        debugger.watch("a", (0, 2))
        assert debugger.resume().changes[0].old == 3
        assert debugger.memory("a").tolist() == [[0, 0, 0], [4, 5, 6]]


@pytest.mark.parametrize(
    ("array", "why"),
    [
        (numbered(8), r"dimensions \[:, 4\], but its array has shape \(8,\)"),
        (numbered(2, 3), r"dimensions \[:, 4\], but its array has shape \(2, 3\)"),
        (np.zeros((2, 4)), "holds i32, but its array is float64"),
        (np.zeros((2, 4), np.uint8), "holds i32, but its array is uint8"),
    ],
)
def test_an_array_that_does_not_fit_is_refused(array, why):
    with pytest.raises(sim.ArgumentError, match=why):
        sim.run(gather(ir.i32[:, 4]), gather_args(numbered(1, 4)) | {"a": array})


@pytest.mark.parametrize(
    ("misuse", "why"),
    [
        (lambda k, a: a[0, 0, 0], "has 2 dimensions, but is indexed in 3"),
        (lambda k, a: a.atomic_add(0, 1), "has 2 dimensions, but is indexed in 1"),
        (lambda k, a: a[0, 4], "index 4 is outside dimension 1 of 'a'; give 0 to 3"),
        (lambda k, a: a[-1], "index -1 is outside dimension 0 of 'a'"),
        (lambda k, a: a[:, 0], "give an int, or a u32 or i32 value"),
        (lambda k, a: a[0] + k.const(1), "is a whole array"),
        (lambda k, a: ir.f32[1:], "give `:` or a positive int"),
        (lambda k, a: ir.f32[0], "give `:` or a positive int"),
        (lambda k, a: k.shared("t", ir.f32, (4, 0)), "at least 1"),
    ],
)
def test_misuse_is_refused_at_its_line(misuse, why):
    k = ir.KernelBuilder()
    with pytest.raises(ir.BuildError, match=f"test_dimensions.py.*{why}"):
        misuse(k, k.buffer("a", ir.i32[:, 4]))


def test_a_uniform_measures_only_a_dimension_that_exists():
    program = gather(ir.i32[:, :])
    buffers = [attrs.evolve(buffer, shape=()) for buffer in program.buffers]
    with pytest.raises(ir.ValidationError, match="measures dimension 0 of 'a'"):
        ir.validate(attrs.evolve(program, buffers=buffers))
