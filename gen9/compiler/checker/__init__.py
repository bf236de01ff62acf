"""Checks an allocation of registers or flags. It shares no analysis with the allocators.

Think of the program before and the program after as running side by side. They stay in step as
long as each read finds in its physical place what the first program has in the virtual one. So
every read makes a *demand*: "if this lane comes here, these bytes of this place hold these bytes
of that value". The checker carries demands backward along every path that the lane can have taken.

- A write of the value to the place meets the demand, if it surely happens.
- A fill, a spill or an added move hands the demand to the place that it copies from.
- A recomputation hands it to the instruction that it repeats, whose sources must not have changed.
- A write of something else to the place leaves one way out: that the value was never written.
- A write of the value to another place breaks the demand.

A lane's path includes the blocks that others run while it waits. There, a masked write by its own
channel does not happen, one by another channel may, and a NoMask write does.
"""

from __future__ import annotations

import attrs

import ir
from gen9.compiler.checker.divergence import Divergence
from gen9.compiler.checker.flags import FlagTranslation
from gen9.compiler.checker.registers import RegisterTranslation
from gen9.compiler.checker.solver import Fault, Trace, broken_demands
from gen9.compiler.checker.steps import PAYLOAD, Line, Write, rows_of
from gen9.compiler.checker.translation import FaultCode, Translation
from ir.operands import Flag, Operand
from ir.passes.rewrite import terminator_with_reads, with_blocks, with_code, with_operands
from ir.text.printer import format_instruction

_MOST_VALUES_EXPLAINED = 8

_MOST_READS = 20


def check_allocation(before: ir.Program, after: ir.Program) -> None:
    """Confirms that each read of `after` finds the bytes that it read in `before`.

    `after` is `before` in general registers, with spills, fills, moves and recomputations between
    its instructions. Raises `ir.ValidationError` with the reads that do not.
    """
    _check(RegisterTranslation(before, after))


def check_flag_allocation(before: ir.Program, after: ir.Program) -> None:
    """Confirms the same for flags. A spilled one passes through a new scalar virtual register."""
    _check(FlagTranslation(before, after))


def check_pass(before: ir.Program, after: ir.Program) -> None:
    """Checks the allocation that a pass made, if it gave the property for flags or registers."""
    if after.properties is before.properties:
        return
    given = after.properties & ~before.properties
    flags = ir.Property.FLAGS in given and before.flag_count
    if ir.Property.REGISTERS not in given or not before.registers:
        if flags:
            check_flag_allocation(before, after)
    elif flags:
        _check_both(before, after)
    else:
        check_allocation(before, after)


def _check_both(before: ir.Program, after: ir.Program) -> None:
    """Checks the registers as if all flags were one, and then the flags on virtual registers."""
    translation = RegisterTranslation(_with_one_flag(before), _with_one_flag(after))
    _check(translation)
    codes = [list(block.instructions) for block in before.blocks]
    for (block, position), (_, origin) in translation.origins.items():
        old, new = codes[block][origin], after.blocks[block].instructions[position]
        pairs = zip(old.results + old.sources, new.results + new.sources, strict=True)
        operands = [theirs if isinstance(own, Flag) else own for own, theirs in pairs]
        count = len(old.results)
        codes[block][origin] = attrs.evolve(new, results=operands[:count], sources=operands[count:])
    blocks = [with_code(block, code) for block, code in zip(after.blocks, codes, strict=True)]
    check_flag_allocation(before, attrs.evolve(before, blocks=blocks, flag_count=0))


def _with_one_flag(program: ir.Program) -> ir.Program:
    def merge(operand: Operand) -> Operand:
        return ir.PhysicalFlag(0) if isinstance(operand, Flag) else operand

    blocks = [
        with_code(
            block,
            [with_operands(instruction, merge) for instruction in block.instructions],
            block.terminator and terminator_with_reads(block.terminator, merge),
        )
        for block in program.blocks
    ]
    return with_blocks(program, blocks)


def _check(translation: Translation) -> None:
    code, diagnostics = translation.code(), translation.diagnostics
    divergence = Divergence(translation.before)
    # The quick run merges demands, and so learns only which values are at fault.
    if suspects := {fault.value for fault in broken_demands(code, divergence)}:
        traced = frozenset(sorted(suspects)[:_MOST_VALUES_EXPLAINED])
        diagnostics += _explain(translation, broken_demands(code, divergence, traced))
    if diagnostics:
        raise ir.ValidationError(diagnostics)


def _explain(translation: Translation, faults: list[Fault]) -> list[ir.Diagnostic]:
    """A diagnostic for each value that an instruction fails to find, in listing order."""
    stories: dict[tuple[Line, int], tuple[Trace, int]] = {}
    traces = [(fault.tag, fault.cells) for fault in faults if isinstance(fault.tag, Trace)]
    # A story that names what the read finds tells more than one that does not.
    for trace, cells in sorted(traces, key=lambda pair: (not pair[0].found, pair[0].read.place)):
        stories.setdefault((trace.read.line, trace.read.value), (trace, cells))
    return [_describe_fault(translation, *stories[key]) for key in sorted(stories)[:_MOST_READS]]


def _describe_fault(translation: Translation, trace: Trace, cells: int) -> ir.Diagnostic:
    read, found, missed = trace
    assert missed is not None
    row, unit = rows_of(cells)[0], translation.row_name
    wanted = translation.value_name(read.value, read.base)
    if found is None:
        code, finding = FaultCode.MissingValue, "nothing that was written"
    elif (found.value, found.base) == (read.value, read.base):
        code, finding = FaultCode.StaleValue, f"an earlier {wanted} ({_origin(translation, found)})"
    else:
        code, finding = FaultCode.WrongValue, translation.value_name(found.value, found.base)
        if found.value == read.value >= 0:
            finding = f"{unit} {found.base + row} of {finding}"
        finding += f" ({_origin(translation, found)})"
    message = (
        f"{unit} {row} of {translation.place_name(read.place)} may hold {finding} in place of "
        f"{wanted} ({_origin(translation, missed)})"
    )
    return translation.diagnostic(code, message, read.line)


def _origin(translation: Translation, write: Write) -> str:
    if write.line == PAYLOAD:
        return "from the payload"
    site = translation.site(write.line)
    assert site.instruction is not None
    text = format_instruction(site.instruction, translation.after)
    where = f" at {site.location}" if site.location else ""
    return f"from `{text}` in block {site.block.name!r}{where}"
