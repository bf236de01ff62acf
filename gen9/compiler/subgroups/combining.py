"""Reductions and scans, in the order of combination that the IR fixes."""

from __future__ import annotations

import math

from gen9.compiler.emulation.integers import multiply_qwords
from gen9.compiler.subgroups.editor import SubgroupEditor, element, result_and_source
from ir.build.term import Term
from ir.instruction import Instruction
from ir.operands import PACKED, SCALAR, Imm, Region, Register, VReg
from ir.program import Property
from ir.types import Type, i8, i16, u8, u16

_WORKING_TYPES = {u8: u16, i8: i16}  # the EU has no byte arithmetic


def _identity(name: str, type: Type) -> Imm:
    least, greatest = (-math.inf, math.inf) if type.is_float else (type.lowest, type.highest)
    value = {"mul": 1, "and": -1, "min": greatest, "max": least}.get(name, 0)
    return Imm.of(value, _WORKING_TYPES.get(type, type))


def _exact_identity(name: str, type: Type) -> Imm:
    """As the first source it gives the second, even -0 or a NaN, as the IR's identity does not."""
    if type.is_float and name != "mul":
        return Imm.of(-0.0 if name == "add" else math.nan, type)
    return _identity(name, type)


def _offer(editor: SubgroupEditor, source: Register | Imm, identity: Imm, into: VReg) -> None:
    if isinstance(source, Imm) and source.type is not into.type:
        source = Imm.of(source.value, into.type)
    editor.offer(source, identity, into)


def _combine(editor: SubgroupEditor, lanes: int, name: str, result: VReg, a: VReg, b: VReg) -> None:
    if name == "mul" and result.type.is_integer and result.type.bits == 64:
        editor.use_lanes(lanes, no_mask=True)
        product = multiply_qwords(Term(editor, a), Term(editor, b)).view(result.type)
        editor.properties |= Property.TYPES  # it multiplies dwords into a qword
        editor.unmasked(lanes, "mov", result, product.operand)
    else:
        editor.unmasked(lanes, name, result, a, b)


def reduce(editor: SubgroupEditor, instruction: Instruction) -> None:
    """Each step combines neighbours, and so leaves half as many totals."""
    (result, source), cluster = result_and_source(instruction), instruction.sources[1]
    assert isinstance(cluster, Imm)
    size, count = min(cluster.bits or editor.width, editor.width), editor.width
    if size == 1:
        editor.emit("mov", result, source)
        return
    name = instruction.opcode.name.removeprefix("reduce_")
    identity = _identity(name, source.type)
    totals = editor.vector(identity.type, count)
    _offer(editor, source, identity, totals)
    while count * size > editor.width:
        count //= 2
        region = Region.stride(2) if count > 1 else SCALAR
        lower, upper = (element(totals, n).view(region=region) for n in (0, 1))
        totals = editor.vector(identity.type, count)
        _combine(editor, count, name, totals, lower, upper)
    editor.deliver(result, totals, Region(1, size, 0) if count > 1 else SCALAR)


def scan(editor: SubgroupEditor, instruction: Instruction) -> None:
    """Each step combines the lanes with a view of them that starts lower, in some padding."""
    (result, source), width = result_and_source(instruction), editor.width
    kind, name = instruction.opcode.name.rsplit("_", 1)
    identity, padding = _identity(name, source.type), _exact_identity(name, source.type)
    is_exclusive = kind == "exclusive_scan"
    totals = _padded(editor, padding, 1 + is_exclusive)
    _offer(editor, source, identity, totals)
    if is_exclusive:
        totals = _from_below(totals, 1)
        if identity != padding:
            editor.unmasked(1, "mov", totals, identity)
    distance = 1
    while distance < width:
        is_last = 2 * distance == width
        step = (
            editor.vector(totals.type, width) if is_last else _padded(editor, padding, 2 * distance)
        )
        _combine(editor, width, name, step, _from_below(totals, distance), totals)
        totals, distance = step, 2 * distance
    editor.deliver(result, totals, PACKED)


def _padded(editor: SubgroupEditor, padding: Imm, least: int) -> VReg:
    """Room for the lanes from the start of a GRF on, above at least so many of `padding`."""
    type = padding.type
    count = max(least, editor.program.device.grf_bytes // type.size)
    register = editor.vector(type, count + editor.width)
    editor.unmasked(count, "mov", register, padding)
    return register.view(offset=count * type.size)


def _from_below(lanes: VReg, distance: int) -> VReg:
    return lanes.view(offset=lanes.offset - distance * lanes.type.size)
