"""Which bytes a register operand touches, and whether they exist."""

from __future__ import annotations

from collections.abc import Hashable

from ir.operands import PACKED, Arf, ArfName, Grf, Indirect, Region, Register, VReg
from ir.validation.codes import Code
from ir.validation.context import Context
from ir.wording import count

_ADDRESS_WORDS = ArfName.a0.size // 2
_ADDRESSABLE_BYTES = 1 << 16


def is_well_formed(region: Region) -> bool:
    return region.width >= 1 and region.vstride >= 0 and region.hstride >= 0


def extent(operand: Register, lanes: int) -> int:
    """The bytes from the first element's start to the furthest one's end."""
    region = operand.region
    rows, column = divmod(lanes - 1, region.width)
    furthest = rows * region.vstride + column * region.hstride
    if rows:  # a short last row may end before the full one above it
        furthest = max(furthest, (rows - 1) * region.vstride + (region.width - 1) * region.hstride)
    return (furthest + 1) * operand.type.size


def storage(context: Context, operand: VReg | Grf | Arf) -> tuple[Hashable, int]:
    """What an operand lies in, and at which byte. Operands can overlap only in one storage."""
    if isinstance(operand, VReg):
        return operand.index, operand.offset
    if isinstance(operand, Grf):
        return Grf, operand.number * context.program.device.grf_bytes + operand.offset
    if operand.name is ArfName.acc1:
        return ArfName.acc0, ArfName.acc0.size + operand.offset
    return operand.name, operand.offset


def is_plainly_inside(context: Context, operand: VReg, lanes: int) -> bool:
    """A quick test that most operands pass. One that does is sound as a source or a result."""
    registers = context.program.registers
    return (
        operand.region is PACKED
        and not (operand.offset or operand.negate or operand.absolute)
        and 0 <= operand.index < len(registers)
        and lanes * operand.type.size <= registers[operand.index].size
    )


def check_register(context: Context, operand: Register, lanes: int) -> None:
    """The region is well formed, and `lanes` lanes of it stay inside the register."""
    if not is_well_formed(operand.region):
        context.fault(
            Code.InvalidRegion,
            f"the region of {context.show(operand)} needs a width of at least 1 "
            "and strides of at least 0",
        )
    elif isinstance(operand, Indirect):
        _check_address(context, operand, lanes)
    else:
        check_bytes(context, operand, extent(operand, lanes))


def check_bytes(context: Context, operand: VReg | Grf | Arf, size: int) -> bool:
    """Whether the register exists, and has `size` bytes at the operand's aligned offset."""
    program, start = context.program, operand.offset
    if isinstance(operand, VReg):
        if not 0 <= operand.index < len(program.registers):
            context.fault(
                Code.UnknownRegister,
                f"{context.show(operand)} is not declared; the program has "
                f"{count(len(program.registers), 'register')}",
            )
            return False
        if operand.index in context.missized_registers:
            return False
        code, room, owner = Code.RegionOutOfBounds, program.registers[operand.index].size, "it"
    elif isinstance(operand, Grf):
        if not context.has_register_file:
            return False
        code, owner = Code.PhysicalRegisterOutOfBounds, "the register file"
        device = program.device
        if not 0 <= operand.number < device.grf_count:
            context.fault(
                code, f"there is no {context.show(operand)}; use r0 to r{device.grf_count - 1}"
            )
            return False
        room = (device.grf_count - operand.number) * device.grf_bytes
    else:
        code, room, owner = Code.PhysicalRegisterOutOfBounds, operand.name.size, "it"
        if operand.name is ArfName.acc0:
            room, owner = room + ArfName.acc1.size, "acc1"
    if start < 0 or start + size > room:
        context.fault(
            code,
            f"{context.show(operand)} takes bytes {start} to {start + size - 1}, but "
            + ("an offset cannot be negative" if start < 0 else f"{owner} ends at byte {room - 1}"),
        )
        return False
    if start % operand.type.size:
        context.fault(
            Code.MisalignedOperand,
            f"{context.show(operand)} starts at byte {start}; "
            f"{operand.type} needs a multiple of {operand.type.size}",
        )
        return False
    return True


def _check_address(context: Context, operand: Indirect, lanes: int) -> None:
    words = -(-lanes // operand.region.width) if operand.per_row else 1
    if operand.address < 0 or operand.address + words > _ADDRESS_WORDS:
        context.fault(
            Code.InvalidIndirectAddress,
            f"{context.show(operand)} takes {count(words, 'word')} of a0 from word "
            f"{operand.address}; a0 has words 0 to {_ADDRESS_WORDS - 1}",
        )
    if abs(operand.offset) + extent(operand, lanes) > _ADDRESSABLE_BYTES:
        context.fault(
            Code.InvalidIndirectAddress,
            f"{context.show(operand)} reaches further than a 16-bit address can",
        )
