"""The state that a kernel's emitters share, and the code that reaches the launch and its memory."""

from __future__ import annotations

from ir.types import u32
from sim.engines.abi import Control, Fault, Report
from sim.engines.llvm.alu import emit_alu
from sim.engines.llvm.text import Module, constant
from sim.engines.native import symbols as sym
from sim.engines.native.plan import ThreadPlan
from sim.engines.native.private_memory import can_interleave
from sim.engines.native.routines import Routines
from sim.engines.native.scheduler import PAUSE_CONVENTION, WorkerSlot
from sim.engines.native.shapes import CONSECUTIVE, UNIFORM, Shape
from sim.engines.native.symbols import StageOffset
from sim.engines.native.vectors import Vec, VectorBuilder
from sim.lir import opcodes as lir
from sim.lir.code import Space, SpaceKind
from sim.lir.flow import loop_depths

ALIGNMENT = 64
_WINDOW_PADDING = 512  # a region of the last register may be read as a wider vector


def aligned(size: int) -> int:
    return size + -size % ALIGNMENT


class KernelFrame:
    """The function that is being emitted for a kernel, and the layout of its scratch memory.

    Scratch holds shared memory, then a context for each thread that can be alive at once. A context
    holds the register file, private memory, then what a thread keeps over a barrier.
    """

    def __init__(self, plan: ThreadPlan, contended: frozenset[int]) -> None:
        self.plan = plan
        self.kernel = kernel = plan.kernel
        self.contended = contended
        self.module = Module()
        self.code = VectorBuilder(self.module)
        self.routines = Routines(self.module)
        self.threads = -(-kernel.invocations // plan.lanes)
        self.private_start = aligned(kernel.register_bytes)
        is_row = kernel.workgroup_size[1:] == (1, 1)
        self.is_streaming = is_row and not any(loop_depths(plan.blocks))
        self.interleaves = can_interleave(kernel)
        channels = max(plan.lanes, kernel.private_channels)
        self.zeroed_bytes = self.private_start + aligned(kernel.private_bytes * channels)
        self.context_bytes = self.zeroed_bytes
        self.prologue = [f"{sym.STAGE} = alloca [{StageOffset.BYTES} x i8], align {ALIGNMENT}"]
        self._invariants: dict[str, str] = {}
        if kernel.constants:
            data = kernel.constants + bytes(ALIGNMENT)  # a lookup reads whole chunks
            text = "".join(f"\\{byte:02X}" for byte in data)
            self.module.declare(
                f'@constants = private constant [{len(data)} x i8] c"{text}", align 32'
            )

    @property
    def scratch_bytes(self) -> int:
        """The size of a worker's scratch memory, known once the threads' code is emitted."""
        contexts = self.context_bytes * (self.threads if self.plan.barriers else 1)
        return aligned(self.kernel.shared_bytes) + contexts + _WINDOW_PADDING

    def lanes_of(self, declared: int) -> int:
        """The lanes that a value really has.

        Coarsening widens all, as all have the dispatch width.
        """
        return self.plan.lanes if declared == self.kernel.width else declared

    def invariant(self, expression: str) -> str:
        """Computes something once, when the worker starts, and gives its name."""
        if expression not in self._invariants:
            self._invariants[expression] = name = f"%once{len(self._invariants)}"
            self.prologue.append(f"{name} = {expression}")
        return self._invariants[expression]

    def word(self, array: str, index: int) -> str:
        return self.invariant(f"getelementptr i64, ptr {array}, i64 {int(index)}")

    def control(self, index: int, type: str = "i64") -> str:
        """The value of a `Control` word."""
        return self.invariant(f"load {type}, ptr {self.word(sym.CONTROL, index)}")

    def report(self, index: Report) -> str:
        """The address of a `Report` word."""
        return self.word(sym.SLOT, index)

    def fail(self, fault: Fault, origin: int | str) -> None:
        """Ends the block by leaving the worker with a fault."""
        self.code.do(f"store i64 {int(fault)}, ptr {sym.FAULT_KIND}")
        self.code.do(f"store i64 {origin}, ptr {sym.FAULT_ORIGIN}")
        self.code.jump(sym.FAULT)

    def check_steps(self, origin: int | str) -> None:
        """Asks the scheduler whether to go on, now and then and at the step limit."""
        code, word = self.code, self.word(sym.SLOT, WorkerSlot.STEPS_LEFT)
        steps, left = (
            code.emit(f"load i64, ptr {sym.STEPS}"),
            code.emit(f"load volatile i64, ptr {word}"),
        )
        within, over = code.new_label(), code.new_label()
        code.branch(code.emit(f"icmp sle i64 {steps}, {left}"), within, over, likely=True)
        code.start(over)
        pause = code.emit(f"load ptr, ptr {self.word(sym.SLOT, WorkerSlot.PAUSE)}")
        call = f"call {PAUSE_CONVENTION} i1 {pause}(ptr {sym.SLOT}, i64 {steps}, i64 {origin})"
        code.branch(code.emit(call), within, sym.STOPPED)
        code.start(within)

    def call_routine(self, routine: str, base: str, size: str, lanes: str, origin: int) -> None:
        """Calls one of `routines` on `size` bytes of memory, for the `lanes` whose bits are set."""
        self.code.do(
            f"call fastcc void {routine}(ptr {base}, i64 {size}, i32 {lanes}, ptr {sym.STAGE}, "
            f"ptr {self.report(Report.OUT_OF_BOUNDS)}, i64 {origin + 1})"
        )

    def group_count(self, component: int) -> str:
        return self.invariant(f"trunc i64 {self.control(Control.GROUPS + component)} to i32")

    def base(self, space: Space) -> str:
        """The address of a space."""
        if space.kind is SpaceKind.BUFFER:
            return self.control(Control.BUFFERS + 2 * space.start, "ptr")
        if space.kind is SpaceKind.CONSTANT:
            return self.invariant(f"getelementptr i8, ptr @constants, i64 {space.start}")
        if space.kind in (SpaceKind.UNIFORM, SpaceKind.SHARED):
            is_shared = space.kind is SpaceKind.SHARED
            memory = sym.SCRATCH if is_shared else self.control(Control.UNIFORMS, "ptr")
            return self.invariant(f"getelementptr i8, ptr {memory}, i64 {space.start}")
        start = self.private_start if space.kind is SpaceKind.PRIVATE else 0
        return self.code.at(sym.CONTEXT, start + space.start)

    def size(self, space: Space, less: int = 0) -> str:
        """The bytes of a space, minus `less`, as an i64 that may be negative."""
        if space.kind is not SpaceKind.BUFFER:
            return str(space.size - less)
        size = self.control(Control.BUFFERS + 2 * space.start + 1)
        return self.invariant(f"sub i64 {size}, {less}") if less else size

    def local_index(self) -> Vec:
        lanes = self.plan.lanes
        return Vec(self.code.emit(f"mul i32 {sym.THREAD}, {lanes}"), CONSECUTIVE, u32, lanes)

    def system_value(self, opcode: lir.Opcode, component: int, shape: Shape) -> str:
        """Computes a system value, as a scalar if its shape is proven."""
        code, size = self.code, self.kernel.workgroup_size
        if opcode is lir.WORKGROUP_ID:
            return sym.GROUP_ID[component]
        if opcode is lir.NUM_WORKGROUPS:
            return self.group_count(component)
        if opcode is lir.SUBGROUP_ID:
            return sym.THREAD
        index = self.local_index()
        if opcode is lir.LOCAL_INDEX:
            return index.text
        lanes = 0 if shape.proven else index.lanes
        text = index.text if shape.proven else code.spread(index).text

        def apply(operation: lir.Opcode, operand: str) -> str:
            return emit_alu(code, operation, u32, (u32, u32), lanes, (text, operand))

        if inner := (0, size[0], size[0] * size[1])[component]:
            text = apply(lir.QUOTIENT, constant(u32, lanes, inner))
        if size[component] == 1:
            text = constant(u32, lanes, 0)
        elif any(n > 1 for n in size[component + 1 :]):
            text = apply(lir.REMAINDER, constant(u32, lanes, size[component]))
        if opcode is lir.GLOBAL_ID:
            start = Vec(
                code.emit(f"mul i32 {sym.GROUP_ID[component]}, {size[component]}"),
                UNIFORM,
                u32,
                lanes,
            )
            text = apply(lir.ADD, code.spread(start).text if lanes else start.text)
        return text
