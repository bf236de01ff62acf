"""Runs small kernels and random programs through the passes that expand instructions."""

import warnings

import gen9
import ir
import sim


def kernel(code, width=16, size=None, device=""):
    """`code` starts with declarations. Each invocation has its number in %i."""
    declarations, _, body = code.partition("entry:")
    header = f"gir 1\nkernel k workgroup_size={size or width} width={width} properties=(calls)"
    return ir.parse(f"{header}\n{device}\n{declarations}entry:\n%i = global_id 0{body}\nend_thread")


def checked(expansion, program):
    result = expansion(program)
    gen9.validate(result, gen9.HARDWARE)
    return result


def run(program, arguments, groups=1, **options):
    """The arguments afterwards."""
    arguments = {name: value.copy() for name, value in arguments.items()}
    with warnings.catch_warnings(action="ignore", category=sim.OutOfBoundsWarning):
        sim.run(program, arguments, groups, engine="interpreter", threads=1, **options)
    return arguments


def assert_keeps_results(launch, program):
    before, after = (run(p, launch.arguments, launch.groups) for p in (launch.program, program))
    for buffer in program.buffers:
        assert after[buffer.name].tobytes() == before[buffer.name].tobytes(), buffer.name


def opcodes_of(program):
    return [instruction.opcode.name for instruction in program.instructions()]
