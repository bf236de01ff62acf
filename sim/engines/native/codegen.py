"""Compiles LLVM text to object code, and loads object code so that it can be called.

Call all this through `sheltered`, or in another process, which imports little else.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from sim.engines import compat
from sim.engines.llvm import host

# Past this many lines, LLVM's optimising code generator stops being linear.
_MOST_LINES_OPTIMISED = 30_000
# llvmlite's memory manager has room for the addresses of imported functions only beside some data.
_SOME_DATA = "\n@some.data = internal global i64 0\n"
_SECONDS_PER_INSTRUCTION = 40e-6
_FIRST_VECTOR = re.compile(r"<(\d+) x (\w+)>.*")
_BITS = {"i64": 64, "double": 64, "ptr": 64}
# Hosts lack these for vectors, so LLVM writes some instructions for each lane.
_LANE_BY_LANE = re.compile(
    r"(?:[su]div|[su]rem|itofp|fpto[su]i) <(\d+) x (?:i\d|double)|masked\.\w+\.v(\d+)(?:i8|i16|f16)"
)

_idle_machines: dict[int, list[Any]] = defaultdict(list)  # by level; each serves one thread at once


class Library:
    """Object files, linked to each other. They stay loaded for as long as this lives."""

    def __init__(self, *objects: bytes) -> None:
        # Only with its engine can code be freed, and an engine takes its machine with it.
        # LLVM's own memory manager may put constants over 2 GB from the code that reads them.
        empty = llvm.parse_assembly("")
        self._engine = llvm.create_mcjit_compiler(empty, _new_machine(0), use_lmm=True)
        self._engine.remove_module(empty)  # or it would be compiled, which doubles the time
        for code in objects:
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def address(self, function: str) -> int:
        address = int(self._engine.get_function_address(function))
        assert address, f"the library has no function {function!r}"
        return address


def estimated_seconds(text: str) -> float:
    """The time that `object_code` will take, within a factor of three or so."""
    instructions = text.count("\n")
    for (lanes, element), count in Counter(_FIRST_VECTOR.findall(text)).items():
        instructions += count * (int(lanes) * _BITS.get(element, 32) // 256)
    instructions += 10 * sum(int(a or b) for a, b in _LANE_BY_LANE.findall(text))
    return instructions * _SECONDS_PER_INSTRUCTION


def object_code(text: str) -> bytes:
    """Compiles a module for the host."""
    # Level 2's code is no faster.
    level = 1 if text.count("\n") <= _MOST_LINES_OPTIMISED else 0
    try:
        machine = _idle_machines[level].pop()
    except IndexError:
        machine = _new_machine(level)
    code = _compiled(text, machine)
    _idle_machines[level].append(machine)
    return code


def _compiled(text: str, machine: Any) -> bytes:
    # Its own context, so that its constants and types are freed with it.
    with (
        llvm.create_context() as context,
        llvm.parse_assembly(text + _SOME_DATA, context) as module,
    ):
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        _optimise(module, machine)
        return compat.emit_object_unlocked(machine, module)


def _optimise(module: Any, machine: Any) -> None:
    """Runs a few cheap passes. The emitter has done what the full pipeline would spend long on."""
    with compat.new_pass_manager() as passes:
        passes.add_sroa_pass()
        passes.add_sccp_pass()
        passes.add_aggressive_dce_pass()
        passes.add_simplify_cfg_pass()
        with (
            llvm.create_pipeline_tuning_options() as options,
            llvm.create_pass_builder(machine, options) as builder,
        ):
            passes.run(module, builder)


@cache
def _target() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(host.triple())


def _new_machine(level: int) -> Any:
    return _target().create_target_machine(
        cpu=host.cpu_name(), features=host.features(), opt=level, reloc="pic", codemodel="small"
    )
