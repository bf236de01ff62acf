"""Structured arrays are held to the layout that a shader declares. glslang lays the blocks out."""

import functools
import itertools
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gen9
import ir
import sim
from tests.gen9.opencl.corpus import ocloc
from tests.ir.spirv.language.shaders import glsl

PARTICLE = "struct P { vec3 pos; vec3 vel; float m; };"
PACKED = np.dtype([("pos", "f4", 3), ("vel", "f4", 3), ("m", "f4")])
PADDED = np.dtype([("pos", "f4", 3), ("pad", "f4"), ("vel", "f4", 3), ("m", "f4")])


@functools.cache
def shader(members, body="", before=PARTICLE, kind="buffer"):
    place = "push_constant" if kind == "push" else "binding = 1"
    block = f"layout({place}) {'buffer' if kind == 'buffer' else 'uniform'} B {{ {members} }};"
    return ir.from_spirv(glsl(f"if (id == 0) {{ {body} }}", before + block))


def run(kernel, array=None, args=(), **options):
    result = np.zeros(16, np.uint32)
    given = {} if array is None else {1: array}
    sim.run(kernel, {0: result, **given, **dict(args)}, **options)
    return result


def refusal(kernel, array=None, **options):
    with pytest.raises(sim.ArgumentError) as caught:
        run(kernel, array, **options)
    return str(caught.value)


def pasted(message):
    return eval(re.search(r"^  (np\.dtype\(.*)$", message, re.MULTILINE)[1], {"np": np})


FORMS = {
    "itself": lambda p: p,
    "with_width": lambda p: ir.with_width(p, 16),
    "text": lambda p: ir.parse(str(p)),
    "pickle": lambda p: pickle.loads(pickle.dumps(p)),
    "saved binary": lambda p: gen9.load_binary(gen9.compile(p).to_bytes()),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_packed_record_is_refused_and_the_dtype_shown_fits(form):
    kernel = FORMS[form](shader("P ps[];", "ps[1].m *= 2.0;"))
    packed = np.ones(4, PACKED)
    message = refusal(kernel, packed)
    assert "28 bytes, and the kernel's 32" in message
    assert (packed == np.ones(4, PACKED)).all()
    dtype = pasted(message)
    assert [dtype.fields[name][1] for name in ("pos", "vel", "m")] == [0, 16, 28]
    fitting = packed.astype(dtype)
    run(kernel, fitting)
    assert fitting["m"].tolist() == [1, 2, 1, 1]


@pytest.mark.parametrize(
    ("members", "dtype", "count", "reason"),
    [
        ("P ps[];", [*PACKED.descr, ("pad", "f4")], 2, "vel is at byte 12, and the kernel's at"),
        ("P ps[];", [*PACKED.descr, ("pad", "f4")], 1, "vel is at byte 12"),
        ("P ps[];", "3f4,3f4,f4,f4", 2, "f1 starts at byte 12, in the kernel's padding"),
        ("P ps[];", "4f4,3f4,i4", 2, "f2 is int32, and the kernel's m there is float32"),
        ("P ps[];", [("all", "f8", 4)], 2, "all is float64"),
        ("P ps[];", [("all", "f4", 16)], 2, "64 bytes, and the kernel's 32"),
        ("P ps[4];", PACKED, 4, "28 bytes"),
        ("int a; int b;", [("both", "i8")], 1, "both is int64"),
        ("uint n; P ps[];", PADDED, 4, "members before its array"),
        ("uint n; P ps[];", [("n", "u4"), ("ps", PADDED, 2)], 1, "ends before|at byte 4"),
        ("vec3 v[];", "f4,f4,f4", 4, "12 bytes, and the kernel's elements 16"),
        ("vec3 v[];", [("quad", "f4", (4, 3))], 4, "quad has rows without the padding"),
        ("vec4 v[];", "f4,f4,f4", 4, "12 bytes"),
        ("float v[];", "f8,f8", 4, "f0 is float64"),
        ("float a; vec2 b;", "f4,2f4", 1, "12 bytes, and the kernel's members end at byte 16"),
        ("mat3 m; float x;", [("m", "f4", (3, 3)), ("rest", "f4", 4)], 1, "m is not spaced"),
    ],
)
def test_records_that_do_not_fit(members, dtype, count, reason):
    assert re.search(reason, refusal(shader(members), np.zeros(count, dtype)))


@pytest.mark.parametrize(
    ("members", "dtype", "count"),
    [
        ("P ps[];", PADDED, 3),
        ("P ps[];", PADDED, 0),
        ("P ps[];", [("pos", "f4", 4), ("vel", "f4", 3), ("m", "f4")], 3),
        ("P ps[];", "f4,f4,f4,u4,f4,f4,f4,f4", 3),
        ("P ps[];", [("bytes", "V32")], 3),
        ("P ps[2][2];", PADDED, 4),
        ("P ps[4];", [("ps", PADDED, 4)], 1),
        ("P one;", PADDED, 1),
        ("P one;", [("one", PADDED)], 1),
        ("uint n; P ps[];", [("n", "i4"), ("pad", "u4", 3), ("ps", PADDED, 5)], 1),
        ("uint color; bool b; vec2 z;", "4u1,u4,c8", 1),
        ("uvec2 address; float x;", "u8,f4", 1),
        ("vec4 v[];", "3f4,u4,3f4,u4", 3),
        ("vec3 v[];", "3f4,u4,3f4,u4", 3),
        ("vec3 v[];", [("triangle", "f4", (3, 4))], 3),
        ("uint v[];", PACKED, 3),
    ],
)
def test_records_that_fit(members, dtype, count):
    assert run(shader(members, "result[0] = 7;"), np.zeros(count, dtype))[0] == 7


def test_rows_without_their_padding_are_refused():
    kernel = shader("vec3 v[];", "v[1].x = 1;")
    assert "rows have 12 bytes" in refusal(kernel, np.zeros((4, 3), np.float32))
    assert "rows have 36 bytes" in refusal(shader("mat3 m[];"), np.zeros((4, 3, 3), np.float32))
    for shape, dtype in ((4, 4), "f4"), (16, "f4"), ((3, 12), "u1"):
        array = np.zeros(shape, dtype)
        run(kernel, array)
        assert array.view(np.float32).ravel()[4] == 1


def test_any_block_at_a_binding_may_be_the_one_that_fits():
    kernel = shader("P ps[];", before=PARTICLE + "layout(binding = 1) buffer C { uint a, b; };")
    run(kernel, np.zeros(1, "u4,u4"))
    run(kernel, np.zeros(2, PADDED))
    assert "does not fit" in refusal(kernel, np.zeros(2, PACKED))


@pytest.mark.parametrize("fields", [["a", "c"], ["a", "b"], ["b", "c"]])
@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("owner", ["records", "bytes", "bytearray"])
def test_a_view_of_some_fields_is_refused(fields, step, owner):
    dtype = np.dtype([("a", "u4"), ("b", "u4"), ("c", "u4")])
    records = {
        "records": np.zeros(4, dtype),
        "bytes": np.zeros(48, np.uint8).view(dtype),
        "bytearray": np.frombuffer(bytearray(48), dtype),
    }[owner]
    k = ir.KernelBuilder("fill", workgroup_size=4)
    k.buffer("v", ir.u32)[k.local_id(0)] = 9
    with pytest.raises(sim.ArgumentError, match="leaves out") as caught:
        sim.run(k.finish(), {"v": records[fields][::step]})
    assert not records.view(np.uint32).any()
    assert pasted(str(caught.value)) == np.dtype([(name, "u4") for name in fields])


def test_a_view_may_leave_out_only_the_shader_s_padding():
    kernel, records = shader("P ps[];", "ps[1] = P(vec3(2), vec3(3), 4);"), np.ones(2, PADDED)
    assert "leaves out field vel" in refusal(kernel, records[["pos", "m"]])
    run(kernel, records[["pos", "vel", "m"]])
    assert records[1].tobytes() == np.array([2, 2, 2, 1, 3, 3, 3, 4], "f4").tobytes()


def test_a_run_on_copies_judges_a_view_as_any_run_does():
    kernel, records = shader("P ps[];", "ps[1].m += ps[0].vel.x;"), np.ones(2, PADDED)
    args = {0: np.zeros(16, np.uint32), 1: records[["pos", "m"]]}
    for way in sim.compare_widths, lambda *call: sim.testing.Case(*call).run():
        with pytest.raises(sim.ArgumentError, match="leaves out field vel"):
            way(kernel, args)
    after = sim.testing.Case(kernel, {**args, 1: records[["pos", "vel", "m"]]}).run()
    assert (after["ps"]["m"].tolist(), records["m"].tolist()) == ([1, 2], [1, 1])


def test_a_case_does_not_save_records_that_a_run_would_refuse(tmp_path):
    kernel, path = shader("P ps[];", "ps[1].m = 2;"), tmp_path / "case.gir"
    for records in np.ones(8, PACKED), np.ones(2, PADDED)[["pos", "m"]]:
        with pytest.raises(sim.ArgumentError, match="does not fit"):
            sim.testing.Case(kernel, {1: records}).save(path)
    assert not path.exists()
    sim.testing.Case(kernel, {0: np.zeros(16, np.uint32), 1: np.ones(2, PADDED)}).save(path)
    assert sim.testing.Case.load(path).run()["ps"].view(PADDED)["m"].tolist() == [1, 2]


def test_a_compiler_s_padding_is_no_hidden_field():
    dtype = np.dtype("u1,u4", align=True)
    for records in np.zeros(4, dtype)[1:], np.zeros(24, np.uint8).view(dtype):
        run(shader("uint v[];", "v[1] = 5;"), records)
        assert records["f1"].tolist() == [5, 0, 0]


def test_push_constants_are_held_to_their_layout():
    kernel = shader("uint n; P p;", "result[0] = n + uint(p.m);", kind="push")
    wide = np.ones((), [("pos", "f8", 3), ("vel", "f8", 3), ("m", "f8")])
    dtype = pasted(refusal(kernel, args={"n": 1, "p": wide}))
    assert run(kernel, args={"n": 2, "p": wide.astype(dtype)})[0] == 3
    whole = np.ones(1, [("n", "u4"), ("p", wide.dtype)])
    dtype = pasted(refusal(kernel, push_constants=whole))
    assert run(kernel, push_constants=whole.astype(dtype))[0] == 2


def test_opencl_vectors_and_structs():
    kernel = gen9.load_ocloc(
        ocloc("""typedef struct { char c; float f; } S;
        kernel void k(global float3 *v, S s) { v[1].x = s.f; }""")
    )
    s, v = np.ones((), np.dtype("i1,f4", align=True)), np.zeros((4, 4), np.float32)
    sim.run(kernel, {"v": v, "s": s}, workgroup_size=1)
    assert v[1, 0] == 1
    for wrong in {"v": np.zeros((4, 3), np.float32)}, {"s": np.ones((), "i4,f8")}:
        with pytest.raises(sim.ArgumentError, match=r"has 12|have 12"):
            sim.run(kernel, {"v": v, "s": s} | wrong, workgroup_size=1)


def test_the_stored_samples_keep_their_layouts():
    """Both hold `P ps[]` and a pushed `P p`, and run `ps[1].m = p.m`. Never write them again."""
    tests = Path(__file__).parents[2]
    text = ir.parse((tests / "ir/text/version1_layouts.gir").read_bytes())
    saved = (tests / "gen9/binary/version2.g9bin").read_bytes()
    binary = gen9.load_binary(saved)
    assert (saved[8], binary.to_bytes()) == (2, saved)
    for kernel in text, binary:
        records = np.zeros(2, PADDED)
        sim.run(kernel, {"ps": records, "p": np.ones((), PADDED)})
        assert records["m"].tolist() == [0, 1]
        for wrong in {"ps": np.zeros(2, PACKED)}, {"p": np.ones((), PACKED)}:
            with pytest.raises(sim.ArgumentError, match="28 bytes"):
                sim.run(kernel, {"ps": records, "p": np.ones((), PADDED)} | wrong)


def test_a_vast_nest_of_structs_is_not_listed():
    nest = "".join(f"struct S{n + 1} {{ S{n} a; S{n} b; }};" for n in range(13))
    kernel = shader("S13 s;", before="struct S0 { float x; };" + nest)
    assert kernel.buffers[1].layout == ()


_LENGTHS = st.lists(st.integers(1, 3), max_size=2)
_PLAIN = {"float": (), "uint": (), "double": (), "float16_t": (), "ivec2": (2,), "vec3": (3,)}
_PLAIN |= {"mat3": (3, 3), "mat2x3": (2, 3)}
_STRUCTS = st.recursive(
    st.sampled_from(list(_PLAIN)),
    lambda types: st.lists(st.tuples(types, _LENGTHS), min_size=1, max_size=3),
    max_leaves=5,
).filter(lambda type: not isinstance(type, str))


def _declared(type, structs):
    if isinstance(type, str):
        return type
    members = [
        f"{_declared(inner, structs)} m{n}{''.join(f'[{length}]' for length in lengths)};"
        for n, (inner, lengths) in enumerate(type)
    ]
    structs.append(f"struct S{len(structs)} {{ {' '.join(members)} }};")
    return f"S{len(structs) - 1}"


def _last_scalars(type):
    """The path to the last scalar of each member, and that scalar's type."""
    if isinstance(type, str):
        scalar = type if not _PLAIN[type] else "int" if type == "ivec2" else "float"
        yield [length - 1 for length in _PLAIN[type]], scalar
        return
    for n, (inner, lengths) in enumerate(type):
        for path, scalar in _last_scalars(inner):
            yield [f"m{n}", *(length - 1 for length in lengths), *path], scalar


@settings(max_examples=25)
@given(_STRUCTS, st.sampled_from(["std430", "std140", "scalar"]), st.booleans())
def test_the_dtype_shown_reads_what_the_shader_wrote(type, packing, has_header):
    structs, type = [], [*type, ("uint", [])]
    name = _declared(type, structs)
    scalars = list(zip(itertools.count(1), _last_scalars(type)))
    body = ""
    for value, (path, scalar) in scalars:
        steps = "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in path)
        body += f"items[1]{steps} = {scalar}({value});"
    before = "".join(structs) + f"layout({packing}) buffer;"
    kernel = shader("uint n;" * has_header + f"{name} items[];", body, before)
    dtype = pasted(refusal(kernel, np.zeros(2, [("odd", "u1", 100_003)])))
    array = np.zeros(1 if has_header else 2, dtype)
    run(kernel, array)
    for value, (path, _) in scalars:
        found = (array[0]["items"] if has_header else array)[1]
        for step in path:
            found = found[step]
        assert np.ravel(found)[0] == value
