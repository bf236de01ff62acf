"""The CPU that code is compiled for. Calling any of these imports llvmlite."""

from __future__ import annotations

import functools


@functools.cache
def triple() -> str:
    import llvmlite.binding as llvm

    return str(llvm.get_process_triple())


@functools.cache
def cpu_name() -> str:
    import llvmlite.binding as llvm

    return str(llvm.get_host_cpu_name())


@functools.cache
def features() -> str:
    """The CPU's features as LLVM spells them, `+avx2,-avx512f`; empty where it cannot tell."""
    import llvmlite.binding as llvm

    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:
        return ""


def description() -> tuple[object, ...]:
    """All that object code depends on here: the CPU, and the versions of LLVM and its binding."""
    import llvmlite
    import llvmlite.binding as llvm

    return triple(), cpu_name(), features(), llvm.llvm_version_info, llvmlite.__version__


def permutes_dwords() -> bool:
    """Whether one instruction picks eight dwords by a vector of indices."""
    return "+avx2" in features().split(",")


def converts_f16() -> bool:
    """Whether the CPU converts between f16 and f32. If not, LLVM would call a missing library."""
    return target_converts_f16(triple(), features())


def target_converts_f16(triple: str, features: str) -> bool:
    return triple.startswith(("aarch64", "arm64")) or "+f16c" in features.split(",")
