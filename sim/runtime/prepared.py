"""What is worked out once for each program, however often it runs."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import gen9
import ir
from gen9.profiles import RUNNABLE
from ir.declarations import Buffer
from ir.garbage import forget_with
from ir.opcodes import PRINT
from ir.wording import how_to_get_a_kernel
from sim.engines.abi import Executable
from sim.errors import ArgumentError, MemoryFor
from sim.lir.atomics import atomic_use
from sim.lir.code import SpaceKind
from sim.lir.lower import lower
from sim.lir.lower.debugging import VALUES_PER_HOOK, is_debugging
from sim.lir.lower.program import Issued
from sim.runtime.binding.names import ArgumentNames
from sim.runtime.binding.uniforms import UniformBlock

if TYPE_CHECKING:
    from sim.engines.native.jit import NativeKernel
    from sim.runtime.hooks import HookedKernel

_READ_ONLY = ("load", "size", "atomic_load")


class BufferUse(NamedTuple):
    buffer: Buffer
    dtype: np.dtype[Any] | None
    is_written: bool
    alignment: int  # which the host's atomics need


class Prepared:
    def __init__(self, program: ir.Program, issued: Issued | None) -> None:
        self.issued = issued
        self.kernel = kernel = lower(program, issued)
        self.names = ArgumentNames(kernel.buffers, program.uniforms)
        self.uniforms = UniformBlock(program)
        self.atomics = atomic_use(kernel)
        self.written: set[int] = set()
        alignments: dict[int, int] = {}
        self.plainly_accessed: set[int] = set()
        self.op_count = 0
        self.prints = self.asserts = self.needs_interpreter = False
        for op in kernel.ops():
            self.op_count += 1
            if is_debugging(op):
                self._note_debugging(kernel.origins[op.origin])
            if op.space is None or op.space.kind is not SpaceKind.BUFFER:
                continue
            index, type = op.space.start, (op.result or op.args[-1]).type
            if op.name not in _READ_ONLY:
                self.written.add(index)
            if op.name in ("load", "store"):
                self.plainly_accessed.add(index)
            if op.name.startswith("atomic") and type is not None:
                alignments[index] = max(type.size, alignments.get(index, 1))
        self.buffer_uses = [
            BufferUse(b, b.type.dtype if b.type else None, i in self.written, alignments.get(i, 1))
            for i, b in enumerate(kernel.buffers)
        ]
        self.contended = frozenset(i for i, update in self.atomics.buffers.items() if update)
        blocks = kernel.blocks
        self.has_loops = any(t <= i for i, block in enumerate(blocks) for t in block.targets)
        # What a workgroup issues if each thread runs each block once.
        self.steps_through = kernel.threads * sum(block.steps for block in blocks)
        self.interpreted: Executable | None = None
        self.hooked: HookedKernel | None = None  # if it prints or asserts
        self.interpreted_seconds = 0.0
        # By whether threads may be fused, and whether a binary counts on lockstep.
        # The JIT owns them, and bounds how many stay loaded.
        self.compiled = weakref.WeakValueDictionary[tuple[bool, bool], "NativeKernel"]()
        self.sought_in_cache: set[bool] = set()

    def _note_debugging(self, instruction: object) -> None:
        assert isinstance(instruction, ir.Instruction)
        values = len(instruction.sources) - len(instruction.opcode.sources)
        self.prints |= instruction.opcode is PRINT
        self.asserts |= instruction.opcode is not PRINT
        self.needs_interpreter |= self.prints or values > VALUES_PER_HOOK


# By identity: equal programs can differ in their locations, which errors show.
_prepared: dict[int, Prepared] = {}


def prepare(program: ir.Program, issued: Issued | None = None) -> Prepared:
    """Validates and lowers a program, the first time that it is seen."""
    key = id(program)
    if key not in _prepared:
        if not isinstance(program, ir.Program):
            hint = how_to_get_a_kernel(program)
            raise ArgumentError(
                f"the kernel is a {type(program).__name__}, not a program or a binary{hint}"
            )
        gen9.validate(program, RUNNABLE)
        with MemoryFor("lowering the kernel"):
            prepared = Prepared(program, issued)
        forget_with(program, _prepared)
        _prepared[key] = prepared
    return _prepared[key]
