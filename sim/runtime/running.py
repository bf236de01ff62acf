"""`sim.run`: runs a launch on the engine that was asked for, or on the one that finishes sooner."""

from __future__ import annotations

import copy
import time
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

import gen9
import ir
from ir.garbage import forget_with
from sim.engines import interpreter
from sim.engines.abi import NOTHING_TO_REPORT, Executable, Fault, Report, Words
from sim.engines.interpreter.loader import import_llvm
from sim.errors import ArgumentError, MemoryFor
from sim.runtime.binaries import Grid, Groups
from sim.runtime.binding.buffers import Array
from sim.runtime.binding.names import Arguments
from sim.runtime.dispatch import dispatch, dispatch_native
from sim.runtime.hooks import HookedKernel
from sim.runtime.interception import ACTIVE, find_interceptor, intercepting
from sim.runtime.launch import DEFAULT_MAX_STEPS, Launch
from sim.runtime.memory import Memory
from sim.runtime.outcome import conclude
from sim.runtime.prepared import Prepared
from sim.runtime.printing import Printer, native_failure

if TYPE_CHECKING:
    from sim.engines.native.jit import NativeKernel

# Rough costs in seconds. Only their ratios matter, and a wrong guess costs time, not accuracy.
_COMPILE = 0.012
_COMPILE_PER_OP = 0.0004
_INTERPRET_PER_LANE_STEP = 0.5e-9
_COPY_PER_BYTE = 0.3e-9
_LOAD_INTERPRETER = 0.6
_BUILD_INTERPRETER = 6.0

_seconds_compiling = 0.0


def run(
    kernel: ir.Program | gen9.Binary,
    args: Arguments | None = None,
    groups: Groups = 1,
    *,
    engine: Literal["auto", "native", "interpreter"] = "auto",
    threads: int | None = None,
    max_steps: int | None = None,
    push_constants: bytes | None = None,
    workgroup_size: Grid | None = None,
    schedule: int | None = None,
    memory: Memory | None = None,
) -> None:
    """Runs a kernel over a grid of `groups` workgroups. Arrays in `args` are updated in place.

    A key of `args` is a name, a binding number in set 0, a `(set, binding)` pair or, for an OpenCL
    kernel, the argument's position. `workgroup_size` is for a binary that leaves it open. `threads`
    is the number of host threads, all cores by default. `max_steps` limits the instructions that
    one workgroup may issue. `push_constants` gives the uniforms that `args` does not, as bytes.
    `schedule` is a seed that picks one interleaving of threads and workgroups, on the interpreter.
    `memory` has the arrays that the kernel reaches through pointers. For an OpenCL kernel, `groups`
    may be an `NDRange`, and a pointer argument may be None.

    The kernel runs at its own dispatch width; `ir.with_width` gives a program at another.
    """
    if not isinstance(engine, str) or engine not in ENGINES:
        raise ArgumentError(f"engine is {engine!r}; give one of {', '.join(map(repr, ENGINES))}")
    if schedule is not None:
        if engine == "native":
            raise ArgumentError("only the interpreter runs a seeded schedule; leave the engine out")
        engine = "interpreter"
    if ACTIVE and (interceptor := find_interceptor(args)):
        options = {
            "engine": engine,
            "threads": threads,
            "max_steps": max_steps,
            "schedule": schedule,
            "push_constants": push_constants,
            "workgroup_size": workgroup_size,
            "memory": memory,
        }
        with intercepting(None):
            return interceptor.run(kernel, args, groups, options)
    launch = Launch(
        kernel, args, groups, threads, max_steps, push_constants, workgroup_size, schedule, memory
    )
    execute(launch, ENGINES[engine])


def execute(launch: Launch, engine: Callable[[Launch], Words]) -> Words:
    """Runs a launch on an engine, writes back any copied buffers, and raises or warns."""
    if not launch.group_count:
        return NOTHING_TO_REPORT
    try:
        report = engine(launch)
    except MemoryError:
        with MemoryFor("running the kernel"):
            raise
    finally:
        launch.buffers.write_back()
    conclude(launch, report)
    return report


class EngineCache:
    """What the engines have made of one prepared kernel, and how long it has been interpreted."""

    def __init__(self) -> None:
        self.interpreted: Executable | None = None
        self.hooked: HookedKernel | None = None  # if it prints, asserts or is interleaved
        self.interpreted_seconds = 0.0
        # By whether threads may be coarsened, and whether a binary counts on lockstep.
        # The JIT owns them, and bounds how many stay loaded.
        self.compiled = weakref.WeakValueDictionary[tuple[bool, bool], "NativeKernel"]()
        self.sought_on_disk: set[bool] = set()


_caches: dict[int, EngineCache] = {}  # by the identity of a `Prepared`


def engine_cache(prepared: Prepared) -> EngineCache:
    """The kernel's cache, which is empty at first and is freed with the kernel."""
    try:
        return _caches[id(prepared)]
    except KeyError:
        forget_with(prepared, _caches)
        return _caches.setdefault(id(prepared), EngineCache())


def _run_native(launch: Launch) -> Words:
    """Runs a launch in native code, unless it does what only the interpreter can."""
    if launch.prepared.needs_interpreter:
        return run_interpreter(launch)
    compiled, variant = engine_cache(launch.prepared).compiled, _variant(launch)
    if (native := compiled.get(variant)) is None:
        native = compiled[variant] = _compile(launch, *variant)
    return _run_compiled(native, launch)


def _compile(launch: Launch, may_coarsen: bool, in_lockstep: bool) -> NativeKernel:
    global _seconds_compiling
    import_llvm()
    from sim.engines.native.jit import compile_kernel

    started, prepared = time.perf_counter(), launch.prepared
    kernel = prepared.kernel
    if prepared.issued is not None:
        from sim.lir.promote import promote_registers

        kernel = promote_registers(launch.program, kernel, may_coarsen and not in_lockstep)
    native = compile_kernel(kernel, may_coarsen, prepared.contended)
    _seconds_compiling += time.perf_counter() - started
    return native


def _run_compiled(native: NativeKernel, launch: Launch) -> Words:
    report = dispatch_native(native, launch)
    if report is not NOTHING_TO_REPORT and report[Report.FAULT] == Fault.ASSERTION:
        raise native_failure(launch, report)
    return report


def run_interpreter(launch: Launch) -> Words:
    """Runs a launch on the interpreter, with its prints and asserts."""
    prepared = launch.prepared
    if not (prepared.prints or prepared.asserts or launch.interleaving):
        return _interpret_silently(launch, launch.max_steps)
    made = engine_cache(prepared)
    if made.hooked is None:
        made.hooked = HookedKernel(prepared.kernel)
    launch.workers = 1  # for the order of lines, and of failures
    printer, started = Printer(launch), time.perf_counter()
    report = made.hooked.run(launch, printer.arm)
    made.interpreted_seconds += time.perf_counter() - started
    if failure := printer.finish(report):
        raise failure
    return report


def _interpret_silently(launch: Launch, step_limit: int) -> Words:
    """Runs a launch on the interpreter, where its prints and asserts do nothing."""
    made = engine_cache(launch.prepared)
    if made.interpreted is None:
        made.interpreted = interpreter.InterpretedKernel(launch.prepared.kernel)
    started = time.perf_counter()
    report = dispatch(made.interpreted, launch, step_limit)
    made.interpreted_seconds += time.perf_counter() - started
    return report


def _run_sooner(launch: Launch) -> Words:
    """The `auto` engine, which interprets a kernel until that has cost as much as compiling would.

    How long a loop runs is not known beforehand. So the interpreter first tries it with a budget
    of steps. The trial writes to copies: undoing its writes would also undo other callers'.
    """
    prepared = launch.prepared
    if prepared.needs_interpreter:
        return run_interpreter(launch)
    if native := _find_compiled(launch):
        return _run_compiled(native, launch)
    seconds = _interpreting_budget(prepared) * (1 if prepared.asserts else launch.workers)
    steps = int(seconds / (_INTERPRET_PER_LANE_STEP * prepared.kernel.width * launch.group_count))
    if steps < prepared.steps_through:
        return _run_native(launch)
    if not prepared.has_loops or steps >= launch.max_steps:
        return run_interpreter(launch)
    written_bytes = sum(launch.buffers.arrays[i].nbytes for i in prepared.written)
    can_copy = written_bytes * _COPY_PER_BYTE < seconds / 4 and not prepared.writes_by_address
    if can_copy and steps // 2 >= prepared.steps_through:
        try:
            report = _interpret_silently(_on_copies(launch), steps // 2)
        except MemoryError:  # the trial only saves time
            return _run_native(launch)
        if report[Report.FAULT] != Fault.STEP_LIMIT:
            return run_interpreter(launch)
    return _run_native(launch)


def _find_compiled(launch: Launch) -> NativeKernel | None:
    """The launch's native code, if this process has it or an earlier one left it on disk.

    The disk is searched once, and not for a binary: that is kept under the promoted kernel, which
    is slow to work out.
    """
    prepared, variant = launch.prepared, _variant(launch)
    made, may_coarsen = engine_cache(prepared), variant[0]
    if prepared.issued is None and may_coarsen not in made.sought_on_disk:
        import_llvm()
        from sim.engines.native.jit import load_cached

        made.sought_on_disk.add(may_coarsen)
        if cached := load_cached(prepared.kernel, may_coarsen, prepared.contended):
            made.compiled[variant] = cached
    return made.compiled.get(variant)


def _on_copies(launch: Launch) -> Launch:
    """The same launch, but it writes to copies of the buffers."""
    trial = copy.copy(launch)
    trial.buffers = buffers = copy.copy(launch.buffers)
    buffers.arrays, buffers.addresses = list(buffers.arrays), list(buffers.addresses)
    copies: dict[tuple[int, int], Array] = {}
    extents = [(a, b.nbytes) for a, b in zip(buffers.addresses, buffers.arrays, strict=True)]
    for i in launch.prepared.written:
        copies[extents[i]] = buffers.arrays[i].copy()
    for i, extent in enumerate(extents):
        if extent in copies:  # an array that is bound twice stays one array
            buffers.arrays[i] = copies[extent]
            buffers.addresses[i] = copies[extent].ctypes.data
    return trial


def _interpreting_budget(prepared: Prepared) -> float:
    """The seconds for which the kernel may still be interpreted before it should be compiled."""
    budget = _COMPILE + _COMPILE_PER_OP * prepared.op_count
    budget -= engine_cache(prepared).interpreted_seconds
    if interpreter.is_loaded():
        return budget
    if not interpreter.is_ready():
        return budget - _BUILD_INTERPRETER
    # A process that keeps compiling small kernels would have done better to load it.
    return budget - max(0.0, _LOAD_INTERPRETER - _seconds_compiling)


def _variant(launch: Launch) -> tuple[bool, bool]:
    """Whether native code may coarsen the launch's threads, and whether it counts on lockstep.

    Coarsened threads count their steps as one, so a limit that the caller lowered rules that out.
    """
    in_lockstep = launch.binary is not None and launch.binary.lockstep
    return launch.max_steps >= DEFAULT_MAX_STEPS, in_lockstep


ENGINES = {"auto": _run_sooner, "native": _run_native, "interpreter": run_interpreter}
