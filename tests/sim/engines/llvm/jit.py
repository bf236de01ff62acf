"""Runs operations of sim.engines.llvm.alu over numpy arrays."""

import ctypes

import llvmlite.binding as llvm
import numpy as np

from sim.engines.llvm import host
from sim.engines.llvm.alu import emit_alu
from sim.engines.llvm.text import Body, Module, vector_type
from sim.lir import opcodes as lir


def compile_text(text, features=None):
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(host.triple())
    if features is None:
        machine = target.create_target_machine(cpu=host.cpu_name(), features=host.features())
    else:
        machine = target.create_target_machine(features=features)
    module = llvm.parse_assembly(text)
    module.verify()
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine


def apply(name, result_type, arguments, lanes=8, hardware_f16=None, literal=None):
    """`arguments` are (type, array) pairs; `literal` is one more, as a type and its text.

    Without `hardware_f16` the code is for the most basic CPU of the host's family.
    """
    module = Module(hardware_f16)
    body = Body(module)

    def place(position, element):
        address = body.emit(f"getelementptr {vector_type(element, 0)}, ptr %p{position}, i64 %i")
        return f"ptr {address}, align 1"

    types = [element for element, _ in arguments]
    args = [body.emit(f"load {vector_type(t, lanes)}, {place(i, t)}") for i, t in enumerate(types)]
    if literal:
        types.append(literal[0])
        args.append(literal[1])
    result = emit_alu(body, lir.OPCODES[name], result_type, types, lanes, args)
    body.do(f"store {vector_type(result_type, lanes)} {result}, {place('out', result_type)}")
    size, step = len(arguments[0][1]), max(lanes, 1)
    padded = -(-size // step) * step
    parameters = "".join(f", ptr %p{i}" for i in range(len(arguments)))
    lines = [
        f"define void @apply(ptr %pout{parameters}) {{",
        "entry: br label %loop",
        "loop: %i = phi i64 [0, %entry], [%next, %loop]",
        *body.lines,
        f"%next = add i64 %i, {step}",
        f"%more = icmp ult i64 %next, {padded}",
        "br i1 %more, label %loop, label %done",
        "done: ret void }",
    ]
    engine = compile_text(module.text() + "\n".join(lines), "" if hardware_f16 is False else None)
    arrays = [np.empty(padded, result_type.dtype)]
    arrays += [np.resize(np.asarray(values, t.dtype), padded) for t, values in arguments]
    prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arrays))
    prototype(engine.get_function_address("apply"))(*(array.ctypes.data for array in arrays))
    return arrays[0][:size]


def assert_same_bits(got, expected):
    """NaN payloads aside."""
    unsigned = f"u{got.itemsize}"
    differs = got.view(unsigned) != expected.view(unsigned)
    differs &= ~(np.isnan(got) & np.isnan(expected))
    assert not differs.any(), (np.flatnonzero(differs)[:5], got[differs][:5], expected[differs][:5])
