"""Reads the memory and the registers of a run that has stopped."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import ir
from ir.instruction import Predicate, PredicateMode
from ir.operands import MAX_CHANNELS, Arf, ArfName, Flag, FlagImm, Indirect, Register
from ir.text.tokens import suggest
from ir.types import u16
from sim.engines.interpreter.bytecode import MASK, Word, stored_type
from sim.engines.interpreter.executable import Worker
from sim.errors import ArgumentError
from sim.lir.code import Space, SpaceKind, Var
from sim.tools.debugger.names import Reading
from sim.tools.debugger.steps import StepTable


class NamedMemory(NamedTuple):
    """A buffer, uniform or array, with the type of its elements.

    A mapping's space is of the kind `ADDRESS`, and starts at the mapping's number.
    """

    space: Space
    dtype: np.dtype[Any]
    shape: tuple[int, ...] = ()  # if it declares several dimensions


def memories(steps: StepTable) -> dict[str, NamedMemory]:
    """Each buffer, uniform and array of a kernel, by the user's names."""
    launch, program = steps.launch, steps.launch.program
    found: dict[str, NamedMemory] = {}
    for index, buffer in enumerate(steps.kernel.buffers):
        dtype = buffer.type.dtype if buffer.type else launch.buffers.arrays[index].dtype
        size = launch.buffers.arrays[index].nbytes
        space = Space(SpaceKind.BUFFER, index, size, buffer.name)
        memory = NamedMemory(space, dtype if dtype.kind in "iuf" else ir.u8.dtype)
        if len(buffer.shape) > 1 and memory.dtype == launch.buffers.arrays[index].dtype:
            memory = memory._replace(shape=launch.buffers.arrays[index].shape)
        found |= dict.fromkeys((buffer.name, *buffer.aliases), memory)
    for group in (program.uniforms, program.shared_arrays, program.private_arrays):
        for item in group:
            found[item.name] = NamedMemory(
                steps.storage.memory(ir.Symbol(item.name)),
                item.type.dtype,
                getattr(item, "shape", ()),
            )
    whole = Space(SpaceKind.SHARED, 0, steps.kernel.shared_bytes, "shared")
    if launch.binary:
        for name, type, offset, size in launch.binary.debug.shared_arrays:
            found[name] = NamedMemory(Space(SpaceKind.SHARED, offset, size, name), type.dtype)
    if whole.size:
        found.setdefault("shared", NamedMemory(whole, ir.u8.dtype))
    for number, (address, array, name) in enumerate(launch.mappings.each):
        space = Space(SpaceKind.ADDRESS, number, array.nbytes, name)
        memory = NamedMemory(space, array.dtype if array.dtype.kind in "iuf" else ir.u8.dtype)
        found[hex(address)] = memory
        found.setdefault(name, memory)
    return found


def spell_memory(name: str | int) -> str:
    """A memory's name, which for a mapping may be given as its address."""
    return hex(name) if isinstance(name, int | np.integer) else str(name)


def find_memory(
    known: dict[str, NamedMemory], name: str | int, type: ir.Type | None
) -> NamedMemory:
    """Finds a buffer, uniform or array by name, to be seen as `type` if that is given."""
    if type is not None and not isinstance(type, ir.Type):
        raise ArgumentError(f"type is {type!r}; give one such as ir.f32")
    name = spell_memory(name)
    memory = known.get(name) or known.get(name.removeprefix("@"))
    if memory is None:
        hint = suggest(name, known) if known else "it has none"
        raise ArgumentError(f"the kernel has no buffer, uniform or array {name!r}; {hint}")
    return NamedMemory(memory.space, type.dtype) if type and type.dtype != memory.dtype else memory


def bytes_of(steps: StepTable, worker: Worker, space: Space) -> NDArray[np.uint8]:
    """The bytes of a space, as a view unless the kernel never touches it.

    Private memory has a row for each lane.
    """
    if space.kind is SpaceKind.BUFFER:
        return steps.launch.buffers.arrays[space.start].reshape(-1).view(np.uint8)
    if space.kind is SpaceKind.ADDRESS:
        return steps.launch.mappings.each[space.start].array.reshape(-1).view(np.uint8)
    kernel, shape = steps.kernel, [space.size]
    if space.kind is SpaceKind.PRIVATE:
        thread = int(worker.frame[Word.FIRST_INVOCATION]) // kernel.width
        own = worker.private[thread if len(worker.private) > 1 else 0]
        whole = own.reshape(kernel.private_channels, kernel.private_bytes)[: kernel.width]
        shape.insert(0, kernel.width)
    elif space.kind is SpaceKind.REGISTERS:
        whole = worker.frame.view(np.uint8)[worker.packed.registers :][: kernel.register_bytes]
    else:
        whole = worker.shared if space.kind is SpaceKind.SHARED else steps.launch.uniforms
    part = whole[..., space.start : space.start + space.size]
    return part if part.shape[-1] == space.size else np.zeros(shape, np.uint8)


def elements_of(steps: StepTable, worker: Worker, memory: NamedMemory) -> NDArray[Any]:
    """The whole elements of a buffer, uniform or array, as they are now."""
    raw = bytes_of(steps, worker, memory.space)
    whole_elements = raw.shape[-1] - raw.shape[-1] % memory.dtype.itemsize
    elements = np.ascontiguousarray(raw[..., :whole_elements]).view(memory.dtype)
    return elements.reshape(*raw.shape[:-1], *memory.shape) if memory.shape else elements


class RegisterFile:
    """Reads the operands of the stopped thread. What a kernel never mentions is zero."""

    def __init__(self, steps: StepTable, worker: Worker) -> None:
        self._steps, self._worker, self._storage = steps, worker, steps.storage
        self._frame = worker.frame.view(np.uint8)
        self.width = steps.kernel.width

    def running(self) -> int:
        """A bit for each channel that runs the block."""
        truths = self._frame[MASK:][: 4 * self.width].view(np.uint32)
        return sum(1 << int(lane) for lane in np.flatnonzero(truths))

    def rows(self, reading: Reading, step: int) -> list[NDArray[Any]]:
        """A copy of each part of a reading, by lane, for a thread that stands at this step."""
        rows, source = [], reading.source
        raw = None if source is None else self._unstored(source, step)
        for part in reading.parts:
            if not isinstance(part, Predicate):
                row = self.register(part, self.width, raw)
            elif part.mode is PredicateMode.lane:
                row = self.flag(part.flag)[: self.width]
            else:
                row = np.array([self.holds(part, channel) for channel in range(self.width)])
            row = row.astype(reading.type.dtype if reading.type else row.dtype)
            row = np.abs(row) if reading.absolute else row
            if reading.sign:
                is_bitwise = row.dtype == bool or (reading.sign == "~" and row.dtype.kind != "f")
                row = ~row if is_bitwise else -row
            rows.append(row)
        return rows

    def _unstored(self, source: ir.Symbol | str, step: int) -> NDArray[np.uint8]:
        """The bytes of a uniform, or of an architecture register that the code never changes."""
        if isinstance(source, ir.Symbol):
            return bytes_of(self._steps, self._worker, self._storage.memory(source))
        location = self._steps.all[step].place.location
        dispatched = (1 << len(self._worker.invocations)) - 1
        dwords = {
            "ip": [(location and location.byte_offset) or 0],
            "n0": [0] * 3,  # a notification is taken by the `wait` that it ends
            "cr0": [0] * 4,
            "sr0": [0, 0, dispatched, dispatched],
            "null": [0] * 8 * MAX_CHANNELS,
        }
        return np.array(dwords[source], np.uint32).view(np.uint8)

    def flag(self, flag: Flag | FlagImm) -> NDArray[np.bool_]:
        """The bit of a flag in each channel."""
        if isinstance(flag, FlagImm):
            return np.full(MAX_CHANNELS, flag.value)
        if (variable := self._storage.variable(flag)) is not None:
            return np.asarray(self._variable(variable).view(np.uint32) != 0)
        space, first_bit = self._storage.locate_flag(flag)
        bits = np.unpackbits(bytes_of(self._steps, self._worker, space), bitorder="little")
        return bits[first_bit:].astype(bool)

    def deciding_bits(self, predicate: Predicate, channel: int) -> NDArray[np.bool_]:
        first = 0 if predicate.mode is PredicateMode.first else channel - channel % predicate.group
        return self.flag(predicate.flag)[first:][: predicate.group]

    def holds(self, predicate: Predicate, channel: int) -> bool:
        bits = self.deciding_bits(predicate, channel)
        truth = bits.all() if predicate.mode is PredicateMode.all else bits.any()
        return bool(truth) != predicate.invert

    def register(
        self, register: Register, lanes: int, raw: NDArray[np.uint8] | None = None
    ) -> NDArray[Any]:
        """The lanes of a register, or of `raw`, before source modifiers and up to its end."""
        if raw is not None:
            start = 0
        elif (variable := self._storage.variable(register)) is not None:
            raw, start = self._variable(variable), 0
        elif isinstance(register, Arf) and register.name is ArfName.ce0:
            raw, start = np.array([self.running()], np.uint32).view(np.uint8), 0
        else:
            space, start = self._storage.locate(register)
            raw = bytes_of(self._steps, self._worker, space)
        size, found = register.type.size, bytearray()
        for offset in self._offsets(register, lanes):
            if not 0 <= start + offset <= len(raw) - size:
                break
            found += raw[start + offset :][:size].tobytes()
        return np.frombuffer(found, register.type.dtype)

    def _offsets(self, register: Register, lanes: int) -> list[int]:
        if not isinstance(register, Indirect):
            return list(register.byte_offsets(lanes))
        words = self.register(Arf(ArfName.a0, u16), lanes=16).tolist()[register.address :]
        if not register.per_row:
            return [base + o for base in words[:1] for o in register.byte_offsets(lanes)]
        step = register.region.hstride * register.type.size
        row = [register.offset + n * step for n in range(min(register.region.width, lanes))]
        return [base + offset for base in words for offset in row][:lanes]

    def _variable(self, variable: Var) -> NDArray[np.uint8]:
        size = stored_type(variable.type).size * variable.lanes
        offset = self._worker.packed.state.get(variable.number)
        return np.zeros(size, np.uint8) if offset is None else self._frame[offset:][:size]
