"""The private names of numba and llvmlite: each is where we expect it, and one module uses them."""

import ast
import ctypes
import pkgutil
import re
import threading
from importlib.metadata import version
from pathlib import Path

import llvmlite.binding as llvm
import numba
import pytest
from llvmlite.binding import ffi

import sim
from sim.engines import compat
from sim.engines.native import codegen

COMPAT = Path(compat.__file__)
PRIVATE_NAMES = """
llvmlite.binding.ffi:OutputString
llvmlite.binding.ffi:lib._lock._lock._is_owned
llvmlite.binding.ffi:lib.LLVMPY_DisposeMemoryBuffer
llvmlite.binding.ffi:lib.LLVMPY_GetBufferSize
llvmlite.binding.ffi:lib.LLVMPY_GetBufferStart
llvmlite.binding.ffi:lib.LLVMPY_TargetMachineEmitToMemory._cfn
llvmlite.binding.newpassmanagers:NewPassManager._dispose
numba._version:get_versions
numba.core.base:BaseContext.active_code_library
numba.core.base:BaseContext.make_array
numba.core.cgutils:memset
numba.core.cgutils:raw_memcpy
numba.core.codegen:CPUCodegen.magic_tuple
numba.core.codegen:CPUCodeLibrary.add_llvm_module
numba.core.codegen:JITCodeLibrary.get_pointer_to_function
numba.core.compiler:CompileResult._rebuild
numba.core.compiler:CompileResult._reduce
numba.core.compiler:CompileResult.entry_point
numba.core.compiler:CompileResult.fndesc
numba.core.compiler:CompileResult.library
numba.core.compiler_lock:global_compiler_lock._lock._is_owned
numba.core.config:DISABLE_JIT
numba.core.cpu:CPUContext.codegen
numba.core.cpu:CPUTargetOptions._nrt
numba.core.cpu:CPUTargetOptions.no_cfunc_wrapper
numba.core.cpu:CPUTargetOptions.no_cpython_wrapper
numba.core.funcdesc:FunctionDescriptor.llvm_cfunc_wrapper_name
numba.core.registry:cpu_target.target_context
numba.core.serialize:dumps
""".split()  # noqa: SIM905
DOCUMENTED_MODULES = {
    *("numba", "numba.extending", "numba.types"),
    *("llvmlite", "llvmlite.binding", "llvmlite.ir"),
}
# numba's manual shows these on an intrinsic's `context`.
DOCUMENTED_OF_CONTEXT = {"get_value_type", "get_constant"}
# These are words of ours too, so their spelling alone does not give them away.
COMMON_WORDS = {"library", "codegen", "dumps", "entry_point", "_lock", "_is_owned", "lib"}
PRIVATE_WORDS = {
    "overloads",
    *(word for name in PRIVATE_NAMES for word in name.partition(":")[2].split(".")),
} - COMMON_WORDS


def release(name):
    package = name.partition(".")[0]
    return f"{package} {version(package)}"


def imported_paths(tree):
    """The full path of each name that the code imports from either package, by its local name."""
    paths = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            paths |= {alias.asname or alias.name: alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            paths |= {a.asname or a.name: f"{node.module}.{a.name}" for a in node.names}
    return {name: path for name, path in paths.items() if path.startswith(("numba", "llvmlite"))}


def is_documented(path):
    """Whether it is a documented module, or lies in one and has no private part."""
    if path in DOCUMENTED_MODULES:
        return True
    owner, _, name = path.rpartition(".")
    if not owner or (name.startswith("_") and name != "__version__") or not is_documented(owner):
        return False
    return not isinstance(pkgutil.resolve_name(path), type(numba))


def private_uses(source):
    tree = ast.parse(source)
    paths = imported_paths(tree)
    found = {path for path in paths.values() if not is_documented(path)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value)
            if owner in paths and not is_documented(path := f"{paths[owner]}.{node.attr}"):
                found.add(path)
            elif (
                (node.attr in PRIVATE_WORDS and owner != "self")
                or (paths and owner == "context" and node.attr not in DOCUMENTED_OF_CONTEXT)
                or (paths and owner != "self" and re.fullmatch("_.*[^_]", node.attr))
            ):
                found.add(node.attr)
        elif isinstance(node, ast.keyword) and node.arg in PRIVATE_WORDS:
            found.add(node.arg)
        elif isinstance(node, ast.Constant) and isinstance(text := node.value, str):
            is_module = text.startswith(("numba.", "llvmlite.")) and " " not in text
            if text in PRIVATE_WORDS or (is_module and text not in DOCUMENTED_MODULES):
                found.add(text)
    return found


@pytest.mark.parametrize("name", PRIVATE_NAMES)
def test_a_private_name_is_where_we_expect_it(name):
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        pytest.fail(f"{release(name)} has moved {name} ({error}); mend {COMPAT}", pytrace=False)


def test_the_list_has_every_private_name_that_compat_uses():
    listed = {word for name in PRIVATE_NAMES for word in name.replace(":", ".").split(".")}
    used = {use.rpartition(".")[2] for use in private_uses(COMPAT.read_text(encoding="utf-8"))}
    assert used - listed == {"overloads"}  # an instance's, which the test of storing tries


def test_no_other_module_uses_a_private_name():
    sources = set(Path(sim.__file__).parent.rglob("*.py")) - {COMPAT}
    uses = {str(path): private_uses(path.read_text(encoding="utf-8")) for path in sources}
    assert {path: names for path, names in uses.items() if names} == {}, f"move them to {COMPAT}"


@pytest.mark.parametrize(
    "source",
    [
        "from numba.core import cgutils",
        "import numba.core.types",
        "import numba\nnumba.core.types",
        "import numba\nnumba.njit(_nrt=False)",
        "import llvmlite.binding as llvm\nllvm.ffi.lib",
        "from llvmlite.binding import ffi",
        "from numba import types\ncontext.get_dummy_value()",
        "from llvmlite import binding\nmodule._ptr",
        "importlib.import_module('numba.core.registry')",
        "result.fndesc",
    ],
)
def test_the_search_sees_each_way_to_use_one(source):
    assert private_uses(source)


def test_both_locks_are_found_and_are_the_ones_that_the_packages_take():
    from numba.core.compiler_lock import global_compiler_lock

    locks = list(compat.global_locks())
    assert [type(lock) for lock in locks] == [type(threading.RLock())] * 2
    for lock, taken in zip(locks, (global_compiler_lock, ffi.lib._lock), strict=True):
        with taken:
            assert lock._is_owned()


def test_numbas_version_file_has_its_version():
    assert numba.__version__ in compat.numba_version_file().read_text(encoding="utf-8")


def test_a_stored_function_loads_and_runs():
    def add_to(words, amount):
        words[0] += amount

    signature = numba.types.CPointer(numba.int64), numba.int64
    loaded = compat.load_function(compat.compile_function(add_to, signature, is_callback=True))
    word = ctypes.c_int64(40)
    ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(loaded.address)(ctypes.byref(word), 2)
    assert word.value == 42


def test_object_code_is_what_llvmlite_would_emit():
    machine, text = codegen._new_machine(1), "define i32 @answer() {\nret i32 42\n}"
    unlocked = compat.emit_object_unlocked(machine, llvm.parse_assembly(text))
    assert unlocked == machine.emit_object(llvm.parse_assembly(text))


def test_closing_a_pass_manager_frees_it(monkeypatch):
    freed, free = [], ffi.lib.LLVMPY_DisposeNewModulePassManger
    monkeypatch.setitem(
        ffi.lib._fntab, "LLVMPY_DisposeNewModulePassManger", lambda it: freed.append(free(it))
    )
    compat.new_pass_manager().close()
    assert len(freed) == 1, f"{release('llvmlite')} frees pass managers in another way"
