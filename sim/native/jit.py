"""LLVM text to a function that can be called."""

from __future__ import annotations

import os
import threading
from functools import cache, lru_cache
from typing import Any

import llvmlite.binding as llvm

from sim.lanecode import Kernel
from sim.llvm import host
from sim.native.fusion import choose_plan
from sim.native.worker import ENTRY, emit_worker

# Past this many lines, LLVM's optimising code generator stops being linear.
_MOST_LINES_OPTIMISED = 30_000
_KERNELS_KEPT = 256

# A child must not inherit LLVM's locks from a thread that it does not have.
_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling._at_fork_reinit,  # type: ignore[attr-defined]
    )


class NativeKernel:
    """The worker function at `address` stays loaded for as long as this lives."""

    def __init__(self, text: str, scratch_bytes: int) -> None:
        self.scratch_bytes = scratch_bytes
        with _compiling:
            self._library = _load(_object_code(text))
            self.address: int = self._library.get_function_address(ENTRY)


@lru_cache(maxsize=_KERNELS_KEPT)
def compile_kernel(kernel: Kernel, may_fuse: bool, contended: frozenset[int]) -> NativeKernel:
    return NativeKernel(*emit_worker(choose_plan(kernel, may_fuse), contended))


@cache
def _target() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(host.triple())


def _new_machine(level: int) -> Any:
    return _target().create_target_machine(
        cpu=host.cpu_name(), features=host.features(), opt=level, reloc="pic", codemodel="small"
    )


_machine = cache(_new_machine)


def _optimised(text: str, machine: Any) -> Any:
    # Its own context, so that its constants and types are freed with it.
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    # The emitter has done what the full pipeline would spend most of the compile time on.
    passes.add_sroa_pass()
    passes.add_sccp_pass()
    passes.add_aggressive_dce_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module


def _object_code(text: str) -> bytes:
    machine = _machine(2 if text.count("\n") <= _MOST_LINES_OPTIMISED else 0)
    return bytes(machine.emit_object(_optimised(text, machine)))


def _load(code: bytes) -> Any:
    """The engine owns the code, and frees it when it is collected."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine(0))
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine
