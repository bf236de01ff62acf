"""Turns a module's specialization constants into plain ones."""

from __future__ import annotations

import attrs

from ir.build.builder import PlacedBuilder
from ir.operands import Imm
from ir.spirv.module import Inst, Module
from ir.spirv.translate.annotations import Annotations
from ir.spirv.translate.context import Context
from ir.spirv.translate.definitions import read_definitions


def at_defaults(module: Module) -> Module:
    """The same module if it has none. An OpSpecConstantOp that gives no number is left as it is."""
    names = {inst.name for inst in module.instructions}
    if not any(name.startswith("SpecConstant") for name in names):
        return module
    context = Context(Annotations(module), PlacedBuilder())
    if "SpecConstantOp" in names:
        with context.placing_faults():
            read_definitions(context, {})

    def plain(inst: Inst) -> Inst:
        if not inst.name.startswith("SpecConstant"):
            return inst
        if inst.name != "SpecConstantOp":
            return inst._replace(name=inst.name.removeprefix("Spec"))
        value = context.constants.get(inst.result_id)
        if not isinstance(value, Imm):
            return inst
        words = tuple(value.bits >> at & 0xFFFFFFFF for at in range(0, value.type.bits, 32))
        return inst._replace(name="Constant", operands=words)

    instructions = [plain(inst) for inst in module.instructions]
    definitions = {inst.result_id: inst for inst in instructions if inst.result_id}
    return attrs.evolve(module, instructions=instructions, definitions=definitions)
