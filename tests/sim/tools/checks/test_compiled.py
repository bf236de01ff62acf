"""A check of a compiled binary finds all that a check of its program finds."""

import hashlib
import json
import pickle
import struct

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gen9
import ir
import sim
from gen9.binary.source import source_of, with_source
from sim.tools.checks.findings import Kind
from sim.tools.shader_tools import compile_glsl
from tests import oracles
from tests.sim.tools.checks.machine_code import compile_alone

SIZE = 32
OPTIONS = {"max_steps": 100_000, "non_finite": True, "read_only": "x"}


def failed_assert(k, m, i, bug):
    k.assert_(m.x[i] < SIZE - bug, "x is {}", m.x[i])


def unused_load(k, m, i, bug):
    _ = m.x[i + bug] + 1


def stray_store(k, m, i, bug):
    m.out[i + bug] = i


def stray_shared(k, m, i, bug):
    tile = k.shared(m.name(), ir.u32, SIZE)
    tile[m.x[i] + bug] = i


def inactive_lane(k, m, i, bug):
    with k.if_(i >= bug):
        m.out[i] = k.shuffle(i + 5, 0)


def unset_array(k, m, i, bug):
    tile = k.shared(m.name(), ir.u32, SIZE)
    with k.if_(i >= bug):
        tile[i] = i
    k.barrier()
    m.out[i] = tile[SIZE - 1 - i]


def race_between_lanes(k, m, i, bug):
    tile = k.shared(m.name(), ir.u32, SIZE)
    k.subgroup_barrier()
    tile[i] = i
    if not bug:
        k.subgroup_barrier()
    m.out[i] = tile[i ^ 1]


def lost_update(k, m, i, bug):
    m.sums[i // (1 + bug)] += i
    k.barrier()


def division(k, m, i, bug):
    m.out[i] = 7 // (m.x[i] + (1 - bug))


def overflow(k, m, i, bug):
    m.floats[i] = m.floats[i] * (3e38 if bug else 1.0)


def forbidden(k, m, i, bug):
    with k.if_(m.x[i] < bug):
        m.x[i] = 0


def divergent_barrier(k, m, i, bug):
    with k.if_(m.x[i] >= bug):
        k.barrier()


def endless(k, m, i, bug):
    n = k.var(m.x[i] * 2 + bug)
    with k.while_(lambda: n != 0):
        m.out[i] += n
        n.set(n - 2)


FAULTS = {
    failed_assert: "assertion",
    unused_load: "out-of-bounds",
    stray_store: "out-of-bounds",
    stray_shared: "out-of-bounds",
    inactive_lane: "undefined",
    unset_array: "uninitialized",
    race_between_lanes: "data-race",
    lost_update: "data-race",
    division: "undefined",
    overflow: "non-finite",
    forbidden: "forbidden-access",
    divergent_barrier: "barrier-divergence",
    endless: "step-limit",
}


class Memories:
    def __init__(self, k):
        self.x, self.out, self.sums = (k.buffer(name, ir.u32) for name in ("x", "out", "sums"))
        self.floats, self.name = k.buffer("floats", ir.f32), (f"t{n}" for n in range(9)).__next__


def build(*steps, width=8):
    k = ir.KernelBuilder("k", workgroup_size=SIZE, width=width)
    memories = Memories(k)
    for step, bug in steps:
        step(k, memories, k.local_id(0), bug)
    return k.finish()


def arguments():
    zeros = {name: np.zeros(SIZE, np.uint32) for name in ("out", "sums")}
    return {"x": np.arange(SIZE, dtype=np.uint32), "floats": np.full(SIZE, 2, np.float32), **zeros}


def check(kernel, **options):
    return sim.check(kernel, arguments(), **OPTIONS | options)


def gists(report):
    return [(f.kind, f.message, f.location.file, f.location.line) for f in report.findings]


def test_the_faults_are_of_every_kind():
    assert set(FAULTS.values()) == set(Kind.__args__)


@pytest.mark.parametrize("width", [8, 16, 32])
@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__)
def test_a_binary_has_its_programs_one_finding(fault, width):
    program = build((fault, 1), width=width)
    expected, binary = check(program), gen9.compile(program)
    assert [finding.kind for finding in expected.findings] == [FAULTS[fault]]
    report = check(binary)
    assert gists(report) == gists(expected)
    assert check(gen9.load_binary(binary.to_bytes())) == report
    assert str(check(gen9.compile(build((fault, 0), width=width)))) == "no findings"


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.sampled_from([*FAULTS]), st.integers(0, 1)), min_size=2, max_size=5),
    st.sampled_from([8, 16, 32]),
    st.sampled_from([None, 3]),
)
def test_a_binary_has_every_finding_of_its_program_and_of_its_code(steps, width, schedule):
    program = build(*steps, width=width)
    report = check(gen9.compile(program), schedule=schedule)
    assert set(gists(check(program, schedule=schedule))) <= set(gists(report))
    kinds = {each.kind for finding in report.findings for each in (finding, *finding.folded)}
    assert {f.kind for f in check(compile_alone(program), schedule=schedule).findings} <= kinds


@pytest.mark.parametrize("width", [8, 16, 32])
@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("uninitialized", "uint v; if (i > 0u) v = i; o[i] = v;"),
        ("undefined", "o[i] = 1u << (i + 30u);"),
        ("out-of-bounds", "uint a[2][2] = {{1, 2}, {3, 4}}; o[i] = a[0][i & 3u];"),
        ("data-race", "o[i] = i; barrier(); o[32 + i] = o[31 - i];"),
        ("step-limit", "for (;;) {\n o[i] += 1u;\n if (o[i] == 0u) break;\n o[32 + i] = i; }"),
    ],
)
def test_what_only_a_shader_says(kind, body, width, tmp_path):
    oracles.program("glslang")
    (path := tmp_path / "k.comp").write_text(f"""#version 450
layout(local_size_x = 32) in;
layout(binding = 0) buffer O {{ uint o[]; }};
void main() {{ uint i = gl_LocalInvocationID.x;
{body}
}}""")
    binary = gen9.compile(ir.from_spirv(compile_glsl(path), width=width))
    for kernel in (binary, gen9.load_binary(binary.to_bytes())):
        [found] = sim.check(kernel, {0: np.zeros(64, np.uint32)}, max_steps=10_000).findings
        assert (found.kind, found.location.line) == (kind, 5)


def test_a_fault_that_both_show_has_the_programs_index_and_the_machines_instruction():
    program = build((stray_shared, 1), (unset_array, 0), (lost_update, 1))
    stray, race = check(gen9.compile(program)).findings
    assert (stray.buffer, stray.element) == ("t0", SIZE)
    for event in (race, race.related):
        assert "send" in event.instruction and event.location.byte_offset is not None


def test_the_buffers_hold_what_the_machine_code_wrote(capsys):
    def body(k, m, i, bug):
        k.print("{}", i)
        m.out[i] += 1
        k.assert_(i < 3)
        m.sums[i] += m.out[i]

    binary, memory = gen9.compile(build((body, 0))), np.zeros(3 * SIZE, np.uint32)
    args = arguments() | {"out": memory[: 2 * SIZE : 2], "sums": memory[2 * SIZE :]}
    assert [finding.kind for finding in sim.check(binary, args).findings] == ["assertion"]
    assert memory.tolist() == [1, 0] * SIZE + [1] * SIZE
    assert capsys.readouterr().out == ""


def test_one_array_that_is_bound_twice_is_one_memory_for_the_program():
    def body(k, m, i, bug):
        m.out[i] += 1
        k.assert_(m.sums[i] == 0)

    binary, args = gen9.compile(build((body, 0))), arguments()
    assert not sim.check(binary, args).findings
    args["out"] = args["sums"]
    assert [finding.kind for finding in sim.check(binary, args).findings] == ["assertion"]
    assert args["sums"].tolist() == [1] * SIZE


def test_a_store_that_was_dead_needs_no_writable_array():
    def body(k, m, i, bug):
        with k.if_(i * 0 != 0):
            m.x[i] = 1
        k.assert_(m.x[i] != 3)

    binary, args = gen9.compile(build((body, 0))), arguments()
    args["x"].flags.writeable = False
    assert [finding.kind for finding in sim.check(binary, args).findings] == ["assertion"]


def test_a_fault_that_a_pass_made_is_found_beside_the_programs():
    broken = build((stray_store, 1))
    swap = ir.Pass("swap", lambda _: broken)
    binary = gen9.compile(build((failed_assert, 1)), pipeline=[swap, *gen9.PIPELINE])
    assert {finding.kind for finding in check(binary).findings} == {
        "assertion",
        "out-of-bounds",
    }


def test_one_suppression_covers_both_forms_of_a_fault():
    binary = gen9.compile(build((stray_shared, 1)))
    report = check(binary, suppress=sim.Suppression(buffer="t0"))
    assert str(report) == "no findings, 1 suppressed"


def test_marks_and_coverage_reach_the_program():
    program = build((unused_load, 0), (forbidden, 0))
    report = check(gen9.compile(program), read_only=(), write_only=iter([0]), coverage=True)
    expected = check(program, read_only=(), write_only="x", coverage=True)
    assert gists(report) == gists(expected) != []
    assert report.lines_not_run == expected.lines_not_run != []


def parts(file):
    (size,) = struct.unpack_from("<I", file, 12)
    return file[24 : 24 + size], file[24 + size : -32]


def framed(metadata, data):
    body = b"\x89G9BIN\r\n" + struct.pack("<IIQ", 1, len(metadata), len(data)) + metadata + data
    return body + hashlib.sha256(body).digest()


def test_a_stored_program_needs_no_new_version_and_comes_back_whole():
    program = build(*((fault, 1) for fault in [*FAULTS][:8]))
    binary = gen9.compile(program)
    file, bare = binary.to_bytes(), compile_alone(program).to_bytes()
    assert (file[8], parts(file)[0]) == (1, parts(bare)[0])
    for loaded in (gen9.load_binary(file), pickle.loads(pickle.dumps(binary))):
        stored = source_of(loaded).program()
        assert (stored, loaded.to_bytes()) == (program, file)
        for old, new in zip(program.instructions(), stored.instructions(), strict=True):
            assert old.location == new.location


def test_changed_code_is_never_judged_by_the_old_program():
    binary = gen9.compile(build((stray_store, 1)))
    mended = gen9.compile(build((stray_store, 0))).code
    patched = attrs.evolve(binary, code=mended)
    metadata, data = parts(binary.to_bytes())
    entry = json.loads(metadata) | {"code": [0, len(mended)]}
    file = framed(json.dumps(entry).encode(), mended + data[len(binary.code) :])
    for kernel in (patched, gen9.load_binary(patched.to_bytes()), gen9.load_binary(file)):
        report = check(kernel)
        assert report.findings == []
        assert "compile it again" in report.unjudged["assertion"]
    flipped = framed(metadata, bytes([data[0] ^ 1]) + data[1:])
    assert source_of(gen9.load_binary(flipped)) is None
    assert source_of(attrs.evolve(binary, arguments=binary.arguments[::-1])) is None
    assert source_of(attrs.evolve(binary, name="other")) is not None


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"gir 1", b"gir 9"), (b'"places":[', b'"places":[0,'), (b"{", b""), (b'ons":[', b'ons":[1,')],
)
def test_a_stored_program_that_cannot_be_read_leaves_the_code_to_be_checked(old, new):
    binary = gen9.compile(build((stray_store, 1)))
    metadata, data = parts(binary.to_bytes())
    start = len(binary.code) + 40
    report = check(
        gen9.load_binary(framed(metadata, data[:start] + data[start:].replace(old, new)))
    )
    assert [finding.kind for finding in report.findings] == ["out-of-bounds"]
    assert "program cannot run" in report.unjudged["assertion"]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__)
def test_machine_code_alone_finds_a_fault_or_says_that_it_cannot(fault):
    report = check(compile_alone(build((fault, 1))))
    assert FAULTS[fault] in {finding.kind for finding in report.findings} | report.unjudged.keys()
    assert str(report).endswith(f", {len(report.unjudged)} kinds not fully judged")


@pytest.mark.parametrize(("written", "kinds"), [(2, []), (3, ["data-race"])])
@pytest.mark.parametrize("type", [ir.u32, ir.u8], ids=["block", "bytes"])
def test_only_the_used_part_of_a_merged_read_races_with_an_alias(type, written, kinds):
    k = ir.KernelBuilder("gaps", workgroup_size=16, width=8)
    x, alias, out = k.buffer("x", type), k.buffer("alias", type), k.buffer("out", type)
    i = k.global_id(0)
    out[i] = x[0] + x[1] + x[3] + x[4] + x[5] + x[7]
    with k.if_(i == 15):
        alias[written] = 5
    binary, both = gen9.compile(k.finish()), np.ones(8, type.dtype)
    args = {"x": both, "alias": both, "out": np.zeros(16, type.dtype)}
    assert [finding.kind for finding in sim.check(binary, args).findings] == kinds
    alone = with_source(binary, None)
    assert [finding.kind for finding in sim.check(alone, args).findings] == ["data-race"]
