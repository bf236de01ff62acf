"""Takes private arrays out of scratch memory, part by part.

A part whose indices are all constants becomes variables, and one that only holds constants becomes
a table. Any other stays in registers too, if that is cheap and they have room for it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

import attrs

import ir
from gen9.compiler import unused_name
from gen9.compiler.arrays.accesses import AccessRewriter
from gen9.compiler.arrays.homes import Home, Variables
from gen9.compiler.arrays.parts import Access, Part, find_parts
from gen9.compiler.arrays.register_file import ROWS_END, Rows, emit_lane_offset, row_count
from gen9.compiler.resources import MOST_PUSHED_BYTES
from gen9.machine.instruction import GRF_BYTES, GRF_COUNT
from gen9.profiles import HARDWARE
from gen9.validation.programs import MAX_PUSH_CONSTANT_BYTES
from ir.analysis.pressure import Pressure
from ir.analysis.values import Values
from ir.analysis.waiting import loop_depths
from ir.declarations import Uniform
from ir.message import DWORD_BYTES
from ir.passes.constant_folding import fold_constants
from ir.passes.dce import remove_dead_code
from ir.passes.editor import Editor
from ir.passes.gvn import share_subexpressions
from ir.passes.ssa import build_ssa

_MOST_SELECTED_CONSTANTS = 4  # among more, a load from a table is cheaper
_MOST_SELECTED = 16  # among more, a message is cheaper than selects for every access
_MOST_ROW_REGISTERS = 96
_FIXED_PAYLOAD = 8  # registers, for the header, the local ids and the grid
_PAYLOAD_BYTES = 16, 64  # at most, for each buffer, and for each image or sampler
_ROWS_COST = 8  # in instructions, for the registers that rows keep from all other uses
_MESSAGE_COST = 24  # in instructions, for an access to scratch memory
_LOOP_WEIGHT = 8
_ACCESS_VALUES = 2  # that an access needs for its address
# The share of the registers that may be live with no spill: by a sum, and by a program's own peak.
_FULLEST, _FULLEST_MEASURED = 0.87, 0.92


def _rewrite(
    program: ir.Program,
    strays: list[Access],
    variables: Iterable[Part],
    rows: Iterable[Part] = (),
    unread: Iterable[Part] = (),
) -> ir.Program:
    """The program with some parts in new homes, in SSA form again."""
    editor, first = Editor(program), ROWS_END
    homes: dict[Part, Home | None] = {part: Variables(editor, part) for part in variables}
    lane = None
    for part in rows:
        lane = lane or emit_lane_offset(editor)
        first -= _row_registers(part, program.width)
        homes[part] = Rows(editor, part, first, lane, _written_first(program, part))
    homes.update(dict.fromkeys(unread))
    moves = {a.place: (a, home) for part, home in homes.items() for a in part.accesses}
    moves |= {a.place: (a, None) for a in strays if not a.instruction.volatile}
    if not moves:
        return program
    rewritten = editor.rewrite(AccessRewriter(editor, moves).expand)
    return remove_dead_code(fold_constants(build_ssa(rewritten)))


def _written_first(program: ir.Program, part: Part) -> set[int]:
    """The bytes of a part that a store with constant indices writes before any load may read."""
    graph, firsts = Values(program).graph, dict[int, int]()
    for access in part.accesses:
        if access.is_load:
            firsts.setdefault(*access.place)
    return {
        at
        for store in part.accesses
        if not (store.is_load or store.subscripts)
        and all(graph.dominates(store.place[0], block) for block in firsts)
        and store.place[1] < firsts.get(store.place[0], store.place[1] + 1)
        for at in range(store.start, store.start + store.size)
    }


# Constant indices and constant contents


def _constant_bytes(program: ir.Program, part: Part) -> dict[int, int] | None:
    """The bytes that every load of a part finds, if they are constants. Any others are zero."""
    found: dict[int, int] = {}
    for store in part.accesses:
        if not store.is_load:
            value = store.instruction.sources[2]
            if store.subscripts or not isinstance(value, ir.Imm):
                return None
            for at, byte in enumerate(value.bits.to_bytes(store.size, "little"), store.start):
                if found.setdefault(at, byte) != byte:
                    return None
    written = _written_first(program, part)
    return found if all(at in written for at, byte in found.items() if byte) else None


def _with_tables(program: ir.Program, tables: Mapping[Part, dict[int, int]]) -> ir.Program:
    """The program with some parts read from uniforms, each with the layout of its array."""
    images: dict[str, bytearray] = {}
    for part, found in tables.items():
        image = images.setdefault(part.array.name, bytearray(part.array.size))
        for at, byte in found.items():
            image[at] = byte
    symbols = {}
    for array in program.private_arrays:
        if array.name not in images or not _has_room_for_table(program, array.size):
            continue
        image, size, start = images[array.name], array.type.size, program.push_constant_bytes
        contents = [
            int.from_bytes(image[at : at + size], "little") for at in range(0, array.size, size)
        ]
        name = unused_name(program, f"{array.name}.table")
        table = Uniform(name, array.type, start + -start % size, array.length, contents)
        program = attrs.evolve(program, uniforms=(*program.uniforms, table))
        symbols[array.name] = ir.Symbol(name)
    code = [list[ir.Instruction | None](block.instructions) for block in program.blocks]
    for part in tables:
        for access in part.accesses if part.array.name in symbols else ():
            (block, position), step = access.place, access.instruction
            sources = symbols[part.array.name], step.sources[1]
            code[block][position] = attrs.evolve(step, sources=sources) if access.is_load else None
    pairs = zip(program.blocks, code, strict=True)
    blocks = [attrs.evolve(block, instructions=filter(None, steps)) for block, steps in pairs]
    return attrs.evolve(program, blocks=blocks)


def _has_room_for_table(program: ir.Program, size: int) -> bool:
    """Whether one more table leaves push constants and surfaces to spare."""
    surfaces = len(program.buffers) + len(program.uniforms)
    surfaces += sum(image.count or 1 for image in program.images)
    return (
        2 * surfaces < HARDWARE.binding_table_size
        and program.push_constant_bytes + size + ir.u64.size <= MAX_PUSH_CONSTANT_BYTES
    )


def _split(program: ir.Program) -> ir.Program:
    if not program.private_arrays:
        return program
    parts, strays = find_parts(program)
    unread = [part for part in parts if not any(access.is_load for access in part.accesses)]
    fixed = [part for part in parts if part.choices == 1]
    split = _rewrite(program, strays, fixed, unread=unread)
    if len(fixed) == len(parts):
        return split
    tables = {
        part: found
        for part in (parts if split is program else find_parts(split)[0])
        if part.choices > _MOST_SELECTED_CONSTANTS
        and (found := _constant_bytes(split, part)) is not None
    }
    return _with_tables(split, tables) if tables else split


split_arrays = ir.Pass("split-arrays", _split, needs=ir.Property.CALLS)


# Indices that vary


def _row_registers(part: Part, width: int) -> int:
    return row_count(part) * width * DWORD_BYTES // GRF_BYTES


def _free_rows(program: ir.Program) -> int:
    """How many registers rows may take, and still lie above the thread's payload."""
    described = sum(image.count or 1 for image in program.images)
    described += sum(sampler.count or 1 for sampler in program.samplers)
    size = len(program.buffers) * _PAYLOAD_BYTES[0] + described * _PAYLOAD_BYTES[1]
    size += min(
        sum(max(u.size, u.length * DWORD_BYTES) for u in program.uniforms), MOST_PUSHED_BYTES
    )
    return min(ROWS_END - _FIXED_PAYLOAD - -(-size // GRF_BYTES), _MOST_ROW_REGISTERS)


@attrs.define
class _Bundle:
    """The parts of an array that have the same subscripts, such as the components of its vectors.

    They share a home. Its costs are in instructions, with those in loops weighed more.
    """

    parts: list[Part] = attrs.Factory(list)
    choices: int = 0
    size: int = 0  # in bytes, as variables
    registers: int = 0  # as rows
    variables_cost: int = 0
    rows_cost: int = _ROWS_COST
    scratch_cost: int = 0

    @property
    def may_select(self) -> bool:
        return self.choices <= _MOST_SELECTED or self.variables_cost <= self.scratch_cost


def _bundle(program: ir.Program, parts: list[Part]) -> list[_Bundle]:
    """The bundles of some parts. Those that gain most from each register come first."""
    bundles, width = defaultdict[object, _Bundle](_Bundle), program.width
    depths, is_uniform = loop_depths(program), Pressure(program).is_uniform
    halves = max(width // 16, 1)
    for part in parts:
        bundle = bundles[part.array.name, frozenset(a.subscripts for a in part.accesses) - {()}]
        bundle.parts.append(part)
        bundle.choices = max(bundle.choices, part.choices)
        bundle.size += len(part.cells) * part.cell_bytes * width
        bundle.registers += _row_registers(part, width)
        for access in part.accesses:
            weight, count = _LOOP_WEIGHT ** depths[access.place[0]], len(access.offsets)
            selects = count - 1 + (count - 1).bit_length() if access.is_load else 2 * count
            if count == 1:
                selects, moves = 0, halves
            elif all(is_uniform(subscript.value) for subscript in access.subscripts):
                moves = 2 + halves
            else:
                moves = 5 * halves + (0 if access.is_load else halves + width)
            pieces = access.size // part.cell_bytes
            bundle.variables_cost += weight * halves * selects * pieces
            bundle.rows_cost += weight * moves * pieces * max(part.cell_bytes // DWORD_BYTES, 1)
            bundle.scratch_cost += weight * halves * _MESSAGE_COST
    return sorted(bundles.values(), key=lambda bundle: -bundle.scratch_cost / bundle.size)


def _peak(program: ir.Program) -> int:
    return Pressure(program).peak(range(len(program.blocks)))


def _index(program: ir.Program) -> ir.Program:
    parts, strays = find_parts(program) if program.private_arrays else ([], [])
    if not parts:
        return program
    bundles, before = _bundle(program, parts), _peak(program)
    fullest, free_rows = int(_FULLEST * GRF_COUNT * GRF_BYTES), _free_rows(program)
    room = fullest - before - _ACCESS_VALUES * DWORD_BYTES * program.width
    variables, rows, left = list[Part](), list[Part](), list[_Bundle]()
    for each in bundles:
        fits_rows = each.registers <= min(free_rows, room // GRF_BYTES)
        if fits_rows and not (each.may_select and each.variables_cost <= each.rows_cost):
            rows += each.parts
            room, free_rows = room - each.registers * GRF_BYTES, free_rows - each.registers
        elif each.choices == 1 or (each.may_select and each.size <= room):
            variables += each.parts
            room -= each.size
        else:
            left.append(each)
    # Variables take room only while they are live, so more may fit than the sum shows.
    if any(each.may_select and each.size <= fullest for each in left):
        selected = [p for b in bundles if b.may_select and b.size <= fullest for p in b.parts]
        kept = [part for part in rows if part not in selected]
        trial = share_subexpressions(_rewrite(program, strays, selected, kept))
        taken = sum(_row_registers(part, program.width) for part in kept) * GRF_BYTES
        if _peak(trial) + taken <= max(int(_FULLEST_MEASURED * GRF_COUNT * GRF_BYTES), before):
            return trial
    return _rewrite(program, strays, variables, rows)


index_arrays = ir.Pass("index-arrays", _index, needs=ir.Property.CALLS)
