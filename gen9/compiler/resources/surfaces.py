"""Which surface holds each buffer, uniform and array, and where in it."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, cast

import attrs

import ir
from gen9.binary.arguments import PRIVATE_STAND_IN, STAND_IN
from gen9.compiler import unsupported, unused_name
from gen9.compiler.operands import moved_type
from gen9.compiler.resources.images import place_images
from gen9.profiles import HARDWARE
from gen9.validation.programs import MAX_SCRATCH_BYTES
from ir.addresses import NOWHERE
from ir.analysis.bounds import Indices
from ir.declarations import Buffer, Extent, PrivateArray, SharedArray, Uniform, surface_count
from ir.message import DWORD_BYTES, QWORD_BYTES
from ir.opcodes import ATOMICS
from ir.operands import SCRATCH_SURFACE, SHARED_SURFACE
from ir.program import array_offsets, unused_binding

_SCRATCH = "scratch"
_WIDEST_RECORD = 4 * DWORD_BYTES  # that one message moves for a lane
SHARED_ADDRESSES = 1 << 16  # the chip ignores higher bits


class Placement(NamedTuple):
    """The place of a buffer, a uniform or an array in its surface.

    Byte b of channel c's copy is at `start + b * scale + c * lane_step`. If the copies are
    interleaved by `record`s, b is the start of the record, and the bytes in it are not scaled.
    """

    surface: ir.Surface
    size: int | None  # None for a buffer, whose size comes with each run
    start: int = 0
    ends_surface: bool = True  # whether the surface's own bound is this one's too
    lane_step: int = 0
    scale: int = 1
    record: int = 1  # in bytes


def is_access(instruction: ir.Instruction) -> bool:
    """Whether an instruction loads, stores or updates memory at a 32-bit offset."""
    moves = instruction.opcode.name in ("load", "store") or instruction.opcode in ATOMICS
    return moves and instruction.sources[0] != ir.MEMORY


class SurfaceMap:
    """The surfaces of a program, with shared and scratch memory laid out."""

    def __init__(self, program: ir.Program, indices: Indices) -> None:
        self._program, self._indices = program, indices
        self._buffers = {buffer.name: n for n, buffer in enumerate(program.buffers)}
        self.uniforms = {uniform.name: uniform for uniform in program.uniforms}
        self._places: dict[str, Placement] = {}
        # By array, the size of each kind of access; 0 for one that may be misaligned.
        self._sizes: dict[str, set[int]] = {}
        self._channels, names_shared_surface = program.width, False
        reached = set()  # the arrays of which some access may be in bounds
        for instruction in filter(is_access, program.instructions()):
            memory, size = instruction.sources[0], moved_type(instruction).size
            names_shared_surface |= memory == ir.Surface(SHARED_SURFACE)
            if isinstance(memory, ir.Symbol):
                if instruction.sources[1] != NOWHERE:
                    reached.add(memory.name)
                is_aligned = 1 << indices.chain_tests(instruction.sources[1])[1].zeros >= size
                self._sizes.setdefault(memory.name, set()).update((size, size * is_aligned))
                if instruction.no_mask:
                    end = instruction.channel_offset + instruction.exec_size
                    self._channels = max(self._channels, end)
        self._shared = self._lay_out_shared(may_pad=not names_shared_surface)
        self._is_full = array_offsets(self._shared)[-1] > NOWHERE.bits % SHARED_ADDRESSES
        self._stand_in: tuple[Buffer, ...] = ()
        self._bound = surface_count(program.buffers)
        self._surface_count = self._bound + self._is_full
        self._private_stand_in = self._stand_in_for_private(reached)
        self._in_scratch: list[Extent] = []
        self._scratch_bytes = self._lay_out_scratch()

    def buffer(self, memory: ir.Symbol | ir.Surface) -> Buffer:
        index = memory.index if isinstance(memory, ir.Surface) else self._buffers[memory.name]
        return self._program.buffers[index]

    def place(self, memory: ir.Symbol | ir.Surface) -> Placement:
        if isinstance(memory, ir.Surface):
            is_shared = memory.index == SHARED_SURFACE
            return Placement(memory, array_offsets(self._shared)[-1] if is_shared else None)
        if memory.name in self._buffers:
            return Placement(self._surface(self._buffers[memory.name], self.buffer(memory)), None)
        if memory.name not in self._places:
            uniform = self.uniforms[memory.name]
            surface = self._surface(self._surface_count, uniform)
            self._surface_count += 1
            self.uniforms[memory.name] = attrs.evolve(uniform, surface=surface.index)
            self._places[memory.name] = Placement(surface, uniform.size)
        return self._places[memory.name]

    def has_no_room(self, place: Placement) -> bool:
        """Whether `NOWHERE`, as the chip sees it, is a byte that the place's surface uses."""
        return self._is_full and place.surface.index == SHARED_SURFACE

    def stand_in(self) -> ir.Surface:
        """A surface of one dword, for a shared memory that `has_no_room`."""
        name, binding = unused_name(self._program, STAND_IN), unused_binding(self._program)
        self._stand_in = (Buffer(name, ir.u32, binding, contents=(0,) * DWORD_BYTES),)
        return self._surface(self._bound, self._stand_in[0])

    def _stand_in_for_private(self, reached: set[str]) -> tuple[Buffer, ...]:
        """A buffer for the private arrays that only stray accesses name, which need no scratch."""
        program = self._program
        unreached = self._sizes.keys() - reached
        names = [array.name for array in program.private_arrays if array.name in unreached]
        if not names or self._surface_count + len(program.uniforms) >= HARDWARE.binding_table_size:
            return ()
        for name in names:
            self._places[name] = Placement(ir.Surface(self._surface_count), None)
            del self._sizes[name]
        self._surface_count += 1
        if self._is_full:  # it has the index before
            self.stand_in()
        name, binding = unused_name(program, PRIVATE_STAND_IN), unused_binding(program) + 1
        return (Buffer(name, ir.u32, binding, contents=(0,) * DWORD_BYTES),)

    def declarations(self) -> dict[str, Any]:
        buffers, scratch = self._program.buffers, scratch_array(self._program, self._scratch_bytes)
        stand_ins = self._stand_in + self._private_stand_in
        return {
            "buffers": buffers[: self._bound] + stand_ins + buffers[self._bound :],
            "uniforms": tuple(self.uniforms.values()),
            "shared_arrays": self._shared,
            "private_arrays": [attrs.evolve(a, holds=tuple(self._in_scratch)) for a in scratch],
            **place_images(self._program, self._surface_count),
        }

    def _surface(self, index: int, owner: Buffer | Uniform) -> ir.Surface:
        if index >= HARDWARE.binding_table_size:
            raise unsupported(
                owner.location,
                f"{owner.name!r} would be surface {index}, and a binding table has "
                f"{HARDWARE.binding_table_size}; use fewer buffers and indexed uniforms",
            )
        return ir.Surface(index)

    def _lay_out_shared(self, may_pad: bool) -> tuple[SharedArray, ...]:
        arrays: list[SharedArray] = []
        end = 0
        for array in self._program.shared_arrays:
            end += -end % array.type.size
            if gap := may_pad and -end % max(self._sizes.get(array.name, {1})):
                arrays.append(
                    SharedArray(unused_name(self._program, f"{array.name}.gap"), ir.u8, gap)
                )
                end += gap
            is_last = array is self._program.shared_arrays[-1]
            self._places[array.name] = Placement(
                ir.Surface(SHARED_SURFACE), array.size, end, is_last
            )
            arrays.append(array)
            end += array.size
        return tuple(arrays)

    def _find_record(self, array: PrivateArray) -> int:
        """The bytes of an array's vectors, if it is mostly reached by whole ones; else 1.

        A lane's vector stays in one piece, so that one message can move it.
        """
        memory, record, chosen = ir.Symbol(array.name), _WIDEST_RECORD, []
        for access in filter(is_access, self._program.instructions()):
            if access.sources[0] == memory:
                base, steps = self._indices.chain(access.sources[1])
                constants = [base, *(step.sources[3] for step in steps)]
                if not all(isinstance(constant, ir.Imm) for constant in constants):
                    return 1
                start, *strides = (cast("ir.Imm", constant).bits for constant in constants)
                record = math.gcd(record, *strides)
                if steps:
                    chosen.append((start, tuple(step.sources[1] for step in steps)))
        vectors = {(start // record, indices) for start, indices in chosen}
        return record if chosen and 2 * len(vectors) <= len(set(chosen)) else 1

    def _lay_out_scratch(self) -> int:
        end, surface = 0, ir.Surface(SCRATCH_SURFACE)
        for array in self._program.private_arrays:
            if sizes := self._sizes.get(array.name):
                end += -end % QWORD_BYTES
                is_dwords = sizes == {DWORD_BYTES} and not array.per_thread
                record = self._find_record(array) if is_dwords else 1
                unit = max(record, *sizes)
                end += -end % unit
                padded = array.size + -array.size % unit
                if array.per_thread:
                    lane_step, scale = 0, 1
                elif len(sizes) == 1:  # interleaved, so that one index is one run of memory
                    lane_step, scale = unit, self._channels
                else:
                    lane_step, scale = padded, 1
                self._places[array.name] = Placement(
                    surface, array.size, end, False, lane_step, scale, record
                )
                size = padded * (self._channels if lane_step else 1)
                self._in_scratch.append(Extent(array.name, array.type, end, size))
                end += size
        return end


def scratch_array(program: ir.Program, size: int) -> tuple[PrivateArray, ...]:
    """The private arrays of a program whose threads have so many bytes of scratch."""
    if size > MAX_SCRATCH_BYTES:
        raise ir.UnsupportedError(
            f"kernel {program.name!r} needs {size} bytes of scratch memory for its private arrays "
            f"and spills, and a thread has {MAX_SCRATCH_BYTES}; use a narrower width or a buffer"
        )
    name = unused_name(attrs.evolve(program, private_arrays=()), _SCRATCH)
    holds = tuple(held for array in program.private_arrays for held in array.holds)
    return (PrivateArray(name, ir.u8, size, per_thread=True, holds=holds),) if size else ()
