"""Arrays of records, against the same work in numpy."""

import pickle

import numpy as np
import pytest

import gen9
import ir
import sim

TAG = np.dtype([("kind", "u1"), ("alive", "?"), ("age", "i2")])
BODY = np.dtype(
    [("pos", "f4", 3), ("mass", "f4"), ("id", "i8"), ("tags", TAG, 2), ("hist", "u4", (2, 5))],
    align=True,
)
PAIR = np.dtype([("key", "f4"), ("count", "u4")])


def bodies(count=4):
    array, random = np.zeros(count, BODY), np.random.default_rng(1)
    for part in (array, array["tags"]):
        for name in set(part.dtype.names) - {"tags"}:
            part[name] = random.integers(1, 99, part[name].shape)
    return array


def assert_gives(program, args, expected, *, compiled=True):
    for kernel in [program, gen9.compile(program)] if compiled else [program]:
        bound = {name: array.copy() for name, array in args.items()}
        assert not sim.check(kernel, bound).findings
        for name, array in expected.items():
            np.testing.assert_array_equal(bound[name], array, name)


def update(k, p):
    i = k.global_id(0)
    p[i].mass = p[i].pos.sum() + p["mass"][i]
    p[i].pos[2] += 0.5
    p[i].pos *= 2
    p[i].pos.x = p[i].pos[i % 3]
    p[i]["id"] -= 2**40
    p[i].tags[i % 2].age += 300
    p[i].tags[0].alive = 0
    p[i].hist[1, i] += p[i].hist[0][i + 1]
    p["hist"].atomic_add((i, 0, 0), p.shape[0])


def traced(body, **dtypes):
    k = ir.KernelBuilder(workgroup_size=4)
    body(k, *(k.buffer(name, dtype) for name, dtype in dtypes.items()))
    return k.finish()


def walked(body, p):
    @ir.kernel(workgroup_size=4)
    def kernel(k, p: p):
        body(k, p)

    return kernel()


@pytest.mark.parametrize("build", [traced, walked])
def test_fields_are_read_and_written_in_place(build):
    p, i = bodies(), np.arange(4)
    p["mass"] += p["pos"].sum(1)
    p["pos"] = (p["pos"] + (0, 0, 0.5)) * 2
    p["pos"][:, 0] = p["pos"][i, i % 3]
    p["id"] -= 2**40
    p["tags"]["age"][i, i % 2] += 300
    p["tags"]["alive"][:, 0] = False
    p["hist"][i, 1, i] += p["hist"][i, 0, i + 1]
    p["hist"][:, 0, 0] += 4
    assert_gives(build(update, p=BODY), {"p": bodies()}, {"p": p}, compiled=build is traced)


@pytest.mark.parametrize("build", [traced, walked])
def test_a_record_that_is_read_is_a_copy(build):
    def swap(k, p):
        i = k.global_id(0)
        old = p[2 * i]
        p[2 * i], p[2 * i + 1] = p[2 * i + 1], old._replace(mass=old.mass + 1)
        p[2 * i].id = old.hist[1, i].cast(ir.i64) + old.tags[i % 2].age.cast(ir.i64)

    before, i = bodies(8), np.arange(4)
    p = before[np.arange(8) ^ 1]
    p["mass"][1::2] += 1
    p["id"][::2] = before["hist"][2 * i, 1, i] + before["tags"]["age"][2 * i, i % 2]
    assert_gives(build(swap, p=BODY), {"p": before}, {"p": p}, compiled=False)


def test_a_copy_outlasts_the_stores_of_a_later_pass():
    k = ir.KernelBuilder()
    p = k.buffer("p", BODY)
    old = p[0].hist[0]
    with k.range(4) as j:
        p[0].hist[0, j + 1] = old[j]
    expected = bodies()
    expected["hist"][0, 0, 1:] = bodies()["hist"][0, 0, :4]
    assert_gives(k.finish(), {"p": bodies()}, {"p": expected}, compiled=False)


def test_a_copy_outlasts_a_loop_of_plain_python():
    def body(k, p):
        old, j = p[k.global_id(0)].hist[0], p.length - 4
        while j < 4:
            p[k.global_id(0)].hist[0, j + 1] = old[j]
            j += 1

    expected = bodies()
    expected["hist"][:, 0, 1:] = bodies()["hist"][:, 0, :4]
    assert_gives(walked(body, BODY), {"p": bodies()}, {"p": expected}, compiled=False)


def test_only_the_fields_in_use_are_loaded():
    def body(k, p):
        p[k.global_id(0)].pos[1] = p[k.global_id(0)].mass

    assert [i.opcode.name for i in traced(body, p=BODY).instructions()].count("load") == 1


@pytest.mark.parametrize("build", [traced, walked])
def test_a_copy_cannot_be_assigned_to(build):
    def body(k, p):
        r = p[0]
        r.pos[0] = 1

    with pytest.raises(ir.BuildError, match=r"test_records.py.*copy.*_replace"):
        build(body, p=BODY)


@pytest.mark.slow
def test_shared_private_and_uniform_records():
    @ir.kernel(workgroup_size=4)
    def heaviest(k, p: BODY, out: BODY):
        i, given = k.local_id(0), k.uniform("given", PAIR)
        tile, own = k.shared("tile", BODY, (2, 2)), k.private("own", TAG, 3)
        tile[i // 2, i % 2] = p[i]
        own[i % 3] = {"kind": 1, "alive": 0, "age": -5}
        own[i % 3].alive = i > 1
        k.barrier()
        best = p.load(i + 3, mask=i == 0)
        for j in range(i):
            if (other := tile[j // 2][j % 2]).mass > best.mass:
                best = other
        out[i] = best._replace(pos=given.key, tags=(own[i % 3], k.record(TAG, age=7)))

    p = bodies()
    out = p[[3, *(p["mass"][:n].argmax() for n in (1, 2, 3))]]
    out["pos"], out["tags"] = 2.5, [[(1, n > 1, -5), (0, 0, 7)] for n in range(4)]
    args = {"p": p, "out": np.zeros_like(p), "given": np.array((2.5, 1), PAIR)}
    assert_gives(heaviest(), args, {"out": out})


def test_a_variable_of_a_record():
    k = ir.KernelBuilder()
    p = k.buffer("p", PAIR)
    best = k.var((np.inf, 0), PAIR)
    with k.range(p.length) as j, k.if_(p[j].key < best.key):
        best.set(p[j])
        best.count += j
    p[0] = best
    p, expected = (np.array([first, (1, 7), (2, 9)], PAIR) for first in [(3, 5), (1, 8)])
    assert_gives(k.finish(), {"p": p}, {"p": expected}, compiled=False)


def test_findings_name_the_field():
    def body(k, p):
        i, tile = k.global_id(0), k.shared("tile", BODY, (2, 3))
        p[1].pos[2] = i.cast(ir.f32)
        p[i].hist[0, i + 2] = 0
        p[i + 1].mass = tile[1, 2].tags[1].age.cast(ir.f32)

    program = ir.parse(str(pickle.loads(pickle.dumps(traced(body, p=BODY)))))
    for kernel in program, gen9.compile(program):
        p = bodies()
        text = str(sim.check(kernel, {"p": p}))
        assert "p[1].pos[2]" in text
        assert "p[4].mass" in text
        assert p["hist"][3].tolist() == bodies()["hist"][3].tolist()
        if kernel is program:
            assert "index 5 is outside p[].hist[], which has length 5" in text
            assert "tile[1, 2].tags[1].age" in text


@pytest.mark.parametrize(
    ("dtype", "why"),
    [
        ("f4", "holds float32"),
        (
            [("count", "u4"), ("key", "f4")],
            "key is f32 at byte 4, and the kernel's is f32 at byte 0",
        ),
        ([("key", "f4"), ("count", "i4")], "count is i32"),
        ([("key", "f4"), ("n", "u4")], "no field count"),
        ([("key", "f4"), ("count", "u4"), ("more", "u4")], "12 bytes"),
        ([("key", ">f4"), ("count", "u4")], "byte order"),
    ],
)
def test_an_array_of_other_records_is_refused(dtype, why):
    program = traced(lambda k, p: p["count"].atomic_add(0, 1), p=PAIR)
    for kernel in program, gen9.compile(program):
        with pytest.raises(ir.Error, match=why):
            sim.run(kernel, {"p": np.zeros(4, dtype)})


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda k, p: k.buffer("q", np.dtype("u1, f4")), "'f1' is not aligned.*align=True"),
        (lambda k, p: k.buffer("q", np.dtype("f8, f4")), "'f0' is not aligned"),
        (lambda k, p: k.shared("q", np.dtype("f4, >f4"), 1), "'f1' is big-endian"),
        (lambda k, p: k.buffer("q", np.dtype("f4, S4")), "'f1' is .S4"),
        (lambda k, p: p[0].mas, "'mass'"),
        (lambda k, p: p[0].hist[2], "0 to 1"),
        (lambda k, p: p.atomic_add(0, 1), r"p\['pos'\].atomic_add"),
        (lambda k, p: p.store(0, (1, 2)), "5 parts"),
        (lambda k, p: p.store(0, k.record(PAIR)), "key, count do not make"),
    ],
)
def test_mistakes(mistake, advice):
    k = ir.KernelBuilder()
    with pytest.raises(ir.BuildError, match=f"test_records.py.*{advice}"):
        mistake(k, k.buffer("p", BODY))
