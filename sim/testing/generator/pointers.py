"""Makes a random program reach its buffers by address, which leaves its results as they were."""

from __future__ import annotations

from typing import Any

import attrs

import ir
from ir import opcodes
from ir.analysis.lanes import is_plain
from ir.passes.editor import Editor
from ir.types import u32, u64
from sim.testing.generator.choices import Choices

# Mappings lie far enough apart that no 32-bit offset leads from one to another.
_STARTS = (0x1000, 2**47 - 64, 2**63 - 16, 2**64 - 2**44)
_PITCH = 1 << 33


def through_pointers(
    choices: Choices, program: ir.Program, arguments: dict[str, Any]
) -> tuple[ir.Program, dict[str, Any]]:
    """Rewrites some accesses to use `ir.MEMORY` or `ir.BUFFERS`, and maps some of the arrays.

    The array of buffer `x` then has a key such as `x@0x1000`, and `x` itself is empty.
    """
    if program.properties:  # a u64 for each lane may not fit its operands
        return program, arguments
    positions = {ir.Symbol(buffer.name): n for n, buffer in enumerate(program.buffers)}
    positions_of: dict[Any, int] = {**positions, **{ir.Surface(n): n for n in positions.values()}}
    pinned = {
        positions_of.get(source)
        for instruction in program.instructions()
        for source in instruction.sources[:1]
        if not _can_move(instruction, program.width)
    }
    first = choices.pick(_STARTS)
    mapped = {
        n: first + n * _PITCH
        for n in positions.values()
        if n not in pinned and not program.payload.values and choices.one_in(2)
    }
    editor = Editor(program)

    def expand(step: ir.Instruction) -> bool:
        position = positions_of.get(step.sources[0]) if step.sources else None
        if position is None or not (position in mapped or choices.below(3)):
            return False
        if step.opcode is opcodes.ARRAY_LENGTH:
            sources = ir.Imm.of(position), *step.sources[1:]
            editor.code.append(attrs.evolve(step, opcode=opcodes.BUFFER_LENGTH, sources=sources))
            return True
        if not _can_move(step, program.width):
            return False
        memory, start = ir.MEMORY, None
        if position not in mapped and choices.one_in(2):
            memory = ir.BUFFERS
        elif position not in mapped:
            start = editor.value("buffer_address", u64, step.sources[0])
        start_bits = ir.Imm.of(mapped.get(position, position << u32.bits), u64)
        offset = editor.value("convert", u64, step.sources[1])
        address = editor.value("add", u64, offset, start or start_bits)
        editor.code.append(attrs.evolve(step, sources=(memory, address, *step.sources[2:])))
        return True

    rewritten = editor.rewrite_with_functions(expand)
    arguments = dict(arguments)
    for position, address in mapped.items():
        name = program.buffers[position].name
        arguments[f"{name}@{address:#x}"], arguments[name] = arguments[name], arguments[name][:0]
    return rewritten, arguments


def _can_move(instruction: ir.Instruction, width: int) -> bool:
    """Whether an instruction is an access that a plain sum can give its address."""
    is_access = instruction.opcode.is_access and instruction.opcode is not opcodes.SURFACE_MESSAGE
    return is_access and is_plain(instruction, width)
