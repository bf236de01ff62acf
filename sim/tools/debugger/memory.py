"""Finds buffers, uniforms and arrays by the user's names."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import ir
from ir.text.tokens import suggest
from sim.engines.interpreter.executable import Worker
from sim.engines.interpreter.layout import Word
from sim.errors import ArgumentError
from sim.lir.code import Space, SpaceKind
from sim.tools.debugger.steps import Steps


class Memory(NamedTuple):
    space: Space
    dtype: np.dtype[Any]


def memories(steps: Steps) -> dict[str, Memory]:
    launch, program = steps.launch, steps.launch.program
    found: dict[str, Memory] = {}
    for index, buffer in enumerate(steps.kernel.buffers):
        dtype = buffer.type.dtype if buffer.type else launch.buffers.arrays[index].dtype
        size = launch.buffers.arrays[index].nbytes
        space = Space(SpaceKind.BUFFER, index, size, buffer.name)
        memory = Memory(space, dtype if dtype.kind in "iuf" else ir.u8.dtype)
        found |= dict.fromkeys((buffer.name, *buffer.aliases), memory)
    for group in (program.uniforms, program.shared_arrays, program.private_arrays):
        for item in group:
            found[item.name] = Memory(steps.storage.memory(ir.Symbol(item.name)), item.type.dtype)
    whole = Space(SpaceKind.SHARED, 0, steps.kernel.shared_bytes, "shared")
    if launch.binary:
        for name, type, offset, size in launch.binary.debug.shared_arrays:
            found[name] = Memory(Space(SpaceKind.SHARED, offset, size, name), type.dtype)
    if whole.size:
        found.setdefault("shared", Memory(whole, ir.u8.dtype))
    return found


def find_memory(known: dict[str, Memory], name: str, type: ir.Type | None) -> Memory:
    if type is not None and not isinstance(type, ir.Type):
        raise ArgumentError(f"type is {type!r}; give one such as ir.f32")
    memory = known.get(str(name)) or known.get(str(name).removeprefix("@"))
    if memory is None:
        hint = suggest(str(name), known) if known else "it has none"
        raise ArgumentError(f"the kernel has no buffer, uniform or array {name!r}; {hint}")
    return memory._replace(dtype=type.dtype) if type else memory


def bytes_of(steps: Steps, worker: Worker, space: Space) -> NDArray[np.uint8]:
    """Private memory has a row for each lane. It is a view, unless the kernel never touches it."""
    if space.kind is SpaceKind.BUFFER:
        return steps.launch.buffers.arrays[space.start].reshape(-1).view(np.uint8)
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


def elements_of(steps: Steps, worker: Worker, memory: Memory) -> NDArray[Any]:
    raw = bytes_of(steps, worker, memory.space)
    whole_elements = raw.shape[-1] - raw.shape[-1] % memory.dtype.itemsize
    return np.ascontiguousarray(raw[..., :whole_elements]).view(memory.dtype)
