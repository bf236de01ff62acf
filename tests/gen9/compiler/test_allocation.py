"""Scalars, copies, flags and registers."""

import attrs
import numpy as np
import pytest

import gen9
import ir
import sim
from gen9.compiler.register_allocation import allocate_registers
from gen9.machine.messages import message_of
from ir.analysis.waiting import loop_depths
from ir.passes.out_of_ssa import lower_parallel_copies
from ir.passes.rewrite import terminator_with_reads, with_code, with_operands
from tests.gen9.compiler.expansion import kernel, opcodes_of, run

WIDTHS = (8, 16, 32)
LANES = np.arange(32, dtype=np.uint32)


def result(k, **arguments):
    binary, out = gen9.compile(k.finish()), np.zeros(32, np.uint32)
    sim.run(binary, {"out": out, **arguments})
    return binary, out


def start(width):
    k = ir.KernelBuilder("k", workgroup_size=32, width=width)
    return k, k.buffer("out", ir.u32), k.global_id(0)


def test_a_uniform_loop_runs_on_scalars():
    k, out, i = start(16)
    total = k.var(0)
    with k.range(k.uniform("n", ir.u32)) as j:
        total.set(total * 5 + j)
    out[i] = total + i
    binary, found = result(k, n=4)
    assert (found == 38 + LANES).all()
    code = gen9.decode(binary.code)
    assert {i.opcode for i in code if i.jip is not None} == {"jmpi"}
    assert {(i.exec_size, i.no_mask) for i in code if i.opcode == "mul"} == {(1, True)}


@pytest.mark.parametrize("width", WIDTHS)
def test_a_counter_that_lanes_leave_at_different_turns_is_no_scalar(width):
    k, out, i = start(width)
    count = k.var(0)
    with k.while_(lambda: count * count < i):
        count.set(count + 1)
    out[i] = count
    assert (result(k)[1] == np.ceil(np.sqrt(LANES))).all()


@pytest.mark.parametrize("width", WIDTHS)
def test_values_that_rotate_in_a_divergent_loop(width):
    k, out, i = start(width)
    a, b, c = (k.var(i + n) for n in (1, 2, 3))
    with k.range(i):
        for variable, value in zip((a, b, c), (b.get(), c.get(), a.get()), strict=True):
            variable.set(value)
    out[i] = a * 10000 + b * 100 + c
    a, b, c = (LANES + 1 + (LANES + n) % 3 for n in range(3))
    assert (result(k)[1] == a * 10000 + b * 100 + c).all()


def test_a_cycle_of_copies_takes_one_more_move():
    program = kernel(
        """buffer @out: u32 binding=0
        entry:
        %a = add %i, 1:u32
        %b = add %i, 2:u32
        %c = add %i, 3:u32
        %a, %b, %c, %d:u32 = parallel_copy %b, %c, %a, %a
        store @out, 0, %a
        store @out, 4, %b
        store @out, 8, %c
        store @out, 12, %d""",
        size=1,
    )
    lowered = lower_parallel_copies(program)
    assert opcodes_of(lowered).count("mov") == 5
    assert run(lowered, {"out": np.zeros(4, np.uint32)})["out"].tolist() == [2, 3, 1, 1]


@pytest.mark.parametrize("width", WIDTHS)
def test_more_flags_than_there_are_halves(width):
    k, out, i = start(width)
    flags, total = [i % (n + 2) == 0 for n in range(7)], k.var(0)
    with k.range(i):
        for n, flag in enumerate(flags):
            with k.if_(flag):
                total += n
                out[i] = total
    expected = LANES * sum(n * (LANES % (n + 2) == 0) for n in range(7))
    assert (result(k)[1] == expected).all()


@pytest.mark.parametrize(("width", "private"), [(8, 0), (16, 0), (32, 0), (16, 5000)])
def test_spilled_values_are_updated_under_divergence(width, private):
    """With the private array, the spills lie past the reach of a scratch message's offset."""
    k, out, i = start(width)
    if private:
        array = k.private("array", ir.u32, private)
        array[private - 1 - i] = i
        i = array[private - 1 - i]
    count = 1120 // width
    values = [k.var(i * (n + 3)) for n in range(count)]
    with k.range(i % 4):
        for n, value in enumerate(values):
            value.set(value + values[n - 1])
    out[i] = sum(value ^ n for n, value in enumerate(values))
    expected = [LANES * (n + 3) for n in range(count)]
    for turn in range(3):
        for n in range(count):
            expected[n] = expected[n] + np.where(turn < LANES % 4, expected[n - 1], 0)
    binary, found = result(k)
    assert (found == sum(value ^ n for n, value in enumerate(expected))).all()
    assert 14 <= binary.spills <= 60  # 140 registers are live, and 126 can hold them
    assert binary.scratch_bytes >= 32 * binary.spills + 4 * private * width


@pytest.mark.parametrize("width", WIDTHS)
def test_what_just_fits_does_not_spill(width):
    k, out, i = start(width)
    values = [k.var(i * (n + 3)) for n in range(832 // width)]
    with k.range(i % 4):
        for n, value in enumerate(values):
            value.set(value + values[n - 1])
    out[i] = sum(values)
    binary = gen9.compile(k.finish())
    assert (binary.spills, binary.scratch_bytes) == (0, 0)
    assert binary.grf_count > 104


def test_loaded_scalars_share_registers():
    k, out, i = start(8)
    table = k.buffer("table", ir.u32)
    weights, total = [table[n] for n in range(150)], k.var(i)
    with k.range(i % 4):
        for weight in weights:
            total.set(total * 3 ^ weight)
    out[i] = total
    binary = gen9.compile(k.finish())
    assert binary.spills == 0


def test_a_loop_takes_one_branch_a_turn():
    k, out, i = start(16)
    step, total = k.var(k.uniform("n", ir.u32)), k.var(i)
    with k.while_(lambda: step > 0):
        total.set(total * 3 + step)
        step >>= 1
    out[i] = total
    binary, found = result(k, n=64)
    assert (found == LANES * 3**7 + sum(6**n for n in range(7))).all()
    # One passes the loop by, and one repeats it.
    assert [i.opcode for i in gen9.decode(binary.code) if i.jip is not None] == ["jmpi"] * 2


@pytest.mark.parametrize("type", [ir.u32, ir.u64])
@pytest.mark.parametrize("width", WIDTHS)
def test_a_spill_or_fill_has_a_channel_for_each_dword_of_two_registers(width, type):
    k = ir.KernelBuilder("k", workgroup_size=32, width=width)
    x, i, count = k.buffer("x", type), k.global_id(0), 4400 // (width * type.size)
    values = [x[i + 32 * n] for n in range(count)]
    k.barrier()
    for n, value in enumerate(reversed(values)):
        x[i + 32 * n] = value
    binary = gen9.compile(k.finish())
    sent = [(i, message_of(i)) for i in gen9.decode(binary.code)]
    forms = {(m.size, i.exec_size, i.no_mask) for i, m in sent if m and m.is_block}
    assert forms
    assert forms <= {(32, 8, True), (64, 16, True), (128, 16, True)}
    data = np.arange(32 * count, dtype=type.dtype).reshape(count, 32) << type.bits - 16
    sim.run(binary, {"x": (found := data.copy())})
    np.testing.assert_array_equal(found, data[::-1])


def transfers(program):
    """The spills and fills of each block, with the block's loop depth."""
    allocated = gen9.stages(program)["allocate-registers"]
    return [
        (depth, instruction.sources[1].kind.name)
        for block, depth in zip(allocated.blocks, loop_depths(allocated), strict=True)
        for instruction in block.instructions
        if any(isinstance(s, ir.Message) and s.moves_registers for s in instruction.sources)
    ]


def test_values_leave_the_file_around_a_loop_that_does_not_use_them():
    k = ir.KernelBuilder("k", workgroup_size=32, width=32)
    x, i = k.buffer("x", ir.u32), k.global_id(0)
    values = [k.var(x[i + 32 * n]) for n in range(40)]
    for some in (values[:20], values[20:], values[:20]):
        with k.range(i % 4):
            for n, value in enumerate(some):
                value.set(value + some[n - 1])
    x[i] = sum(value ^ n for n, value in enumerate(values))
    program, data = k.finish(), np.arange(40 * 32, dtype=np.uint32).reshape(40, 32)
    assert set(transfers(program)) == {(0, "spill"), (0, "fill")}
    sim.run(gen9.compile(program), {"x": (found := data.copy())})
    for some in (data[:20], data[20:], data[:20]):
        for turn, n in np.ndindex(3, 20):
            some[n] += np.where(turn < LANES % 4, some[n - 1], 0).astype(np.uint32)
    np.testing.assert_array_equal(found[0], sum(row ^ n for n, row in enumerate(data)))


def test_a_filled_value_stays_while_there_is_room():
    k = ir.KernelBuilder("k", workgroup_size=32, width=32)
    x, i = k.buffer("x", ir.u32), k.global_id(0)
    values, total = [x[i + 32 * n] for n in range(36)], k.var(0)
    k.barrier()
    for value in values[:20] + values[20:] * 4:
        total.set(total * 3 ^ value)
    x[i] = total
    kinds = [kind for _, kind in transfers(k.finish())]
    assert 0 < kinds.count("fill") == kinds.count("spill")


def test_cheap_values_are_made_again_and_not_spilled():
    k, out, i = start(32)
    values, total = [i ^ 77 * n for n in range(1, 41)], k.var(0)
    for _ in range(2):
        for value in values:
            total.set(total * 3 + value)
        k.barrier()
    out[i] = total + i
    binary, found = result(k)
    expected = np.zeros_like(LANES)
    for n in [*range(1, 41)] * 2:
        expected = expected * 3 + (LANES ^ 77 * n)
    assert (found == expected + LANES).all()
    assert binary.scratch_bytes == 0


def test_a_value_moves_where_no_one_place_is_free_for_all_its_life():
    """Of three registers, one message takes the first two, and another the last two."""
    named = "\n".join(f"(W) r{n}:u32 = mov 0" for n in range(4, 127))
    program = ir.parse(f"""gir 1
        kernel k workgroup_size=8 width=8 properties=(calls, block_parameters, types, regions)
        buffer @out: u32
        register %a: u32 lanes=24 alignment=64
        register %b: u32 lanes=16 alignment=64
        entry:
        {named}
        %v:u32 = local_id 0
        %a+32 = shl %v, 2
        %a+64 = not %v
        null = surface_message surface(0), message(write), span(%a+32, 2), null
        %w:u32 = add %v, 8
        %b = shl %w, 2
        %b+32 = mov %v
        null = surface_message surface(0), message(write), span(%b, 2), null
        %b = add %b, 32
        store @out, %b, %v
        end_thread""")
    allocated = gen9.stages(program, pipeline=[allocate_registers])["allocate-registers"]
    assert not allocated.private_arrays
    assert opcodes_of(allocated).count("mov") == opcodes_of(program).count("mov") + 1
    out = run(allocated, {"out": np.zeros(24, np.uint32)})["out"]
    assert out.tolist() == [*~LANES[:8], *LANES[:8], *LANES[:8]]


def test_the_factors_of_a_product_get_different_banks():
    k = ir.KernelBuilder("k", workgroup_size=32, width=16, contract=True)
    x, i = k.buffer("x", ir.f32), k.global_id(0)
    a, b = ([x[i + 32 * n] for n in rows] for rows in (range(4), range(4, 8)))
    x[i] = sum((p * q for p in a for q in b), x[i + 256])
    code = gen9.decode(gen9.compile(k.finish()).code)
    factors = [[source.number for source in i.sources[1:]] for i in code if i.opcode == "mad"]
    assert len(factors) == 16
    assert all((p ^ q) & 0x41 for p, q in factors)  # the bits that Mesa's `bank_of` reads


def own_allocator(gives, *, shares):
    """Gives each register and flag a place of its own, unless it `shares` those of that kind."""

    def allocate(program):
        numbers, flags = {}, {}
        # The EU's rules would object first, if a message's payloads overlapped.
        sources = (source for each in program.instructions() for source in each.sources)
        sent = {
            span.start.index
            for span in sources
            if isinstance(span, ir.Span) and isinstance(span.start, ir.VReg)
        }

        def place(operand):
            if isinstance(operand, ir.Span):
                return attrs.evolve(operand, start=place(operand.start))
            if isinstance(operand, ir.VFlag) and ir.Property.FLAGS in gives:
                n = flags.setdefault(operand.index, len(flags) * (shares != "flags"))
                return ir.PhysicalFlag(*divmod(n % 4, 2))
            if isinstance(operand, ir.VReg) and ir.Property.REGISTERS in gives:
                n = numbers.setdefault(operand.index, len(numbers))
                fields = attrs.asdict(operand, recurse=False)
                del fields["index"]
                is_shared = shares == "registers" and operand.index not in sent
                return ir.Grf(1 if is_shared else 2 + n, **fields)
            return operand

        changes = {"flag_count": 0} if ir.Property.FLAGS in gives else {}
        if ir.Property.REGISTERS in gives:
            changes["registers"] = ()
            layout = program.payload
            changes["payload"] = attrs.evolve(layout, local_id_x=place(layout.local_id_x))
        blocks = [
            with_code(
                block,
                [with_operands(instruction, place) for instruction in block.instructions],
                terminator_with_reads(block.terminator, place),
            )
            for block in program.blocks
        ]
        return attrs.evolve(program, blocks=blocks, **changes)

    return ir.Pass("mine", allocate, gives=gives)


@pytest.mark.parametrize("kinds", [["registers"], ["flags"], ["registers", "flags"]], ids=str)
def test_a_replaced_allocator_is_checked(kinds):
    k = ir.KernelBuilder("k", workgroup_size=8, width=8)
    out, i = k.buffer("out", ir.u32), k.local_id(0)
    odd, total = i & 1 == 1, k.var(i + 9)
    with k.range(i & 3):
        total.set(k.select(odd, total * 3, total ^ i))
    out[i] = total
    program, ours = k.finish(), [f"allocate-{kind}" for kind in kinds]
    gives = ir.Property(sum(ir.Property[kind.upper()].value for kind in kinds))

    def compile(shares):
        pipeline = gen9.PIPELINE.insert(own_allocator(gives, shares=shares), before=ours[0])
        return gen9.compile(program, pipeline=pipeline.without(*ours))

    args = {"out": np.zeros(8, np.uint32)}
    assert run(compile(None), args)["out"].tolist() == [9, 30, 11, 324, 13, 42, 15, 432]
    for kind in kinds:
        with pytest.raises(ir.ValidationError, match="WrongValue: after pass 'mine'"):
            compile(kind)


def test_scratch_that_overflows_is_explained():
    k, out, i = start(32)
    array = k.private("array", ir.u32, 16384)
    values = [k.var(array[i + n]) for n in range(40)]
    with k.range(i % 4):
        for n, value in enumerate(values):
            value.set(value + values[n - 1])
    out[i] = sum(values)
    with pytest.raises(ir.UnsupportedError, match="private arrays and spills"):
        gen9.compile(k.finish())


def test_the_sources_of_recomputed_values_leave_room_for_the_rest():
    """Each value can be made again from the one before, which would then have to stay."""
    k = ir.KernelBuilder("chain", workgroup_size=32, width=16)
    out, i = k.buffer("out", ir.u32), k.global_id(0)

    def compute(first):
        values = [first]
        for n in range(1, 150):
            values.append((values[-1] >> 3) ^ (values[-1] + n))
        total = values.pop()
        for value in reversed(values):
            total = (total ^ value) + (total >> 5)
        return total

    out[i] = compute(out[i] + i)
    binary, found = gen9.compile(k.finish()), np.zeros(32, np.uint32)
    sim.run(binary, {"out": found}, engine="interpreter")
    assert found.tolist() == compute(LANES).tolist()
    assert binary.spills <= 2 * 150  # no more than the values themselves
