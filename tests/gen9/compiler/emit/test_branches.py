import collections
import itertools
import random

import attrs
import pytest

import gen9
import ir
from gen9.compiler.emit import emit
from gen9.machine.control_flow import ControlFlow
from tests.gen9.compiler.emit import eu_model, graphs
from tests.gen9.machine import iga_judge
from tests.gen9.opencl import corpus

MOST_BLOCKS = 80
SILENT_STEPS = 300  # with no code run in so many, the thread spins among empty blocks


class Flags:
    """Each block with code draws new bits, sparse, dense or even, so that arms run empty too."""

    def __init__(self, seed):
        self.rng, self.bits = random.Random(seed), [0, 0]

    def draw(self):
        for n in range(2):
            a, b, c = (self.rng.getrandbits(32) for _ in range(3))
            self.bits[n] = self.rng.choice([a, a, a & b & c, a | b | c, 0, 2**32 - 1])

    def read(self, flag):
        return self.bits[flag.register] >> 16 * flag.half


def by_the_ir(program, enabled, flags):
    """The earliest block with waiting lanes runs. Yields None for one with no code."""
    position = {block.name: n for n, block in enumerate(program.blocks)}
    waiting = {0: enabled}
    while waiting:
        block, lanes = program.blocks[min(waiting)], waiting.pop(min(waiting))
        if block.instructions:
            flags.draw()
        yield (block.name, lanes) if block.instructions else None
        terminator, true = block.terminator, -1
        if isinstance(terminator, ir.Unreachable):
            yield "trap", 0
            return
        if isinstance(terminator, ir.Branch):
            p = terminator.predicate
            bits = -p.flag.value if isinstance(p.flag, ir.FlagImm) else flags.read(p.flag)
            bits = -(bits & 1) if p.mode.name == "first" else bits
            true = eu_model.chosen(bits, p.mode.name, p.group, p.invert, program.width)
        for edge, going in zip(block.edges, (lanes & true, lanes & ~true), strict=False):
            if going:
                waiting[position[edge.target]] = waiting.get(position[edge.target], 0) | going
    yield "end", 0


def by_the_eu(code, width, enabled, flags):
    for _, instruction, lanes in eu_model.issue(code, width, enabled, flags.read):
        if instruction.opcode == "mov" and isinstance(instruction.sources[0], ir.Imm):
            flags.draw()
            yield f"b{instruction.sources[0].bits}", lanes
        elif instruction.opcode == "illegal" or instruction.send:
            yield "end" if instruction.send else "trap", 0
        else:
            yield None


def trace(steps):
    seen, silent = [], 0
    for step in steps:
        silent = 0 if step else silent + 1
        seen += [step] if step else []
        if len(seen) == MOST_BLOCKS or silent == SILENT_STEPS:
            break
    return seen


def check_lanes(program, seeds=range(4)):
    code = eu_model.by_offset(emit(program)[0])
    for seed in seeds:
        enabled = (1 << program.width - 3 * (seed % 2)) - 1
        expected = trace(by_the_ir(program, enabled, Flags(seed)))
        actual = trace(by_the_eu(code, program.width, enabled, Flags(seed)))
        assert actual == expected, f"{program}\n{gen9.disassemble(emit(program)[0])}"
    return code


@pytest.mark.parametrize("width", [8, 16, 32])
@pytest.mark.parametrize("draw", [graphs.tangled, graphs.nested])
def test_the_eu_runs_the_irs_blocks_with_the_irs_lanes(draw, width):
    opcodes, everything = set(), b""
    for seed in range(100):
        code = check_lanes(draw(random.Random(seed + 1000 * width), width))
        opcodes |= {instruction.opcode for instruction in code.values()}
        everything += gen9.encode(code.values())
    assert opcodes >= (eu_model.BRANCHES if draw is graphs.nested else {"goto", "join", "jmpi"})
    assert iga_judge.assemble(iga_judge.disassemble(everything)) == _as_iga_writes(everything)


def _as_iga_writes(code):
    """It clears the bit that Intel's compiler sets on `while`."""
    return gen9.encode(
        attrs.evolve(i, branch_control=False) if i.opcode == "while" else i
        for i in gen9.decode(code)
    )


def by_the_lifter(flow, enabled, read_flag):
    """The instructions other than branches, if JIPs that only skip ahead play no part."""
    waiting = {0: enabled}
    while waiting:
        offset, lanes = min(waiting), waiting.pop(min(waiting))
        i, exit = flow.code[offset], flow.exit(offset)
        if i.opcode not in eu_model.BRANCHES:
            yield offset, lanes
        leaving = lanes if exit else 0
        if exit and i.predicate is not None:
            true = eu_model.chosen(read_flag(i.flag), "", 1, i.predicate_inverted, flow.width)
            true = -(true & 1) if i.opcode == "jmpi" else true
            leaving &= true if exit.when else ~true
        for target, going in ((exit and exit.target, leaving), (offset + i.size, lanes & ~leaving)):
            if going and target is not None:
                waiting[target] = waiting.get(target, 0) | going


def test_the_model_runs_intels_code():
    """It loses no lane, and agrees with the rule by which that code gives PoCL's results."""
    met = collections.Counter()
    for name, width in corpus.BUILDS:
        if corpus.FILE_OF[name] != "general" or name == "subroutines":
            continue
        flow, enabled = ControlFlow(name, corpus.binary(name, width).code, width), (1 << width) - 1
        for seed in range(5):
            ours, theirs = random.Random(seed), random.Random(seed)
            steps = eu_model.issue(flow.code, width, enabled, lambda _, r=ours: r.getrandbits(32))
            steps = list(itertools.islice(steps, 3000))
            met.update(i.opcode for _, i, _ in steps)
            actual = [(at, lanes) for at, i, lanes in steps if i.opcode not in eu_model.BRANCHES]
            expected = by_the_lifter(flow, enabled, lambda _, r=theirs: r.getrandbits(32))
            assert actual == list(itertools.islice(expected, len(actual))), name
    assert set(met) >= eu_model.BRANCHES - {"cont"}


def test_the_model_notices_a_jip_that_skips_too_far():
    program = shaped("a: f0.0 b c; b: f0.1 d e; c: e; d: e; e:")
    code = check_lanes(program)
    last = max(offset for offset, i in code.items() if i.opcode == "join")
    first = min(offset for offset, i in code.items() if i.opcode == "goto")
    code[first] = attrs.evolve(code[first], jip=last - first)
    with pytest.raises(AssertionError, match="no lane"):
        list(eu_model.issue(code, 8, 0xFF, lambda _: 0))


def shaped(text):
    """`name: condition taken otherwise`, `name: target` or `name:`. A capital has no code."""
    rows = [row.replace(":", " ").split() for row in text.split(";")]
    names = {row[0]: f"b{n}" for n, row in enumerate(rows)}
    lines = ["gir 1", "kernel k workgroup_size=8"]
    for n, (name, *rest) in enumerate(rows):
        lines += [f"b{n}:", f"(W) r2:u32 = mov (1) {n}" if name.islower() else ""]
        operands = ", ".join(names.get(word, word) for word in rest)
        lines.append({0: "end_thread", 1: "jump ", 3: "branch "}[len(rest)] + operands)
    return ir.parse("\n".join(lines))


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("a: B; B: c; c:", ""),
        ("a: f0.0 b c; b: c; c:", "if endif"),
        ("a: f0.0 b C; b:; C:", "if endif"),
        ("a: f0.0 B c; B: d; c: d; d:", "if endif"),
        ("a: f0.0 b c; b: d; c: d; d:", "if else endif"),
        ("a: f0.0 b c; b:; c:", "if else endif"),
        ("a: f0.0 b d; b: f0.0 c d; c: d; d:", "goto goto join"),
        ("a: first(f0.0) b c; b: d; c: d; d:", "jmpi jmpi"),
        ("a: any8(f0.0) b c; b: c; c:", "jmpi"),
        ("a: f0.0 b d; b: first(f0.0) c d; c: d; d:", "if jmpi endif"),
        ("a: first(f0.0) a b; b:", "jmpi"),
        ("a: first(f0.0) b c; b: a; c:", "jmpi jmpi"),
        ("a: f0.0 a b; b:", "while"),
        ("a: f0.0 B c; B: a; c:", "while"),
        ("a: f0.0 b c; b: a; c:", "break while"),
        ("a: f0.0 b c; b: d; c: a; d:", "if break endif while"),
        ("a: f0.0 b C; b: C; C: f0.1 a d; d:", "cont while"),
        ("a: f0.0 b c; b: first(f0.0) a c; c:", "goto jmpi join"),
        ("a: f0.0 b c; b: c; c: f0.0 b d; d:", "goto join goto join"),
    ],
)
def test_which_branches_a_shape_takes(shape, expected):
    code = check_lanes(shaped(shape), range(20))
    assert " ".join(i.opcode for i in code.values() if i.opcode in eu_model.BRANCHES) == expected


def test_deep_nesting():
    depth = 1500
    heads = [f"h{n}: f0.0 h{n + 1} m{n}" for n in range(depth)]
    merges = [f"m{n}: m{n - 1}" for n in range(depth - 1, 0, -1)]
    program = shaped(";".join([*heads, f"h{depth}: m{depth - 1}", *merges, "m0:"]))
    assert sum(i.opcode == "endif" for i in check_lanes(program).values()) == depth
