"""The target validator. To add a rule, write its function and give it a place in `RULES`."""

from __future__ import annotations

import ir
from gen9.binary.model import Binary
from gen9.profiles import BASELINE, HARDWARE, Profile
from gen9.validation import binaries, physical, programs
from gen9.validation.rule import Fault, LineRules, ProgramRule
from ir.graph.model import Graph
from ir.validation.sites import Listing

RULES: tuple[ProgramRule | LineRules, ...] = (
    ProgramRule("UnsupportedGeneration", programs.on_device(programs.wrong_generation)),
    ProgramRule("UnsupportedWorkgroupSize", programs.workgroup_size),
    ProgramRule("UnsupportedDispatchWidth", programs.dispatch_width),
    ProgramRule("UnsupportedGrfSize", programs.on_device(programs.wrong_grf_size)),
    LineRules(
        UnsupportedExecutionSize=programs.execution_size,
        InvalidPhysicalFlag=programs.physical_flags,
        InvalidBindingTableIndex=programs.binding_table_indices,
        UnsupportedDataType=programs.operand_types,
    ),
    ProgramRule("UnsupportedDataType", programs.register_types),
    ProgramRule("InvalidPayloadLayout", programs.payload_header),
    ProgramRule("UnsupportedDevice", programs.on_device(programs.excesses)),
    ProgramRule("SharedMemoryTooLarge", programs.shared_memory),
    ProgramRule("PrivateMemoryTooLarge", programs.private_memory),
    ProgramRule("RegisterTooLarge", programs.register_sizes),
    ProgramRule("PushConstantsTooLarge", programs.push_constants),
    ProgramRule("ProgramTooLarge", programs.program_size),
)

_HARDWARE_NOTE = " (the hardware profile, gen9.HARDWARE, accepts this program)"


def validate(program: ir.Program | Binary | Graph, profile: Profile = BASELINE) -> None:
    """Runs `ir.validate`, then the target's rules. Raises `ir.ValidationError` with every fault.

    A binary is judged by the hardware's limits, whatever the profile. In a graph, the rules apply
    to each program that it dispatches and, once it is lowered, to each binary.
    """
    if not isinstance(profile, Profile):
        raise ir.BuildError(f"profile is {profile!r}; give gen9.BASELINE or gen9.HARDWARE")
    if isinstance(program, Binary):
        if found := binaries.diagnostics(program, profile):
            raise ir.ValidationError(found)
        return
    ir.validate(program)
    if isinstance(program, Graph):
        from gen9.validation import graphs  # Lowering imports this package.

        if found := list(graphs.diagnostics(program, lambda kernel: validate(kernel, profile))):
            raise ir.ValidationError(found)
        return
    if faults := _faults(program, profile):
        note = _HARDWARE_NOTE if profile != HARDWARE and not _faults(program, HARDWARE) else ""
        listing = Listing(program)
        raise ir.ValidationError(
            listing.diagnostic(code, message + note, place) for code, message, place in faults
        )


def _faults(program: ir.Program, profile: Profile) -> list[Fault]:
    faults = [fault for rule in RULES for fault in rule.faults(program, profile)]
    if ir.Property.REGISTERS in program.properties and program.device.generation == 9:
        faults += physical.faults(program, profile)
    return faults
