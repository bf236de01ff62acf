"""Rules for the controls that every instruction shares."""

from __future__ import annotations

from ir.declarations import Uniform
from ir.instruction import Instruction, Predicate, PredicateMode
from ir.opcode import Role, Trait
from ir.opcodes import ADD, CMP, MUL, SUB
from ir.operands import MAX_CHANNELS, Null, Surface, Symbol
from ir.validation.codes import Code
from ir.validation.context import EXECUTION_SIZES, Context
from ir.validation.operands import TYPED, check_destination, check_source


def check_channels(context: Context, instruction: Instruction) -> int:
    """Returns the lanes at which to check its operands: 1 if the execution size is at fault."""
    size, offset, width = instruction.exec_size, instruction.channel_offset, context.program.width
    lanes = 1
    if size in EXECUTION_SIZES:
        lanes = size
    elif size == width:
        context.dispatch_lanes()
    else:
        context.fault(
            Code.InvalidExecutionSize, f"the execution size is {size}; use 1, 2, 4, 8, 16 or 32"
        )
    if not 0 <= offset <= MAX_CHANNELS - lanes:
        context.fault(
            Code.InvalidChannelOffset,
            f"it runs in channels {offset} to {offset + lanes - 1}; "
            f"a thread has channels 0 to {MAX_CHANNELS - 1}",
        )
    elif instruction.opcode.has(Trait.WHOLE_THREAD) and (
        lanes == size != width or offset or instruction.no_mask or instruction.predicate
    ):
        context.fault(
            Code.WholeThreadRequired,
            f"{instruction.opcode.name} runs at the dispatch width, {width}, "
            "with no predicate, channel offset or NoMask",
        )
    return lanes


def check_predicate(context: Context, predicate: Predicate) -> None:
    check_source(context, predicate.flag, Role.FLAG, 1)
    is_single = predicate.mode in (PredicateMode.lane, PredicateMode.first)
    if predicate.group not in (EXECUTION_SIZES[:1] if is_single else EXECUTION_SIZES[1:]):
        context.fault(
            Code.InvalidPredicateGroup,
            f"the predicate's group is {predicate.group}; mode {predicate.mode.name} takes "
            + ("1" if is_single else "2, 4, 8, 16 or 32"),
        )


def check_modifier(context: Context, instruction: Instruction) -> None:
    opcode, modifier = instruction.opcode, instruction.modifier
    if modifier is None:
        if opcode is CMP:
            context.fault(
                Code.MissingConditionalModifier,
                "cmp needs a condition and a flag, as in modifier=ir.ConditionalModifier('lt', f)",
            )
    elif not opcode.has(Trait.SETS_FLAG):
        context.fault(
            Code.InvalidConditionalModifier,
            f"{opcode.name} cannot set a flag; follow it with a cmp",
        )
    elif isinstance(modifier.flag, Null):
        context.fault(Code.InvalidConditionalModifier, "a conditional modifier needs a flag")
    else:
        check_destination(context, modifier.flag, Role.FLAG, 1)


def check_saturate(context: Context, instruction: Instruction) -> None:
    opcode = instruction.opcode
    if not opcode.has(Trait.SATURATES):
        context.fault(Code.InvalidSaturate, f"{opcode.name} cannot saturate; use min and max")
    elif opcode is MUL and any(
        isinstance(source, TYPED) and source.type.is_integer and source.type.bits > 16
        for source in instruction.sources
    ):
        context.fault(
            Code.InvalidSaturate, "an integer mul saturates only with sources of at most 16 bits"
        )


def check_contract(context: Context, instruction: Instruction) -> None:
    if instruction.opcode not in (ADD, SUB, MUL) or any(
        isinstance(source, TYPED) and source.type.is_integer for source in instruction.sources
    ):
        context.fault(Code.InvalidContract, "only a float add, sub or mul can contract")


def check_volatile(context: Context, instruction: Instruction) -> None:
    opcode, memory = instruction.opcode, next(iter(instruction.sources), None)
    if not opcode.is_access:
        context.fault(
            Code.InvalidVolatile, f"only an access to memory can be volatile, and not {opcode.name}"
        )
    elif (isinstance(memory, Symbol) and isinstance(context.symbols.get(memory.name), Uniform)) or (
        isinstance(memory, Surface) and memory.index in context.uniform_surfaces
    ):
        context.fault(Code.InvalidVolatile, "a uniform never changes; use a buffer or a plain load")
